"""Functions that work element by element. One path serves them all."""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import Shape, broadcast_shapes, broadcasts_to
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, frameworks
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.patterns import broadcast_pattern, join, merge
from sparsa.ops.align.sampling import places_on, sample
from sparsa.ops.convert import resplit, to_dense
from sparsa.ops.elementwise.direct import (
    PYTHON_NUMBERS,
    directly,
    of_fills,
    on_one_pattern,
    share_a_pattern,
)
from sparsa.ops.operands import as_fill, as_operand, together, values_of
from sparsa.ops.views import as_copy

__all__ = ["add"]

_CONJUNCTIONS = np.bitwise_and, np.logical_and
_SCALINGS = np.multiply, np.divide, np.floor_divide
_ARRAYS = SparseTensor, np.ndarray


def add(a: Any, b: Any, *, alpha: Any = 1, beta: Any = 1) -> Any:
    """`alpha * a + beta * b`. Of two sparse tensors, it lies on the union of their patterns."""
    plain = type(alpha) in PYTHON_NUMBERS and type(beta) in PYTHON_NUMBERS
    if (
        plain
        and type(a) is type(b) is np.ndarray
        and a.dtype.char in "efd"
        and b.dtype.char in "efd"
    ):
        shape = broadcast_shapes([a.shape, b.shape], "add")
        memory.require(math.prod(shape) * _itemsize((a, b)), f"add: shape {shape}")
        return arrays.evaluate(_combination, a, alpha, b, beta)  # in one pass
    return call(np.add, scaled(a, alpha), scaled(b, beta))


def scaled(x: Any, factor: Any) -> Any:
    """`factor * x`, where the integer 1 changes nothing, not even a dtype."""
    return x if type(factor) is int and factor == 1 else call(np.multiply, x, factor)


def call(ufunc: np.ufunc, *operands: Any) -> Any:
    """`ufunc` of any mix of sparse tensors, dense arrays and numbers."""
    if ufunc is np.divmod:  # its two results are confined differently
        return call(np.floor_divide, *operands), call(np.remainder, *operands)
    annihilating: Sequence[int] = ()
    if ufunc in _CONJUNCTIONS:
        annihilating = 0, 1
    elif ufunc in _SCALINGS:
        x, y = operands
        if type(x) not in PYTHON_NUMBERS and type(y) not in PYTHON_NUMBERS:
            operands, annihilating = _annihilating(ufunc, x, y)
    if ufunc.nout == 1 and (result := directly(ufunc, operands, annihilating)) is not None:
        return result
    return elementwise(ufunc, operands, ufunc.__name__, annihilating)


def over_broadcast_divisor(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    """A quotient in which the absent zeros of `x` stay zero, whatever the shape of `y`."""
    result = directly(ufunc, (x, y), (0,))
    return elementwise(ufunc, (x, y), ufunc.__name__, (0,)) if result is None else result


def _annihilating(ufunc: np.ufunc, x: Any, y: Any) -> tuple[tuple[Any, Any], Sequence[int]]:
    """The operands of a product or a quotient, and those whose absent zeros stay absent in it.

    An absent zero annihilates stored and dense factors, and dense or broadcast divisors. It meets
    fills, plain numbers and the divisors in a tensor of the result's shape as in NumPy.
    """
    if type(x) not in _ARRAYS or type(y) not in _ARRAYS:
        x, y = (z if arrays.is_number(z) else as_operand(z, ufunc.__name__) for z in (x, y))
    if not (isinstance(x, SparseTensor) and isinstance(y, SparseTensor)):
        if arrays.is_number(y if isinstance(x, SparseTensor) else x):
            return (x, y), ()
        return (x, y), (0, 1) if ufunc is np.multiply else (0,)
    if ufunc is not np.multiply:
        return (x, y), () if x.shape == y.shape or broadcasts_to(x.shape, y.shape) else (0,)
    zero, other = (y, x) if x.fill_value else (x, y)
    if zero.fill_value or not other.fill_value or cmath.isfinite(other.fill_value):
        return (x, y), (0, 1)
    # The product's fill is NaN, so the zeros that annihilate have to be stored.
    alone = call(np.greater, _stored(other), _stored(zero))
    return (zero, elementwise(_zeroed, (alone, other), "multiply")), ()


def _stored(a: SparseTensor) -> SparseTensor:
    pattern, values = a.parts()
    return SparseTensor.of(pattern, arrays.full(tuple(values.shape), True, dtypes.BOOL, values))


def _zeroed(condition: Array, x: Array) -> Array:
    return arrays.apply(np.where, condition, False, x)


def elementwise(
    function: Callable[..., Any],
    operands: Sequence[Any],
    name: str,
    annihilating: Sequence[int] = (),
    fill: Any = None,
    options: Sequence[Any] = (),
) -> Any:
    """`function(*options, *operands)`, for a ufunc or for a formula as `arrays.evaluate` takes it.

    The result is stored only where those of the `annihilating` operands that have fill 0 are. A
    `fill` is the result wherever all sparse operands are absent, whatever the dense ones hold. A
    function that returns a tuple gives a tuple.
    """
    if type(function) is not np.ufunc and share_a_pattern(operands):
        return on_one_pattern(function, options, operands, name=name)
    compute: Callable[..., Any] = arrays.apply if type(function) is np.ufunc else arrays.evaluate
    operands, shape = prepare(operands, name)
    sparse = [k for k, x in enumerate(operands) if isinstance(x, SparseTensor)]
    if not sparse:
        if shape:
            memory.require(math.prod(shape) * _itemsize(operands), f"{name}: shape {shape}")
        return compute(function, *options, *operands)
    leaders = [k for k in sparse if k in annihilating and operands[k].fill_value == 0]
    mixed = any(not arrays.is_number(x) for k, x in enumerate(operands) if k not in sparse)
    dense = mixed and not leaders and fill is None
    if dense:
        memory.require(math.prod(shape) * _itemsize(operands), f"{name}: shape {shape}")
        if frameworks.of(values_of(operands[sparse[0]])):
            # Overlaying would leave `x / 0` in the graph where entries are stored: NaN gradients.
            operands = [to_dense(x) if k in sparse else x for k, x in enumerate(operands)]
            return compute(function, *options, *operands)
        for k, x in enumerate(operands):
            if type(x) is np.ndarray and x.size >= tuning.FUSED_ELEMENTS and x.shape == shape:
                operands[k] = primitives.contiguous(x)  # once for the entries and for the rest
    pattern, stored = _align([operands[k] for k in leaders or sparse], shape, union=not leaders)
    if shape[pattern.ndim :]:
        size = pattern.nnz * math.prod(shape[pattern.ndim :]) * _itemsize(operands)
        memory.require(size, f"{name}: {pattern.nnz:,} entries of shape {shape}")
    aligned = dict(zip(leaders or sparse, stored, strict=True))
    arguments = [
        aligned[k] if k in aligned else _at(x, pattern, len(shape)) for k, x in enumerate(operands)
    ]
    values = compute(function, *options, *arguments)
    del stored, aligned, arguments
    if mixed and not dense:
        return SparseTensor.of(
            pattern, _whole(values, pattern, shape, name), 0 if leaders else fill
        )

    def finish(values: Array, absent: Any) -> Any:
        values = _whole(values, pattern, shape, name)
        if dense:
            return _overlaid(pattern, values, absent, shape, name)
        return SparseTensor.of(pattern, values, 0 if leaders and absent != 0 else absent)

    fills = [*options, *(x.fill_value if k in sparse else x for k, x in enumerate(operands))]
    first = values[0] if type(values) is tuple else values
    absent = of_fills(function, fills, pattern, first, bool(leaders), dense)
    return tuple(map(finish, values, absent)) if type(values) is tuple else finish(values, absent)


def _overlaid(pattern: Pattern, values: Array, absent: Array, shape: Shape, name: str) -> Array:
    """The dense array that is `values` on `pattern`, and elsewhere `absent`, which it uses up."""
    xp = arrays.namespace(values)
    if tuple(absent.shape) != shape:
        memory.require(math.prod(shape) * absent.dtype.itemsize, f"{name}: shape {shape}")
        absent = arrays.copy(xp.broadcast_to(absent, shape))
    entries = absent.reshape((math.prod(pattern.shape), *shape[pattern.ndim :]))
    places = places_on(pattern, tuple(range(pattern.ndim)))
    return primitives.put(values, places, entries).reshape(shape)


def _itemsize(operands: Sequence[Any]) -> int:
    return max(arrays.dtype_of(x).itemsize for x in operands if type(x) not in PYTHON_NUMBERS)


def map_stored(
    a: SparseTensor, fn: Callable[..., Any], operands: Sequence[Any], fill_value: Any
) -> SparseTensor:
    """See `SparseTensor.map`."""
    (a, *others), shape = prepare([a, *operands], "map")
    pattern, (stored,) = _align([a], shape, union=True)
    values = arrays.as_array(fn(stored, *(_at(x, pattern, len(shape)) for x in others)), "map")
    if values.ndim == 0 or len(values) != pattern.nnz:
        raise ValueError(
            f"map: the function returned shape {tuple(values.shape)} for {pattern.nnz} entries"
        )
    if values.ndim == stored.ndim and tuple(values.shape) == tuple(stored.shape):
        values = _whole(values, pattern, shape, "map")
    dtype = arrays.dtype_of(values)
    fill = as_fill(a.fill_value if fill_value is None else fill_value, dtype, "map")
    return as_copy(SparseTensor.of(pattern, values, fill), a)


def prepare(operands: Sequence[Any], name: str) -> tuple[list[Any], Shape]:
    """The checked operands and their joint shape. Python's numbers stay: they widen no dtype."""
    prepared = [x if type(x) in PYTHON_NUMBERS else as_operand(x, name) for x in operands]
    prepared = together(prepared, name)
    return prepared, broadcast_shapes([tuple(getattr(x, "shape", ())) for x in prepared], name)


def _at(x: Any, pattern: Pattern, ndim: int) -> Any:
    single = arrays.is_number(x) or not (isinstance(x, SparseTensor) or x.ndim)
    return x if single else sample(x, pattern, ndim)


def _align(tensors: list[SparseTensor], shape: Shape, union: bool) -> tuple[Pattern, list[Array]]:
    """The union or intersection of `tensors`, broadcast to `shape`, and each one's values on it."""
    if len(tensors) == 1 and tensors[0].shape == shape:
        pattern, values = tensors[0].parts()
        return pattern, [values]
    split = len(shape) - min(len(a.dense_shape) for a in tensors)
    parts = [resplit(a, split - (len(shape) - a.ndim)).parts() for a in tensors]
    # Each entry of the result needs room for every operand's value, and for its own.
    payload = (len(tensors) + 1) * _itemsize(tensors) * math.prod(shape[split:])
    if union or len(tensors) == 1:
        spread = [broadcast_pattern(own, shape[:split], payload=payload) for own, _ in parts]
    else:
        spread = [(own, None) for own, _ in parts]
    pattern, places = spread[0][0], [spread[0][1]]
    for other, origin in spread[1:]:
        if union:
            pattern, left, right = merge(pattern, other, union=True)
        else:
            pattern, left, right = join(pattern, other, shape[:split], payload)
        places = [*(_follow(place, left) for place in places), _follow(origin, right)]
    return pattern, [
        primitives.take(values, place, a.fill_value if union else None)
        for a, (_, values), place in zip(tensors, parts, places, strict=True)
    ]


def _follow(places: Array | None, step: Array | None) -> Array | None:
    return step if places is None else primitives.take(places, step, -1)


def _whole(values: Array, pattern: Pattern, shape: Shape, name: str) -> Array:
    """`values`, checked and with the dense axes of `shape` in full."""
    dtypes.supported(arrays.dtype_of(values), name)
    target = (pattern.nnz, *shape[pattern.ndim :])
    if tuple(values.shape) == target:
        return values
    return arrays.copy(arrays.namespace(values).broadcast_to(values, target))


def _combination(x: Array, alpha: Any, y: Array, beta: Any) -> Array:
    return x * alpha + y * beta
