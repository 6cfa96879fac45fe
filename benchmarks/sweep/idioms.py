"""What expressions of several tables need and cannot say in one line."""

import subprocess
import sys
from typing import Any


def in_order(a: Any) -> Any:
    """SciPy's array with its entries sorted by row and distinct, as sparsa's always are."""
    a = a if a.format == "coo" else a.tocsr()
    a.sum_duplicates()
    return a


def command(*words: Any) -> None:
    """Run `sparsa` in a new process."""
    subprocess.run([sys.executable, "-m", "sparsa", *words], check=True, capture_output=True)
