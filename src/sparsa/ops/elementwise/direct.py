"""The common elementwise calls, each on its shortest path. `general` gives the same results."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Axes, Shape, broadcasts_to, with_rank
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, devices, dtypes
from sparsa.dense.arrays import Array
from sparsa.host.caching import remembered
from sparsa.ops.align.patterns import as_matrices, places_in
from sparsa.ops.align.sampling import places_on
from sparsa.ops.operands import as_operand, values_of

PYTHON_NUMBERS = frozenset({bool, int, float, complex})
_WHOLE = np.integer, np.bool_


def directly(ufunc: np.ufunc, operands: Sequence[Any], annihilating: Sequence[int]) -> Any:
    """`ufunc` where at most a fused primitive is needed to line the operands up; otherwise None."""
    if len(operands) == 1 and type(operands[0]) is SparseTensor:
        return on_one_pattern(ufunc, (), operands)
    if len(operands) != 2:
        return None
    a, b = operands
    if type(a) is not SparseTensor:
        if type(b) is not SparseTensor:
            return None
        if ufunc is not np.multiply:
            confined = 1 in annihilating and not b.fill_value
            return on_one_pattern(ufunc, (), operands, confined) if _is_plain(a) else None
        a, b = b, a
    confined = 0 in annihilating and not a.fill_value
    if _is_plain(b):
        return on_one_pattern(ufunc, (), (a, b), confined)
    if devices.ON_DEVICE:
        arrays.require_one_device([*map(values_of, operands)], ufunc.__name__)
    if type(b) is SparseTensor:
        return _of_tensors(ufunc, a, b, confined, 1 in annihilating and not b.fill_value)
    return _scaled_by(ufunc, a, as_operand(b, ufunc.__name__)) if confined else None


def share_a_pattern(operands: Sequence[Any]) -> bool:
    """Whether they are plain numbers and tensors that differ only in their values and fills."""
    first = None
    for x in operands:
        if type(x) is SparseTensor:
            pattern, values, _, shape, transposed, _ = x.storage
            own = id(pattern), type(values), shape, transposed
            if first and (own != first or devices.ON_DEVICE):
                return False
            first = own
        elif not _is_plain(x):
            return False
    return first is not None


def on_one_pattern(
    function: Callable[..., Any],
    options: Sequence[Any],
    operands: Sequence[Any],
    confined: bool = False,
    name: str = "",
) -> SparseTensor:
    """`function(*options, *operands)`, of operands that `share_a_pattern`."""
    given, fills = [*options], [*options]
    for x in operands:
        if type(x) is SparseTensor:
            pattern, values = x.parts()
            given.append(values)
            fills.append(x.fill_value)
        else:
            given.append(x)
            fills.append(x)
    if type(function) is not np.ufunc:
        values = arrays.evaluate(function, *given)
    else:
        values = (arrays.combine if len(given) == 2 else arrays.apply)(function, *given)
    return _result(function, pattern, values, fills, confined, name)


def _of_tensors(ufunc: np.ufunc, a: SparseTensor, b: SparseTensor, *confined: bool) -> Any:
    """Two tensors of one shape and split, whose patterns need at most a merge."""
    pattern, x, fill, shape, *view = a.storage
    other, y, other_fill, other_shape, *other_view = b.storage
    if shape != other_shape or x.ndim != y.ndim:
        return None
    if True in view or True in other_view:
        (pattern, x), (other, y) = a.parts(), b.parts()
    fills = fill, other_fill
    if pattern == other:
        values = arrays.combine(ufunc, x, y)
    elif confined[0] != confined[1]:
        if confined[0]:
            y = primitives.take(y, places_in(other, pattern), fills[1])
        else:
            pattern, x = other, primitives.take(x, places_in(pattern, other), fills[0])
        values = arrays.combine(ufunc, x, y)
    else:
        first, second, restore = as_matrices(pattern, other)
        merged, values = primitives.apply_merged(ufunc, first, x, second, y, fills, not confined[0])
        pattern = restore(merged)
    return _result(ufunc, pattern, values, fills, True in confined)


def _scaled_by(ufunc: np.ufunc, a: SparseTensor, x: Any) -> SparseTensor | None:
    """A tensor that confines `ufunc`, with a dense `x` that broadcasts to its shape."""
    if isinstance(x, SparseTensor) or a.storage.values.ndim > 1:
        return None
    axes, count, by_rows = _spanned(x.shape, a.shape)
    if not axes or not (count <= a.nnz or arrays.is_row_major(x)):
        return None
    (pattern, values), factors = a.parts(), x if x.ndim == 1 else x.reshape(count)
    if by_rows and pattern.has_rows and not is_hypersparse(count, pattern.nnz):
        whole = axes[-1] == pattern.ndim - 2
        rows = pattern.matrix if whole else pattern.groups(axes, complete=True)[0]
        return SparseTensor.of(pattern, primitives.apply_rows(ufunc, values, factors, rows.indptr))
    places = places_on(pattern, axes)
    return SparseTensor.of(pattern, primitives.apply_at(ufunc, values, factors, places))


@functools.lru_cache(maxsize=256)
def _spanned(own: Shape, shape: Shape) -> tuple[Axes, int, bool]:
    """The axes of `shape` along which `own` varies, its size, and whether those axes lead.

    There are none if it does not broadcast to `shape`.
    """
    lengths = with_rank(own, len(shape))
    axes = tuple(axis for axis, n in enumerate(lengths) if n != 1)
    if not axes or not broadcasts_to(own, shape):
        return (), 0, False
    stop = axes[-1] + 1
    return axes, math.prod(own), lengths[:stop] == shape[:stop] and stop < len(shape)


def _is_plain(x: Any) -> bool:
    return type(x) in PYTHON_NUMBERS or (isinstance(x, np.generic) and x.dtype in dtypes.SUPPORTED)


def _result(
    function: Any,
    pattern: Pattern,
    values: Array,
    fills: Sequence[Any],
    confined: bool,
    name: str = "",
) -> SparseTensor:
    if (dtype := arrays.dtype_of(values)) not in dtypes.SUPPORTED:
        dtypes.supported(dtype, name or function.__name__)
    absent = of_fills(function, fills, pattern, values, confined)
    return SparseTensor.of(pattern, values, 0 if confined and absent else absent)


def of_fills(
    function: Callable[..., Any],
    fills: Sequence[Any],
    pattern: Pattern,
    values: Array,
    confined: bool,
    dense: bool = False,
) -> Any:
    """What `function`, which gave `values`, gives elsewhere. Some `fills` may be `dense` arrays.

    Its errors count only if some position is absent, and is not `confined` to stay 0.
    """
    if type(values) is not np.ndarray and arrays.dtype_of(values).kind not in "biu":
        # A framework makes floats of integers where NumPy would not, or not as wide ones.
        fills = [np.float64(x) if isinstance(x, _WHOLE) else x for x in fills]
    try:
        return (_strictly if dense else _of_numbers)(function, *fills)
    except FloatingPointError:
        pass
    except ValueError:  # such as of a negative integer power
        if _has_absent(pattern, values):
            raise
        return arrays.dtype_of(values).type(0)
    if type(values) is np.ndarray and not confined and _has_absent(pattern, values):
        if not dense:
            return function(*fills)
        if type(function) is np.ufunc:
            absent = np.ones(pattern.shape + (1,) * (values.ndim - 1), bool)
            absent.reshape(-1)[pattern.flat(tuple(range(pattern.ndim)))] = False
            function(*fills, where=absent, out=(None,) * function.nout)
    with np.errstate(all="ignore"):
        return arrays.evaluate(function, *fills)


def _has_absent(pattern: Pattern, values: Array) -> bool:
    return pattern.nnz < math.prod(pattern.shape) and 0 not in values.shape[1:]


_strictly = np.errstate(all="raise")(arrays.evaluate)
_of_numbers = remembered(_strictly)
