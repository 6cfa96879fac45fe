"""The cost of a call on 100 entries, and of starting a process. `--cold` times compilation."""

import subprocess
import sys
from functools import partial

from benchmarks.suites.operations import OPERANDS
from benchmarks.table import SAME, Row, Suite

PRODUCT = "import numpy, {0}; {0}.{1}(numpy.eye(100)) @ numpy.ones(100)"


def python(code: str) -> None:
    subprocess.run([sys.executable, "-c", code], check=True)


_row = partial(Row, on=("hundred",), dtypes=("float64",))
ROWS = [
    _row("a @ v", SAME, name="spmv", fresh=False),
    _row("a @ x", SAME, name="spmm", fresh=False, widths=(16,)),
    _row("a @ r", "sorted_rows(a @ r)", name="spgemm"),
    _row("python('import sparsa')", "python('import scipy.sparse')", name="new process, import"),
    _row(
        "python(PRODUCT.format('sparsa', 'asarray'))",
        "python(PRODUCT.format('scipy.sparse', 'csr_array'))",
        name="new process, import and product, warm cache",
    ),
]
# The budget of a round lets a process start a few times.
SUITES = {"budgets": Suite(ROWS, globals(), OPERANDS, budget=0.5)}
