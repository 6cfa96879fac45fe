"""The budgets besides throughput: `python -m benchmarks.budgets` prints them as Markdown.

They are the cost of a call on a 100-entry matrix, of the import, and of a first call in a new
process, with a warm and with a cold compile cache.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks import machine, probe
from benchmarks.libraries import BASELINE, SUBJECT
from benchmarks.markdown import duration, factor, table
from benchmarks.operations import OPERATIONS
from benchmarks.processes import ROOT, process_time
from benchmarks.runner import ROUNDS, progress

# The most that sparsa may take, as multiples of SciPy's time.
CALL_LIMIT = 1
IMPORT_LIMIT = 1.5
WARM_START_LIMIT = 4
COLD_CALL_LIMIT_SECONDS = 3

PROCESS_REPEATS = 7
PRODUCT = "import numpy, {0}; {0}.{1}(numpy.eye(100)) @ numpy.ones(100)"


class Budget(NamedTuple):
    name: str
    ours: float
    limit: float
    scipy: float | None = None

    def cells(self) -> tuple[str, ...]:
        return (
            self.name,
            duration(self.ours),
            duration(self.scipy),
            factor(self.ours / self.scipy if self.scipy else None),
            duration(self.limit),
            "yes" if self.ours <= self.limit else "NO",
        )


def _python(*arguments: str, **environment: str) -> str:
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | environment, text=True
    )


def _probe(*arguments: str, **environment: str) -> float:
    return float(_python("-m", probe.__name__, *arguments, **environment))


def _start_up(name: str, ours: str, scipy: str, limit: float) -> Budget:
    progress(name)
    # The first round fills the caches. Taking turns spreads any drift over both libraries.
    rounds = [(process_time(ours), process_time(scipy)) for _ in range(PROCESS_REPEATS + 1)]
    our_time, scipy_time = map(median, zip(*rounds[1:], strict=True))
    return Budget(name, our_time, limit * scipy_time, scipy_time)


def budgets() -> Iterator[Budget]:
    for operation in ("spmv", "spmm", "spgemm"):
        progress(f"{operation} on 100 entries")
        pair = SUBJECT, BASELINE
        rounds = [[_probe("small", library, operation) for library in pair] for _ in range(ROUNDS)]
        ours, scipy = map(min, zip(*rounds, strict=True))
        yield Budget(f"{operation} on 100 entries", ours, CALL_LIMIT * scipy, scipy)
    yield _start_up("new process, import", "import sparsa", "import scipy.sparse", IMPORT_LIMIT)
    yield _start_up(
        "new process, import and product, warm cache",
        PRODUCT.format("sparsa", "asarray"),
        PRODUCT.format("scipy.sparse", "csr_array"),
        WARM_START_LIMIT,
    )
    for operation in OPERATIONS:
        progress(f"first {operation}")
        with tempfile.TemporaryDirectory() as empty:
            seconds = _probe("first", SUBJECT, operation, SPARSA_CACHE_DIR=empty)
        yield Budget(f"first {operation}, cold cache", seconds, COLD_CALL_LIMIT_SECONDS)


def main() -> None:
    rows = [budget.cells() for budget in budgets()]
    progress("")
    print(f"Hardware: {machine.describe()}.\n")
    print(table(("Budget", "sparsa", "SciPy", "sparsa / SciPy", "Limit", "Met"), rows))


if __name__ == "__main__":
    main()
