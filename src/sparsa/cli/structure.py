"""What `sparsa info` finds out by reading the entries."""

import math
from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.ops.convert import resplit
from sparsa.ops.elementwise.functions import array_equal


def symmetry(a: SparseTensor) -> str | None:
    """How the matrices on the last two axes relate to their transposes; None unless square."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        return None
    a = resplit(a, a.ndim) if len(a.dense_shape) == 1 else a
    image, kind = a.mT.copy(), a.dtype.kind
    if array_equal(a, image, equal_nan=True):
        return "symmetric"
    if kind == "c" and array_equal(a, image.conj(), equal_nan=True):
        return "hermitian"
    # Negating the least integer wraps around to itself, which would pass for skew symmetry.
    negatable = kind not in "bu" and not (kind == "i" and a.min() == np.iinfo(a.dtype).min)
    if negatable and array_equal(a, -image, equal_nan=True):
        return "skew-symmetric"
    return "symmetric pattern" if not a.dense_shape and a.pattern == image.pattern else "general"


def row_lengths(a: SparseTensor) -> dict[str, Any] | None:
    """Statistics of the entries per row, or None without rows. Rows are those of `indptr`."""
    pattern = a.pattern
    count = math.prod(pattern.shape[:-1])
    if not count or not pattern.ndim:
        return None
    leading = tuple(range(pattern.ndim - 1))
    indptr = pattern.indptr if pattern._has_indptr else pattern._groups(leading)[0].indptr
    # Empty rows are only counted: there may be more of them than memory holds.
    lengths = np.diff(indptr)
    lengths = np.sort(lengths[lengths > 0])
    empty = count - len(lengths)

    def ranked(k: int) -> int:
        return 0 if k < empty else int(lengths[k - empty])

    mean = a.nnz / count
    squares = float(np.square(lengths - mean).sum()) + empty * mean**2
    return {
        "min": ranked(0),
        "median": (ranked((count - 1) // 2) + ranked(count // 2)) / 2,
        "mean": mean,
        "max": ranked(count - 1),
        "std": math.sqrt(squares / count),
        "empty": empty,
    }
