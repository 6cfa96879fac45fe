"""Dense arrays, whichever library they belong to.

Everything above the primitives handles values and indices through this module, through operators
and through the array's own `namespace`, and names dtypes as NumPy does.
"""

from types import ModuleType
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

from sparsa import dtypes

Array: TypeAlias = Any
NUMBERS = (bool, int, float, complex, np.generic)


def namespace(x: Array) -> ModuleType:
    """The array API namespace of `x`."""
    return np if isinstance(x, np.ndarray | np.generic) else array_api_compat.array_namespace(x)


def as_array(x: object, operation: str) -> Array:
    """`x` as a dense array of a supported dtype, with no copy if it is one."""
    if type(x) is np.ndarray and x.dtype in dtypes.SUPPORTED:
        return x
    if array_api_compat.is_torch_array(x) or array_api_compat.is_jax_array(x):
        raise TypeError(f"{operation}: values must be a NumPy array, not {type(x).__name__}")
    if isinstance(x, np.ndarray) and np.ma.is_masked(x):
        raise TypeError(f"{operation}: a masked array would lose its mask; pass x.filled(value)")
    array = as_numpy(x, operation)
    if array.dtype == object and array.ndim == 0 and not isinstance(x, int | np.ndarray):
        raise TypeError(f"{operation}: cannot take a {type(x).__name__} as an array of numbers")
    return array.astype(dtypes.supported(array.dtype, operation), copy=False)


def as_numpy(x: object, name: str) -> np.ndarray:
    """`np.asarray`, whose complaints, such as of a ragged list, start with `name`."""
    try:
        return np.asarray(x)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name}: {error}") from error


def is_number(x: object) -> bool:
    """Whether `x` is a plain number: Python's, a NumPy scalar or a 0-d NumPy array."""
    return isinstance(x, NUMBERS) or (isinstance(x, np.ndarray) and x.ndim == 0)


def dtype_of(x: Array) -> np.dtype:
    """The dtype of `x`, as NumPy names it."""
    return x.dtype


def astype(x: Array, dtype: np.dtype) -> Array:
    """`x` in `dtype`, with no copy if it is."""
    return x if x.dtype == dtype else x.astype(dtype)


def copy(x: Array) -> Array:
    """A row-major copy of `x`."""
    return np.array(x, order="C")


def conj(x: Array) -> Array:
    """The complex conjugate; `x` itself if it is real."""
    return namespace(x).conj(x) if dtype_of(x).kind == "c" else x


def promote(x: Array, y: Array) -> tuple[Array, Array]:
    """`x` and `y` in the dtype of their product."""
    if x.dtype == y.dtype:
        return x, y
    dtype = np.multiply.resolve_dtypes((x.dtype, y.dtype, None))[-1]
    return astype(x, dtype), astype(y, dtype)


def apply(ufunc: np.ufunc, *operands: Array) -> Array:
    """What the NumPy `ufunc` means, on arrays and plain numbers."""
    return ufunc(*operands)


def full(shape: tuple[int, ...], value: object, dtype: np.dtype, like: Array) -> Array:
    """A new array of `value`, in the library and on the device of `like`."""
    return np.full(shape, value, dtype)


def arange(stop: int, like: Array) -> Array:
    """The indices below `stop`, in the library and on the device of `like`."""
    return np.arange(stop, dtype=dtypes.index_dtype(stop - 1))


def wide(indices: Array) -> Array:
    """`indices` as int64, which is what arithmetic on them needs."""
    return astype(indices, dtypes.INT64)


def narrow(indices: Array, bound: int) -> Array:
    """`indices`, none of which is above `bound`, as int32 if they fit and as int64 if not."""
    if bound > dtypes.INT32_MAX and dtype_of(indices) != dtypes.INT32:
        bound = int(indices.max()) if 0 not in indices.shape else 0
        return astype(indices, dtypes.index_dtype(bound))
    return astype(indices, dtypes.INT32)


def read_only(x: Array) -> Array:
    """A view of `x` that cannot be written to, nor be made writable again."""
    return np.frombuffer(np.ascontiguousarray(x).data.toreadonly(), x.dtype).reshape(x.shape)


def read_only_copy(x: Array) -> Array:
    """`x`, a fresh copy that writing to would have no effect, made to refuse writes if it can."""
    x.flags.writeable = False
    return x


def is_row_major(x: Array) -> bool:
    """Whether any reshape of `x` is free."""
    return bool(x.flags.c_contiguous)
