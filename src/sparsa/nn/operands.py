"""What the functions of `sparsa.nn` require of their operands."""

from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.operands import as_operand, as_sparse


def as_dense(x: Any, name: str, operation: str) -> Array:
    """The argument called `name` as a dense array, or a TypeError if it is sparse."""
    if isinstance(x := as_operand(x, operation), SparseTensor):
        raise TypeError(f"{operation}: {name} is sparse, but must be dense; call to_dense()")
    return x


def as_floats(x: Array) -> Array:
    """`x` in float64 if it holds integers or booleans, and otherwise unchanged."""
    return arrays.astype(x, dtypes.FLOAT64) if arrays.dtype_of(x).kind in "biu" else x


def as_sites(x: Any, operation: str) -> SparseTensor:
    """`x`, checked to have the shape (batch, *spatial, channels) with only the channels dense."""
    x = as_sparse(x, operation)
    if x.ndim < 3 or not x.shape[-1]:
        raise ValueError(
            f"{operation}: x has shape {x.shape}, but it must be (batch, *spatial, channels), "
            "with at least one spatial axis and one channel"
        )
    if x.sparse_ndim != x.ndim - 1:
        raise ValueError(
            f"{operation}: x of shape {x.shape} has {x.sparse_ndim} sparse axes, but the channels "
            f"alone must be dense; use from_dense(x, sparse_ndim={x.ndim - 1})"
        )
    return x


def require_zero_fill(x: SparseTensor, operation: str) -> None:
    """Refuse a tensor whose absent positions would not read as 0."""
    if x.fill_value != 0:
        raise ValueError(
            f"{operation}: the fill value of x is {x.fill_value}, but it must be 0; "
            "x.with_values(x.values, fill_value=0) keeps the stored entries alone"
        )
