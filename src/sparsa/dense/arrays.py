"""Dense arrays, whichever library they belong to.

Everything above the primitives handles values and indices through this module, through operators
and through the array's own `namespace`, and names dtypes as NumPy does.
"""

import functools
import itertools
import math
import sys
from collections import deque
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from sparsa import tuning
from sparsa.dense import devices, dtypes, frameworks
from sparsa.host.memory import empty

Array: TypeAlias = Any
DLPACK_CUDA = 2  # kDLCUDA
NUMBERS = (bool, int, float, complex, np.generic)
MAX_NESTING = 64  # NumPy refuses deeper lists, such as one that holds itself
_LISTS = (list, tuple, deque)
_CONTAINERS = (*_LISTS, np.ndarray)


def namespace(x: Array) -> ModuleType:
    """The array API namespace of `x`."""
    return np if type(x) is np.ndarray or not (framework := frameworks.of(x)) else framework.xp


def as_array(x: object, operation: str) -> Array:
    """`x` as a dense array of a supported dtype, with no copy if it is one.

    Every array from outside comes through here. What leaves is a framework's own array, or exactly
    an `np.ndarray` in this machine's byte order: never a subclass, such as a memory map.
    """
    if type(x) is np.ndarray and x.dtype in dtypes.SUPPORTED:
        return x
    if framework := frameworks.of(x):
        framework.check(x, operation)
        return x
    if is_foreign_on_gpu(x):
        # PyTorch ends the process when DLPack hands it a negative stride.
        x = x.copy() if min(getattr(x, "strides", ()), default=0) < 0 else x  # type: ignore[attr-defined]
        return as_array(frameworks.named("torch").torch.from_dlpack(x), operation)
    array = as_numpy(x, operation)
    if array.dtype == object and array.ndim == 0 and not isinstance(x, int | np.ndarray):
        raise TypeError(f"{operation}: cannot take a {type(x).__name__} as an array of numbers")
    return array.astype(dtypes.supported(array.dtype, operation), copy=False)


def is_foreign_on_gpu(x: Any) -> bool:
    """Whether `x` says through DLPack that it is in CUDA memory, as CuPy's arrays do."""
    # A `SparseTensor` has DLPack's methods only in order to refuse.
    return (
        hasattr(x, "__dlpack_device__")
        and not hasattr(x, "pattern")
        and (x.__dlpack_device__()[0] == DLPACK_CUDA or type(x) in devices.ON_DEVICE)
    )


def as_plain(x: Any, name: str) -> Array:
    """`as_numpy`, except that an array on a GPU stays there, and acts as NumPy's would."""
    if type(x) in devices.PLAIN:
        return x
    x = as_array(x, name) if not frameworks.of(x) and is_foreign_on_gpu(x) else x
    return framework.to_plain(x, name) if (framework := frameworks.of(x)) else as_numpy(x, name)


def device_of(x: Any) -> Any:
    """The GPU that holds `x`, or None."""
    if type(x) in devices.ON_DEVICE:
        return x.device
    return framework.device_of(x) if (framework := frameworks.of(x)) else None


def to_device(x: Array, device: Any) -> Array:
    """The plain array `x` on that GPU, or for None on the host."""
    return np.asarray(x) if device is None else devices.cuda("array").to_device(x, device)


def require_one_device(operands: Sequence[Any], operation: str) -> None:
    """Refuse arrays that lie apart. Single numbers on the host go with any."""
    if devices.ON_DEVICE and len({*map(device_of, operands)}) > 1:
        operands = [as_array(x, operation) if is_foreign_on_gpu(x) else x for x in operands]
        places = {device_of(x): x for x in operands if device_of(x) or getattr(x, "ndim", 0)}
        if len(places) > 1:
            phrases = (
                f"of shape {tuple(x.shape)} is on {d or 'the CPU'}" for d, x in places.items()
            )
            raise ValueError(
                f"{operation}: an array {', and one '.join(phrases)}; move one with to_device or to"
            )


def as_numpy(x: object, name: str) -> np.ndarray:
    """`np.asarray`, whose complaints, such as of a ragged list, start with `name`.

    A framework's array gives up its gradient, so this is how values come to decide a pattern.
    """
    if framework := frameworks.of(x):
        return framework.to_numpy(x, name)
    if type(x) is np.ndarray:
        return x
    refuse_masked(x, name)
    try:
        array = np.asanyarray(x)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name}: {error}") from error
    if type(array) is not np.ndarray:
        refuse_masked(array, name)  # which a variable of a netCDF file gives
    return np.asarray(array)


def refuse_masked(x: object, name: str) -> None:
    """Refuse an array with masked elements, also in nested lists: NumPy would unmask them."""
    if not isinstance(x, _CONTAINERS) or "numpy.ma" not in sys.modules:
        return
    level: Any = [x]
    for _ in range(MAX_NESTING):
        kinds = set(map(type, level))
        if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds) and any(
            map(np.ma.is_masked, level)
        ):
            raise TypeError(f"{name}: a masked array would lose its mask; pass x.filled(value)")
        lists = {kind for kind in kinds if issubclass(kind, _LISTS)}
        if not lists:
            return
        parts = [z for z in level if type(z) in lists]
        level = parts[0] if len(parts) == 1 else list(itertools.chain.from_iterable(parts))


def is_number(x: object) -> bool:
    """Whether `x` is a plain number: Python's, a NumPy scalar or a 0-d NumPy array."""
    return isinstance(x, NUMBERS) or (isinstance(x, np.ndarray) and x.ndim == 0)


def dtype_of(x: Array) -> np.dtype:
    """The dtype of `x`, an array or a tensor, as NumPy names it."""
    return x.dtype if type(x) is np.ndarray else _named(x.dtype)


@functools.lru_cache(maxsize=256, typed=True)
def _named(dtype: object) -> np.dtype:
    return dtype if isinstance(dtype, np.dtype) else dtypes.supported(dtype, "dtype")


def unify(*operands: Array, operation: str = "sparsa") -> tuple[Array, ...]:
    """`operands`, with plain arrays moved into the framework of the others, if there is one."""
    framework = frameworks.common(operands, operation)
    if framework is None or devices.PLAIN.isdisjoint(map(type, operands)):
        return operands
    others = [x for x in operands if frameworks.of(x)]
    # The backward pass may read them, and a framework cannot tell if NumPy has written to them.
    kept = framework.is_tracked(others)
    return tuple(
        framework.asarray_like(x.copy() if kept and type(x) is np.ndarray else x, others[0])
        if type(x) in devices.PLAIN
        else x
        for x in operands
    )


def is_tracked(x: Array) -> bool:
    """Whether a framework's transformation, such as its gradient, follows `x`."""
    return bool((framework := frameworks.of(x)) and framework.is_tracked([x]))


def as_constant(x: Array, operation: str) -> np.ndarray:
    """`as_numpy`, for a use that a gradient would be lost in."""
    if is_tracked(x):
        raise TypeError(f"{operation} is kept in NumPy, which would lose the gradient; detach it")
    return as_numpy(x, operation)


def is_traced(x: Array) -> bool:
    """Whether the numbers in `x` are unknown, as under `jax.jit`."""
    return bool((framework := frameworks.of(x)) and framework.is_traced(x))


def has_numbers(x: Array) -> bool:
    """Whether the numbers in `x` can be read: it is not traced, nor only a shape and a dtype."""
    return framework.has_numbers(x) if (framework := frameworks.of(x)) else type(x) in devices.PLAIN


def unbroadcast(x: Array) -> Array:
    """`x` with length 1 on the axes along which it only repeats itself in memory."""
    strides = framework.strides(x) if (framework := frameworks.of(x)) else x.strides
    return x[tuple(slice(None if step else 1) for step in strides)] if 0 in strides else x


def depending(x: Array, *sources: Array) -> Array:
    """`x`, a result that no element of the `sources` goes into, still part of their graph."""
    for source in sources:
        if is_tracked(source):
            x = x + astype(source.reshape(-1)[:0].sum().real, dtype_of(x))
    return x


def asarray_like(x: Any, like: Array) -> Array:
    """`x`, if it is a plain array or NumPy's scalar, in the library and on the device of `like`.

    PyTorch's tensor goes to the GPU that holds `like`, if one does.
    """
    x = np.asarray(x) if isinstance(x, np.generic) and type(like) is not np.ndarray else x
    if type(x) not in devices.PLAIN:
        device = device_of(like) if devices.ON_DEVICE and frameworks.of(x) else None
        return x if device is None else x.to(device)
    if framework := frameworks.of(like):
        return framework.asarray_like(x, like)
    return to_device(x, like.device) if type(like) in devices.ON_DEVICE else x


def detached(x: Array) -> Array:
    """`x` as a constant, through which no gradient flows."""
    return framework.detached(x) if (framework := frameworks.of(x)) else x


def indexed(x: Array, key: Sequence[Any]) -> Array:
    """`x[key]`, for a slice or an array of indices on each axis."""
    return framework.indexed(x, key) if (framework := frameworks.of(x)) else x[tuple(key)]


def take(x: Array, indices: Array, axis: int) -> Array:
    """The slices of `x` at a vector of `indices` along `axis`."""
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
    if type(x) is np.ndarray or not (framework := frameworks.of(x)):
        if x.dtype == dtype:
            return x
        if type(x) is not np.ndarray or x.size < tuning.FUSED_ELEMENTS or not x.flags.c_contiguous:
            return x.astype(dtype)
        slow = (
            x.nbytes >= tuning.THREADED_CAST_BYTES or x.dtype in dtypes.HALF or dtype in dtypes.HALF
        )
        warns = x.dtype.kind == "c" != dtype.kind  # which each block would do anew
        return evaluate(_astype, x, dtype) if slow and not warns else x.astype(dtype)
    return framework.astype(x, dtype)


def _astype(x: Array, dtype: np.dtype) -> Array:
    return x.astype(dtype)


def copy(x: Array) -> Array:
    """A row-major copy of `x`."""
    if type(x) is np.ndarray and x.size >= tuning.KERNEL_ELEMENTS and x.dtype in dtypes.SUPPORTED:
        return devices.backend(x).copy(x)
    if type(x) in devices.PLAIN:
        return x.copy()
    return framework.copy(x) if (framework := frameworks.of(x)) else np.array(x, order="C")


def owned(indices: Array, dtype: np.dtype = dtypes.INT64) -> Array:
    """A copy of `indices` in `dtype`, for someone who may write into it."""
    return copy(indices) if indices.dtype == dtype else astype(indices, dtype)


def conj(x: Array) -> Array:
    """The complex conjugate; `x` itself if it is real."""
    return evaluate(namespace(x).conj, x) if dtype_of(x).kind == "c" else x


def promote(x: Array, y: Array) -> tuple[Array, Array]:
    """`x` and `y` in the dtype of their product."""
    if type(x) is type(y) is np.ndarray and x.dtype == y.dtype:
        return x, y
    framework = frameworks.of(x) if type(x) is type(y) and x.dtype == y.dtype else None
    if (
        framework
        and framework.device_of(x) == framework.device_of(y)
        and framework.product_dtype(x) is _named(x.dtype)
    ):
        return x, y
    require_one_device((x, y), "product")
    x, y = unify(x, y, operation="product")
    dtype = common_dtype((x, y), "product", product=True)
    return astype(x, dtype), astype(y, dtype)


def common_dtype(operands: Sequence[Array], operation: str, product: bool = False) -> np.dtype:
    """The dtype that `operands` promote to: in a matrix `product`, or when they are joined."""
    kinds = [*map(dtype_of, operands)]
    if framework := frameworks.common(operands, operation):
        if product:
            kinds = [
                framework.product_dtype(x) if frameworks.of(x) else dtype_of(x) for x in operands
            ]
        return functools.reduce(framework.promoted, kinds)
    return dtypes.promoted(*kinds)


def apply(ufunc: Any, *operands: Array, **options: Any) -> Array:
    """What a `ufunc`, or another elementwise function of NumPy's, means on arrays and numbers."""
    for x in operands:
        if x.size >= tuning.FUSED_ELEMENTS if type(x) is np.ndarray else not isinstance(x, NUMBERS):
            break
    else:
        return ufunc(*operands, **options)
    framework = frameworks.common(operands, ufunc.__name__)
    if framework is None:
        return ufunc(*operands, **options) if options else evaluate(ufunc, *operands)
    if len(operands) == 1:
        result = framework.apply(ufunc.__name__, *operands, **options)
        return copy(result) if result is operands[0] else result  # as PyTorch's `positive` does
    plain = (x.item() if is_number(x) and hasattr(x, "item") else x for x in operands)
    return framework.apply(ufunc.__name__, *unify(*plain), **options)


def combine(ufunc: np.ufunc, x: Array, y: Any) -> Array:
    """`apply` to two arrays of one shape, or to an array and a plain number."""
    if type(x) is not np.ndarray or frameworks.of(y):
        return apply(ufunc, x, y)
    return ufunc(x, y) if x.size < tuning.FUSED_ELEMENTS else devices.backend().apply(ufunc, x, y)


def activation(name: str, x: Any, *bounds: Any) -> Array | None:
    """The "relu", "sigmoid" or "clamp" of `x`, where its library has one that beats the formula."""
    if type(x) is np.ndarray and name == "sigmoid" and x.dtype.kind == "f":
        # NumPy's `where` branches on each element, which takes longer than a second exponential.
        return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))
    return framework.activation(name, x, *bounds) if (framework := frameworks.of(x)) else None


def evaluate(formula: Callable[..., Any], *operands: Any) -> Any:
    """`formula(*operands)`, for a pure function that makes new arrays element by element.

    On large NumPy arrays it is called on blocks of rows, from several threads.
    """
    for x in operands:
        if type(x) is np.ndarray and x.size >= tuning.FUSED_ELEMENTS:
            if frameworks.common(operands, "sparsa") is None:
                return devices.backend().evaluate(formula, operands)
            break
    return formula(*operands)


def full(shape: tuple[int, ...], value: object, dtype: np.dtype, like: Array) -> Array:
    """A new array of `value`, in the library and on the device of `like`."""
    if type(like) in devices.ON_DEVICE:
        return type(like)(full(shape, value, dtype, like.tensor))
    if framework := frameworks.of(like):
        return framework.full(shape, value, dtype, like)
    return (np if math.prod(shape) < tuning.KERNEL_ELEMENTS else devices.backend()).full(
        shape, value, np.dtype(dtype)
    )


def arange(stop: int, like: Array) -> Array:
    """The indices below `stop`, as a plain array on the device of `like`."""
    dtype = dtypes.index_dtype(stop - 1)
    if devices.ON_DEVICE and (device := device_of(like)) is not None:
        return devices.cuda("array").arange(stop, dtype, device)
    if stop >= tuning.KERNEL_ELEMENTS:
        return devices.backend().counting(0, 1, empty((stop,), dtype))
    return np.arange(stop, dtype=dtype)


def is_long(indices: Array) -> bool:
    """Whether `indices` are a row of int32 or int64 that the CPU's kernels should work on."""
    return (
        type(indices) is np.ndarray
        and indices.size >= tuning.KERNEL_ELEMENTS
        and indices.ndim == 1
        and indices.dtype in (dtypes.INT32, dtypes.INT64)
    )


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
    if type(x) in devices.ON_DEVICE:
        return x.contiguous()
    return np.frombuffer(np.ascontiguousarray(x).data.toreadonly(), x.dtype).reshape(x.shape)


def write_protected(x: Array) -> Array:
    """The values `x` as an array that refuses writes."""
    if framework := frameworks.of(x):
        return framework.write_protected(x)
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
    return x


def overlap(x: Array, y: Array) -> bool:
    """Whether a write into one of these arrays may show in the other."""
    if type(x) is type(y) is np.ndarray:
        return x is y or np.may_share_memory(x, y)
    (start, stop), (other_start, other_stop) = _bounds(x), _bounds(y)
    return start < other_stop and other_start < stop


def _bounds(x: Array) -> tuple[int, int]:
    if isinstance(x, np.ndarray):
        return np.lib.array_utils.byte_bounds(x)
    return framework.bounds(x) if (framework := frameworks.of(x)) else (0, 0)


def parameter_of(x: Array) -> Array | None:
    """The array that `x` is, or is a view of, if an optimiser may update that one in place."""
    if type(x) is np.ndarray or (framework := frameworks.of(x)) is None:
        return None
    return framework.parameter_of(x)


def is_untracked_parameter(x: Array) -> bool:
    """Whether `x` is a parameter and no gradient is being recorded for it, as under `no_grad`."""
    return parameter_of(x) is not None and not is_tracked(x)


def overwrite(target: Array, source: Array, operation: str) -> None:
    """`target[...] = source`, for an array of NumPy's or PyTorch's and a source of any library."""
    if type(target) is np.ndarray:
        target[...] = as_constant(source, f"{operation}: the shared array")
    else:
        target.copy_(unify(target, source, operation=operation)[1])


def is_row_major(x: Array) -> bool:
    """Whether any reshape of `x` is free."""
    if type(x) in devices.ON_DEVICE:
        return x.tensor.is_contiguous()
    return (
        framework.is_row_major(x) if (framework := frameworks.of(x)) else bool(x.flags.c_contiguous)
    )
