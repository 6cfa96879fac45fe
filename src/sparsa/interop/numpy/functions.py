"""NumPy's functions on a `SparseTensor`. Those that are not in the table raise `TypeError`."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from sparsa.core.axes import as_axes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.interop.numpy import linalg
from sparsa.interop.numpy.dask_blocks import block_product, is_numpy_matrix
from sparsa.interop.numpy.ufuncs import is_known
from sparsa.ops import sorting, statistics
from sparsa.ops.casting import astype
from sparsa.ops.create import zeros_like
from sparsa.ops.elementwise import functions
from sparsa.ops.elementwise.general import elementwise
from sparsa.ops.indexing import nonzero
from sparsa.ops.operands import as_operand
from sparsa.ops.outputs import deliver_broadcast
from sparsa.ops.products import dots
from sparsa.ops.products.matmul import matmul
from sparsa.ops.reduce import norms, totals
from sparsa.ops.shape import (
    flipping,
    joining,
    reshaping,
    splitting,
    transposing,
)
from sparsa.ops.shape.reshaping import broadcast_to


def array_function(function: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
    """See `SparseTensor.__array_function__`."""
    operation = FUNCTIONS.get(function) or _MAKERS.get(function)
    if operation is None or not all(issubclass(kind, SparseTensor | np.ndarray) for kind in types):
        return NotImplemented
    return operation(*args, **kwargs)


def dispatch_namesakes(public: Mapping[str, Any]) -> None:
    """Send each of NumPy's functions to the operation of its name, unless it is in the table."""
    for name, operation in public.items():
        namesake: Any = vars(np).get(name)
        if type(namesake) is type(np.sum) and operation.__module__.startswith("sparsa.ops."):
            FUNCTIONS.setdefault(namesake, operation)


def matmul_ufunc(a: Any, b: Any) -> Any:
    """`np.matmul` without keywords, which is also how Dask multiplies its blocks."""
    if not (is_known(a) and is_known(b)):
        return NotImplemented
    product = block_product(a, b)
    return matmul(a, b) if product is None else product


def _transpose(a: SparseTensor, axes: Any = None) -> SparseTensor:
    """`np.transpose`, which is lazy for a matrix so that Dask's `x.T @ v` moves no entry."""
    if is_numpy_matrix(a) and (axes is None or as_axes(axes, 2, "transpose") == (1, 0)):
        return a.mT
    return transposing.transpose(a, axes)


def _like(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as it is called with `like=a`: it makes a dense array, but a tensor stays one."""

    def make(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], SparseTensor) and function is not np.array:
            dtype = kwargs.get("dtype", args[1] if len(args) > 1 else None)
            return args[0] if dtype is None else astype(args[0], dtype, copy=False)
        return function(*args, **kwargs)

    return make


def _size(a: SparseTensor, axis: Any = None) -> int:
    return math.prod(a.shape[k] for k in as_axes(axis, a.ndim, "size"))


def _broadcast_to(array: SparseTensor, shape: Any, subok: bool = False) -> SparseTensor:
    return broadcast_to(array, shape)


def _full_like(
    a: SparseTensor,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> SparseTensor:
    if not arrays.is_number(fill_value):
        raise TypeError(f"full_like: fill_value must be a plain number, not {fill_value!r}")
    blank = zeros_like(_on_same_device(a, device, "full_like"), dtype, shape=shape)
    return SparseTensor._from_parts(
        *blank._parts(), np.full((), fill_value, arrays.dtype_of(blank))[()]
    )


def _astype(x: SparseTensor, dtype: Any, *, copy: bool = True, device: Any = None) -> SparseTensor:
    return astype(_on_same_device(x, device, "astype"), dtype, copy=copy)


def _on_same_device(a: SparseTensor, device: Any, operation: str) -> SparseTensor:
    """`a`, after a check that `device` is where it is. NumPy's `device=` cannot move a tensor."""
    if device is not None and str(device) != str(a.device):
        raise ValueError(
            f"{operation}: device is {device!r}, but the tensor is on {a.device}; use to_device"
        )
    return a


def _filled_with(value: int) -> Callable[..., SparseTensor]:
    return lambda a, *args, **kwargs: _full_like(a, value, *args, **kwargs)


def _on_dtypes(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which reads only dtypes, with an empty array standing in for each tensor."""

    def stand_in(x: Any) -> Any:
        return np.empty(0, arrays.dtype_of(x)) if isinstance(x, SparseTensor) else x

    return lambda *args, **kwargs: function(
        *map(stand_in, args), **{key: stand_in(x) for key, x in kwargs.items()}
    )


def _on_elements(name: str) -> Callable[..., Any]:
    """NumPy's function `name` of one array, which works element by element."""

    def function(x: Any, out: Any = None) -> Any:
        result = elementwise(arrays.apply, [x], name, options=(getattr(np, name),))
        return deliver_broadcast(result, out, name)

    return function


def _on_each(grown: Callable[[Any], Any], name: str) -> Callable[..., Any]:
    """`atleast_1d` or one of its kin, which take any number of operands."""

    def function(*arys: Any) -> Any:
        # Indexing makes a new tensor even of one that has the axes already.
        results = tuple(grown(as_operand(x, name))[...] for x in arys)
        return results[0] if len(results) == 1 else results

    return function


# The functions that users reach only through NumPy, by the modules that have them.
_NAMESAKES = {
    flipping: "fliplr flipud rot90",
    functions: "angle interp isin",
    joining: "dstack column_stack append",
    nonzero: "flatnonzero",
    reshaping: "broadcast_arrays",
    sorting: "unique unique_counts unique_values",
    splitting: "array_split hsplit vsplit dsplit unstack delete",
    statistics: "average diff ptp",
}
# These come here only through `like=`, which is how Dask makes indices and empty results.
_MAKERS = {make: _like(make) for make in (np.arange, np.array, np.asarray, np.asanyarray)}

_ON_ELEMENTS = "fix i0 iscomplex isneginf isposinf isreal sinc"
_LINALG = "diagonal matrix_norm matrix_power multi_dot outer trace"
_ON_DTYPES = np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj, np.result_type

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, name): getattr(module, name)
        for module, names in _NAMESAKES.items()
        for name in names.split()
    },
    **{getattr(np, name): _on_elements(name) for name in _ON_ELEMENTS.split()},
    **{function: _on_dtypes(function) for function in _ON_DTYPES},
    **{getattr(np.linalg, name): getattr(linalg, name) for name in _LINALG.split()},
    np.amax: totals.max,
    np.amin: totals.min,
    np.around: functions.round,
    np.astype: _astype,
    np.atleast_1d: _on_each(lambda x: reshaping.at_least(x, 1), "atleast_1d"),
    np.atleast_2d: _on_each(lambda x: reshaping.at_least(x, 2), "atleast_2d"),
    np.atleast_3d: _on_each(reshaping.with_depth, "atleast_3d"),
    np.broadcast_to: _broadcast_to,
    np.copy: lambda a, order="K", subok=False: a.copy(),
    np.empty_like: lambda prototype, *args, **kwargs: _full_like(prototype, 0, *args, **kwargs),
    np.full_like: _full_like,
    np.ndim: lambda a: a.ndim,
    np.ones_like: _filled_with(1),
    np.shape: lambda a: a.shape,
    np.size: _size,
    np.transpose: _transpose,
    np.zeros_like: _filled_with(0),
    np.linalg.matmul: matmul,
    np.linalg.matrix_transpose: transposing.matrix_transpose,
    np.linalg.norm: norms.norm,
    np.linalg.tensordot: dots.tensordot,
    np.linalg.vecdot: dots.vecdot,
    np.linalg.vector_norm: norms.vector_norm,
}
