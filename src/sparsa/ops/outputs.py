"""The `out=` of any operation."""

from typing import Any

import numpy as np

from sparsa.core.axes import broadcast_shapes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, traits
from sparsa.ops.casting import cast, check_cast
from sparsa.ops.convert import resplit, to_dense
from sparsa.ops.create import as_one_entry
from sparsa.ops.elementwise.choosing import choose
from sparsa.ops.operands import as_operand
from sparsa.ops.views import is_view, require_no_view
from sparsa.ops.writes import commit, lock_of


def is_output(out: object) -> bool:
    """Whether `out` is a tensor or an array that a result can be written into."""
    return isinstance(out, SparseTensor) or traits.is_output(out)


def dtype_of_out(out: Any) -> np.dtype | None:
    """The dtype of `out`, or None if there is no valid `out`."""
    return arrays.dtype_of(out) if out is not None and is_output(out) else None


def deliver(result: Any, out: Any, operation: str, casting: Any = "unsafe") -> Any:
    """Write `result` into `out`, an array or a tensor, and return that. Without one, `result`."""
    if out is None:
        return result
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if result is out:
        return out
    check_out(out, arrays.dtype_of(result), casting, operation)
    if out.shape != (shape := tuple(result.shape)):
        raise ValueError(f"{operation}: out has shape {out.shape}, but the result has {shape}")
    if not isinstance(out, SparseTensor):
        if not out.flags.writeable:
            raise ValueError(f"{operation}: out is read-only")
        out[...] = arrays.as_constant(to_dense(result), f"{operation}: out")
    elif isinstance(result, SparseTensor):
        with lock_of(out):
            commit(out, _as_stored_by(out, result.copy() if is_view(result) else result), operation)
    else:
        raise TypeError(f"{operation}: this result is dense, so out must be a dense array")
    return out


def check_out(out: Any, dtype: np.dtype, casting: Any, operation: str) -> None:
    """Refuse an `out` that cannot take a result of `dtype`."""
    if not is_output(out):
        raise TypeError(
            f"{operation}: out must be a NumPy array or a sparse tensor, not {type(out).__name__}"
        )
    if isinstance(out, SparseTensor):
        require_no_view(out, f"{operation}: out")
    check_cast(dtype, arrays.dtype_of(out), casting, operation)


def deliver_broadcast(
    result: Any, out: Any, name: str, casting: Any = "same_kind", where: Any = True
) -> Any:
    """`deliver` for a ufunc, whose result broadcasts to `out`. A tensor can take a dense result."""
    if out is None:
        return result
    result = as_operand(result, name)
    check_out(out, arrays.dtype_of(result), casting, name)
    check_shape(tuple(result.shape), out, name)
    if not isinstance(out, SparseTensor):
        mask = True if where is True else to_dense(where)
        np.copyto(out, arrays.as_constant(to_dense(result), f"{name}: out"), casting, mask)
        return out
    with lock_of(out):
        update(out, result, name, where)
    return out


def update(a: SparseTensor, result: Any, name: str, where: Any = True) -> None:
    """Write `result`, sparse or dense, into `a` where `where` holds. The caller holds its lock."""
    if where is not True or tuple(result.shape) != a.shape:
        result = choose(where, cast(result, arrays.dtype_of(a)), a, name)
    commit(a, _as_stored_by(a, result), name)


def _as_stored_by(a: SparseTensor, result: Any) -> SparseTensor:
    """`result` with the dtype and the sparse axes of `a`."""
    result = cast(result, arrays.dtype_of(a))
    if not isinstance(result, SparseTensor):
        result = as_one_entry(result, a.fill_value)
    return resplit(result, a.sparse_ndim)


def check_shape(shape: tuple[int, ...], out: Any, name: str, exactly: bool = False) -> None:
    """Refuse an `out` that a result of `shape` does not broadcast to, or does not fit `exactly`."""
    if (shape if exactly else broadcast_shapes([out.shape, shape], name)) != out.shape:
        raise ValueError(f"{name}: the result has shape {shape}, but must fit shape {out.shape}")
