"""Casting an operand, whether it is sparse, dense or a number."""

import math
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, frameworks
from sparsa.ops import convert
from sparsa.ops.operands import as_operand, values_of
from sparsa.tensor import SparseTensor


def cast(x: Any, dtype: np.dtype) -> Any:
    """`x` in `dtype`: `x` itself if it is."""
    if isinstance(x, SparseTensor):
        return x if x.fill_value.dtype == dtype else convert.astype(x, dtype)
    return arrays.astype(x, dtype) if hasattr(x, "dtype") else dtype.type(x)


def check_cast(own: np.dtype, due: np.dtype, casting: Any, operation: str) -> None:
    """Refuse a cast that NumPy's rule `casting` forbids."""
    if not np.can_cast(own, due, casting):
        raise TypeError(f"{operation}: cannot cast {own} to {due} with casting={casting!r}")


def astype(a: SparseTensor, dtype: Any, casting: Any, copy: bool) -> SparseTensor:
    """See `SparseTensor.astype`."""
    if casting != "unsafe":
        check_cast(arrays.dtype_of(a), dtypes.supported(dtype, "astype"), casting, "astype")
    return convert.astype(a, dtype, copy=copy)


def as_assigned(value: Any, dtype: np.dtype, operation: str, element: bool = False) -> Any:
    """`value` as assigning it, perhaps to one `element`, converts it: Python's numbers must fit."""
    if frameworks.of(values_of(value)):
        if element and math.prod(value.shape) != 1:
            raise ValueError(
                f"{operation}: one element cannot take a value of shape {tuple(value.shape)}"
            )
        value = convert.to_dense(value).reshape(()) if element else value
    elif element or not hasattr(value, "shape") or isinstance(value, np.generic):
        if isinstance(value, SparseTensor) and value.size == 1:
            value = convert.to_dense(value)
        if element and len(getattr(value, "shape", ())) and not isinstance(value, np.ndarray):
            raise ValueError(f"{operation}: one element cannot take a value of shape {value.shape}")
        # NumPy's own conversion, which refuses a number that `dtype` cannot hold.
        try:
            if not (element or isinstance(value, np.generic)):
                return np.array(value, dtype)
            holder = np.empty(1, dtype)
            holder[0] = value
            return holder.reshape(())
        except (TypeError, ValueError, OverflowError) as error:
            raise type(error)(f"{operation}: {error}") from None
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return value.astype(dtype)
    return cast(as_operand(value, operation), dtype)
