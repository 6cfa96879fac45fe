"""Turning what a user passes into an array, where the rule differs from `arrays.as_array`."""

import operator
from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array


def as_shared_array(x: Any, operation: str) -> Array:
    """`arrays.as_array`, except that it refuses to copy an array to change its byte order."""
    if isinstance(x, np.ndarray) and not x.dtype.isnative:
        raise TypeError(f"{operation}: values must be in native byte order, not {x.dtype.str}")
    return arrays.as_array(x, operation)


def as_plain_for(x: Any, values: Array, operation: str) -> Array:
    """`x` as a plain array that can index `values`. It stays on a GPU only if they are on one."""
    on_host = arrays.device_of(values) is None
    return arrays.as_numpy(x, operation) if on_host else arrays.as_plain(x, operation)


def as_index_array(x: Any, values: Array, operation: str) -> Array:
    """`as_plain_for`, with NumPy's rules for the objects and empty lists in an indexing key."""
    array = as_plain_for(x, values, operation)
    if array.dtype == object and hasattr(x, "__index__") and not array.ndim:
        return np.asarray(operator.index(x))
    # An empty list has no dtype, and NumPy reads it as integers.
    return array if array.size or isinstance(x, np.ndarray) else array.astype(dtypes.INT64)


def as_assigned(value: Any, dtype: np.dtype, operation: str, element: bool) -> Any:
    """`value` converted as NumPy's assignment converts it, which refuses numbers that do not fit.

    `element` means that the target is a single element. Otherwise an array of numbers, dense or
    sparse, is returned as it is, because assignment casts those without a check.
    """
    if hasattr(value, "__array__") and not hasattr(value, "shape"):
        value = arrays.as_numpy(value, operation)
    is_single = element or isinstance(value, np.generic)
    if not is_single and hasattr(value, "shape"):
        holds_objects = isinstance(value, np.ndarray) and value.dtype.kind == "O"
        return value.astype(dtype) if holds_objects else value
    if element and len(getattr(value, "shape", ())) and not isinstance(value, np.ndarray):
        raise ValueError(f"{operation}: one element cannot take a value of shape {value.shape}")
    arrays.refuse_masked(value, operation)
    try:
        if not is_single:
            return np.array(value, dtype)
        target = np.empty(1, dtype)
        target[0] = value
        return target.reshape(())
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{operation}: {error}") from None
