"""The cost of a call on 100 entries, and of starting a process. `--cold` times compilation."""

import subprocess
import sys
from argparse import Namespace
from functools import partial

from benchmarks.suites.operations import OPERANDS
from benchmarks.table import SAME, Case, Row, Suite

PRODUCT = "import numpy, {0}; {0}.{1}(numpy.eye(100)) @ numpy.ones(100)"


def python(code: str) -> None:
    subprocess.run([sys.executable, "-c", code], check=True)


def _cases(row: Row, options: Namespace) -> list[Case]:
    return [Case(row.name, "hundred", "float64", width=row.widths[0])]


_looped = partial(Row, scipy=SAME, fresh=False)
ROWS = [
    _looped("a @ v", name="spmv"),
    _looped("a @ x", name="spmm", widths=(16,)),
    Row("a @ r", "sorted_rows(a @ r)", name="spgemm"),
    Row("python('import sparsa')", "python('import scipy.sparse')", name="new process, import"),
    Row(
        "python(PRODUCT.format('sparsa', 'asarray'))",
        "python(PRODUCT.format('scipy.sparse', 'csr_array'))",
        name="new process, import and product, warm cache",
    ),
]
# The budget of a round lets a process start a few times.
SUITES = {"budgets": Suite(ROWS, globals(), OPERANDS, _cases, budget=0.5)}
