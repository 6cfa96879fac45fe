"""Choosing between two operands by a condition, as `where` does."""

import math
from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.convert import from_dense, stored_in_full
from sparsa.ops.elementwise.general import elementwise, prepare
from sparsa.ops.operands import is_sparse, same_fill
from sparsa.ops.shape.reshaping import broadcast_to


def choose(condition: Any, x: Any, y: Any, name: str) -> Any:
    """`where(condition, x, y)`. It is sparse if it chooses between tensors and numbers."""
    if is_sparse(condition):
        return elementwise(select, (condition, x, y), name)
    (condition, x, y), shape = prepare([condition, x, y], name)
    tensors = [z for z in (x, y) if is_sparse(z)]
    if not tensors or _is_dense(x) or _is_dense(y) or not _is_dense(condition):
        return elementwise(select, (condition, x, y), name)
    x_fill, y_fill = (z.fill_value if is_sparse(z) else z for z in (x, y))
    if same_fill(x_fill, y_fill):
        return elementwise(select, (condition, x, y), name, fill=tensors[0].fill_value)
    dense_ndim = min(len(z.dense_shape) for z in tensors)
    result = elementwise(select, (_as_sparse(condition, is_sparse(x), dense_ndim), x, y), name)
    return result if result.shape == shape else broadcast_to(result, shape)


def select(condition: Any, x: Any, y: Any) -> Any:
    """`where`, on arrays and numbers."""
    return arrays.apply(np.where, condition, x, y)


def _is_dense(x: Any) -> bool:
    return not (is_sparse(x) or arrays.is_number(x))


def _as_sparse(condition: Array, usual: bool, dense_ndim: int) -> SparseTensor:
    """`condition` with its commoner truth value as the fill, and with `usual` in a tie.

    The result of `where` then stores the fewer of the positions that each operand fills.
    """
    condition = arrays.astype(arrays.unbroadcast(condition), dtypes.BOOL)
    split = max(condition.ndim - dense_ndim, 0)
    if arrays.is_traced(condition):
        return stored_in_full(condition, split, usual)
    xp = arrays.namespace(condition)
    surplus = 2 * int(xp.count_nonzero(condition)) - math.prod(condition.shape)
    return from_dense(condition, sparse_ndim=split, fill_value=surplus > 0 if surplus else usual)
