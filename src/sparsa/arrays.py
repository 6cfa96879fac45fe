"""Dense arrays, whichever library they belong to.

Everything above the primitives handles values and indices through this module, through operators
and through the array's own `namespace`, and names dtypes as NumPy does.
"""

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from sparsa import dtypes, frameworks

Array: TypeAlias = Any
NUMBERS = (bool, int, float, complex, np.generic)


def namespace(x: Array) -> ModuleType:
    """The array API namespace of `x`."""
    return np if type(x) is np.ndarray or not (own := frameworks.of(x)) else own.xp


def as_array(x: object, operation: str) -> Array:
    """`x` as a dense array of a supported dtype, with no copy if it is one."""
    if type(x) is np.ndarray and x.dtype in dtypes.SUPPORTED:
        return x
    if own := frameworks.of(x):
        own.check(x, operation)
        return x
    if isinstance(x, np.ndarray) and np.ma.is_masked(x):
        raise TypeError(f"{operation}: a masked array would lose its mask; pass x.filled(value)")
    array = as_numpy(x, operation)
    if array.dtype == object and array.ndim == 0 and not isinstance(x, int | np.ndarray):
        raise TypeError(f"{operation}: cannot take a {type(x).__name__} as an array of numbers")
    return array.astype(dtypes.supported(array.dtype, operation), copy=False)


def as_numpy(x: object, name: str) -> np.ndarray:
    """`np.asarray`, whose complaints, such as of a ragged list, start with `name`.

    A framework's array gives up its gradient, so this is how values come to decide a pattern.
    """
    if own := frameworks.of(x):
        return own.to_numpy(x, name)
    try:
        return np.asarray(x)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name}: {error}") from error


def is_number(x: object) -> bool:
    """Whether `x` is a plain number: Python's, a NumPy scalar or a 0-d NumPy array."""
    return isinstance(x, NUMBERS) or (isinstance(x, np.ndarray) and x.ndim == 0)


def dtype_of(x: Array) -> np.dtype:
    """The dtype of `x`, an array or a tensor, as NumPy names it."""
    dtype = x.dtype
    return dtype if isinstance(dtype, np.dtype) else _named(dtype)


@functools.cache
def _named(dtype: object) -> np.dtype:
    return dtypes.supported(dtype, "dtype")


def unify(*operands: Array, operation: str = "sparsa") -> tuple[Array, ...]:
    """`operands`, with NumPy's arrays moved into the framework of the others, if there is one."""
    own = frameworks.common(operands, operation)
    if own is None or np.ndarray not in map(type, operands):
        return operands
    return tuple(own.from_numpy(x) if type(x) is np.ndarray else x for x in operands)


def beside(x: Any, like: Array) -> Array:
    """`x`, if it is NumPy's array or scalar, in the library and on the device of `like`."""
    if type(like) is np.ndarray or not isinstance(x, np.ndarray | np.generic):
        return x
    return own.from_numpy(np.asarray(x)) if (own := frameworks.of(like)) else x


def detached(x: Array) -> Array:
    """`x` as a constant, through which no gradient flows."""
    return own.detached(x) if (own := frameworks.of(x)) else x


def indexed(x: Array, key: Sequence[Any]) -> Array:
    """`x[key]`, for a slice or an array of indices on each axis."""
    return own.indexed(x, key) if (own := frameworks.of(x)) else x[tuple(key)]


def take(x: Array, indices: Array, axis: int) -> Array:
    """The slices of `x` at a row of `indices` along `axis`."""
    if type(x) is np.ndarray:
        return x.take(indices, axis)
    return indexed(x, [*[slice(None)] * axis, indices])


def cast(x: Array, dtype: object, operation: str) -> Array:
    """`x` in a `dtype` that a user named. One of PyTorch's makes it a PyTorch tensor."""
    known = dtypes.supported(dtype, operation)
    if dtypes.is_torch(dtype) and not frameworks.of(x):
        return frameworks.named("torch").from_numpy(astype(x, known))
    return astype(x, known)


def astype(x: Array, dtype: np.dtype) -> Array:
    """`x` in `dtype`, with no copy if it is."""
    if type(x) is np.ndarray or not (own := frameworks.of(x)):
        return x if x.dtype == dtype else x.astype(dtype)
    return own.astype(x, dtype)


def copy(x: Array) -> Array:
    """A row-major copy of `x`."""
    return own.copy(x) if (own := frameworks.of(x)) else np.array(x, order="C")


def conj(x: Array) -> Array:
    """The complex conjugate; `x` itself if it is real."""
    return namespace(x).conj(x) if dtype_of(x).kind == "c" else x


def promote(x: Array, y: Array) -> tuple[Array, Array]:
    """`x` and `y` in the dtype of their product."""
    if type(x) is type(y) is np.ndarray and x.dtype == y.dtype:
        return x, y
    if type(x) is type(y) and x.dtype == y.dtype and (own := frameworks.of(x)):
        dtype = dtype_of(x)
        if own.product_dtype(dtype) is dtype:
            return x, y
    x, y = unify(x, y, operation="product")
    dtype = common_dtype((x, y), "product", product=True)
    return astype(x, dtype), astype(y, dtype)


def common_dtype(operands: Sequence[Array], operation: str, product: bool = False) -> np.dtype:
    """The dtype that `operands` promote to: in a matrix `product`, or when they are joined."""
    found = [*map(dtype_of, operands)]
    if own := frameworks.common(operands, operation):
        return functools.reduce(own.promoted, map(own.product_dtype, found) if product else found)
    return dtypes.promoted(*found)


def apply(ufunc: Any, *operands: Array, **options: Any) -> Array:
    """What a `ufunc`, or another elementwise function of NumPy's, means on arrays and numbers."""
    own = frameworks.common(operands, ufunc.__name__)
    if own is None:
        return ufunc(*operands, **options)
    plain = (x.item() if is_number(x) and hasattr(x, "item") else x for x in operands)
    return own.apply(ufunc.__name__, *unify(*plain), **options)


def full(shape: tuple[int, ...], value: object, dtype: np.dtype, like: Array) -> Array:
    """A new array of `value`, in the library and on the device of `like`."""
    return (
        own.full(shape, value, dtype)
        if (own := frameworks.of(like))
        else np.full(shape, value, dtype)
    )


def arange(stop: int, like: Array) -> Array:
    """The indices below `stop`, on the device of `like`. On the CPU, indices are NumPy's."""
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
    if type(x) is np.ndarray:
        x.flags.writeable = False
    return x


def is_row_major(x: Array) -> bool:
    """Whether any reshape of `x` is free."""
    return own.is_row_major(x) if (own := frameworks.of(x)) else bool(x.flags.c_contiguous)
