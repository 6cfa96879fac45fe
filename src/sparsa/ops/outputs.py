"""The `out=` of any operation."""

from typing import Any

import numpy as np

from sparsa import arrays
from sparsa.ops.casting import cast, check_cast
from sparsa.ops.convert import resplit, to_dense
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
