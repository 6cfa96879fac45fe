"""Exchanging one fill for another."""

import math
from typing import Any

import numpy as np

from sparsa import arrays, primitives
from sparsa.ops.convert import stored_in_full, to_dense
from sparsa.ops.operands import same_fill
from sparsa.tensor import SparseTensor


def with_fill(a: SparseTensor, fill: Any, operation: str) -> SparseTensor:
    """The same elements under another `fill`, which means storing all of them."""
    if same_fill(a.fill_value, fill):
        return a
    if not a.size:
        return SparseTensor.of(*a.parts(), fill)
    size = a.size * a.itemsize + 4 * math.prod(a.shape[: a.sparse_ndim])
    primitives.require(size, f"{operation}: storing shape {a.shape}, whose fill is {a.fill_value},")
    pattern, _ = stored_in_full(
        arrays.full(a.pattern.shape, 0, np.dtype(bool), a.pattern.sample)
    ).parts()
    return SparseTensor.of(pattern, to_dense(a).reshape((pattern.nnz, *a.dense_shape)), fill)
