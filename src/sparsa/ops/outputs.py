"""The `out=` of products and reductions."""

from typing import Any

import numpy as np

from sparsa import arrays
from sparsa.ops.convert import astype, to_dense
from sparsa.tensor import SparseTensor


def deliver(result: Any, out: Any, operation: str, casting: Any = "unsafe") -> Any:
    """`out`, an array that `result` is written into or a tensor that is rebound to it."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if result is out:
        return out
    if not isinstance(out, np.ndarray | SparseTensor):
        raise TypeError(
            f"{operation}: out must be a NumPy array or a sparse tensor, not {type(out).__name__}"
        )
    if out.shape != (shape := tuple(result.shape)):
        raise ValueError(f"{operation}: out has shape {out.shape}, but the result has {shape}")
    own, due = arrays.dtype_of(result), arrays.dtype_of(out)
    if not np.can_cast(own, due, casting):
        raise TypeError(f"{operation}: cannot cast the result from {own} to out's {due}")
    if isinstance(out, np.ndarray):
        if not out.flags.writeable:
            raise ValueError(f"{operation}: out is read-only")
        out[...] = arrays.as_numpy(to_dense(result), operation)
    elif isinstance(result, SparseTensor):
        out.rebind(astype(result, due, copy=False))
    else:
        raise TypeError(f"{operation}: this result is dense, so out must be a dense array")
    return out
