"""NumPy on the dense form, which is the judge of small cases and is never timed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.sweep.cases import Case
from benchmarks.sweep.digest import Digest, of_dense
from benchmarks.sweep.operands import Dense, Entries

NAMES = {"np": np, "xp": np}
FORMATS = ("dense",)
MAX_ELEMENTS = 1_000_000


def convert(operand: Any, format: str, case: Case) -> Any:
    if isinstance(operand, Entries):
        return operand.to_dense(MAX_ELEMENTS)
    return operand.array if isinstance(operand, Dense) else operand


def digest(result: Any) -> Digest | None:
    numeric = isinstance(result, np.ndarray | np.generic | int | float | complex)
    return of_dense(result) if numeric else None


def prepare(function: Callable[..., Any], operands: list[Any], case: Case) -> Callable[..., Any]:
    return function
