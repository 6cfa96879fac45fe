"""The `out=` of any operation."""

from typing import Any

import numpy as np

from sparsa import arrays
from sparsa.axes import broadcast_shapes
from sparsa.ops.casting import cast, check_cast
from sparsa.ops.convert import resplit, to_dense
from sparsa.ops.create import as_one_entry
from sparsa.ops.elementwise.general import elementwise
from sparsa.ops.operands import as_operand, same_fill
from sparsa.tensor import SparseTensor


def deliver(result: Any, out: Any, operation: str, casting: Any = "unsafe") -> Any:
    """`out`, an array that `result` is written into or a tensor that is rebound to it.

    Without an `out`, `result` itself.
    """
    if out is None:
        return result
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if result is out:
        return out
    check_out(out, arrays.dtype_of(result), casting, operation)
    if out.shape != (shape := tuple(result.shape)):
        raise ValueError(f"{operation}: out has shape {out.shape}, but the result has {shape}")
    if isinstance(out, np.ndarray):
        if not out.flags.writeable:
            raise ValueError(f"{operation}: out is read-only")
        out[...] = arrays.as_constant(to_dense(result), f"{operation}: out")
    elif isinstance(result, SparseTensor):
        out.rebind(resplit(cast(result, arrays.dtype_of(out)), out.sparse_ndim))
    else:
        raise TypeError(f"{operation}: this result is dense, so out must be a dense array")
    return out


def check_out(out: Any, dtype: np.dtype, casting: Any, operation: str) -> None:
    """Refuse an `out` that cannot take a result of `dtype`."""
    if not isinstance(out, np.ndarray | SparseTensor):
        raise TypeError(
            f"{operation}: out must be a NumPy array or a sparse tensor, not {type(out).__name__}"
        )
    check_cast(dtype, arrays.dtype_of(out), casting, operation)


def deliver_broadcast(
    result: Any, out: Any, name: str, casting: Any = "same_kind", where: Any = True
) -> Any:
    """`deliver` for a ufunc, which broadcasts to `out`. A tensor can take a dense result."""
    if out is None:
        return result
    result = as_operand(result, name)
    check_out(out, arrays.dtype_of(result), casting, name)
    check_shape(tuple(result.shape), out, name)
    if isinstance(out, np.ndarray):
        mask = True if where is True else to_dense(where)
        np.copyto(out, arrays.as_constant(to_dense(result), f"{name}: out"), casting, mask)
        return out
    result = cast(result, arrays.dtype_of(out))
    if where is not True or tuple(result.shape) != out.shape:
        kept = isinstance(result, SparseTensor) and same_fill(result.fill_value, out.fill_value)
        result = elementwise(
            select, (where, result, out), name, fill=out.fill_value if kept else None
        )
    if not isinstance(result, SparseTensor):
        result = as_one_entry(result, out.fill_value)
    out.rebind(resplit(result, out.sparse_ndim))
    return out


def select(condition: Any, x: Any, y: Any) -> Any:
    """`where`, on arrays and numbers."""
    return arrays.apply(np.where, condition, x, y)


def check_shape(shape: tuple[int, ...], out: Any, name: str, exactly: bool = False) -> None:
    """Refuse an `out` that a result of `shape` does not broadcast to, or does not fit `exactly`."""
    if (shape if exactly else broadcast_shapes([out.shape, shape], name)) != out.shape:
        raise ValueError(f"{name}: the result has shape {shape}, but must fit shape {out.shape}")
