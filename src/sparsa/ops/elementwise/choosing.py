"""Choosing between two operands by a condition, as `where` does."""

from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, borrowing, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.convert import from_dense
from sparsa.ops.elementwise.general import elementwise, prepare
from sparsa.ops.operands import as_operand, is_sparse, same_fill
from sparsa.ops.shape.reshaping import broadcast_to


def choose(condition: Any, x: Any, y: Any, name: str) -> Any:
    """`where(condition, x, y)`. It is sparse if it chooses between tensors and numbers."""
    if is_sparse(condition):
        return elementwise(select, (condition, x, y), name)
    # `prepare` may move the condition into a framework, where it is traced and gives no pattern.
    untraced = condition
    (condition, x, y), shape = prepare([condition, x, y], name)
    tensors = [z for z in (x, y) if is_sparse(z)]
    if not tensors or _is_dense(x) or _is_dense(y) or not _is_dense(condition):
        return elementwise(select, (condition, x, y), name)
    x_fill, y_fill = (z.fill_value if is_sparse(z) else z for z in (x, y))
    if same_fill(x_fill, y_fill):
        return elementwise(select, (condition, x, y), name, fill=tensors[0].fill_value)
    dense_ndim = min(len(z.dense_shape) for z in tensors)
    # The fill must not depend on the condition, since softmax and others skip absent positions.
    takes_fill_of_x = is_sparse(x) and not (is_sparse(y) and y_fill == 0)
    condition = _as_sparse(as_operand(untraced, name), takes_fill_of_x, dense_ndim, name)
    result = elementwise(select, (condition, x, y), name)
    return result if result.shape == shape else broadcast_to(result, shape)


def select(condition: Any, x: Any, y: Any) -> Any:
    """`where`, on arrays and numbers."""
    return arrays.apply(np.where, condition, x, y)


def _is_dense(x: Any) -> bool:
    return not (is_sparse(x) or arrays.is_number(x))


def _as_sparse(condition: Array, fill: bool, dense_ndim: int, name: str) -> SparseTensor:
    """`condition` as a tensor that stores the positions at which it is not `fill`."""
    condition = borrowing.untracked(condition, name)
    condition = arrays.astype(arrays.unbroadcast(condition), dtypes.BOOL)
    return from_dense(condition, sparse_ndim=max(condition.ndim - dense_ndim, 0), fill_value=fill)
