"""The general route of elementwise functions: line the operands up, and apply the function."""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, broadcast_shapes, broadcasts_to
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.align.patterns import broadcast_pattern, join, merge
from sparsa.ops.align.sampling import places_on, sample
from sparsa.ops.convert import resplit, to_dense
from sparsa.ops.elementwise.fills import at_absent
from sparsa.ops.elementwise.shortcuts import PYTHON_NUMBERS, shortcut
from sparsa.ops.operands import as_fill, as_operand, together, values_of
from sparsa.ops.views import as_copy

__all__ = ["add"]

_CONJUNCTIONS = np.bitwise_and, np.logical_and
_SCALINGS = np.multiply, np.divide, np.floor_divide


def add(
    a: SparseTensor | Array, b: SparseTensor | Array, *, alpha: Any = 1, beta: Any = 1
) -> SparseTensor | Array:
    """The linear combination `alpha * a + beta * b`.

    Parameters
    ----------
    a, b : SparseTensor, array or number
        The operands, which are broadcast together.
    alpha, beta : number, default 1
        The factors of `a` and `b`.

    Returns
    -------
    SparseTensor or array
        Two tensors give a tensor on the union of their patterns. With a dense array it is dense.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.add(sparsa.eye(2), sparsa.eye(2, k=1), alpha=2, beta=-1).to_dense()
    array([[ 2., -1.],
           [ 0.,  2.]])
    """
    if {type(alpha), type(beta)} <= PYTHON_NUMBERS and _is_float_array(a) and _is_float_array(b):
        shape = broadcast_shapes([a.shape, b.shape], "add")
        memory.require(math.prod(shape) * _itemsize((a, b)), f"add: shape {shape}")
        return arrays.evaluate(_combination, a, alpha, b, beta)  # with no large temporaries
    return call(np.add, scaled(a, alpha), scaled(b, beta))


def _is_float_array(x: Any) -> bool:
    return traits.is_mutable(x) and x.dtype.char in "efd"


def _combination(x: Array, alpha: Any, y: Array, beta: Any) -> Array:
    return x * alpha + y * beta


def scaled(x: Any, factor: Any) -> Any:
    """`factor * x`, where the integer 1 changes nothing, not even a dtype."""
    return x if type(factor) is int and factor == 1 else call(np.multiply, x, factor)


def call(ufunc: np.ufunc, *operands: Any) -> Any:
    """`ufunc` of any mix of sparse tensors, dense arrays and numbers."""
    if ufunc is np.divmod:  # an absent zero annihilates in only one of its two results
        return call(np.floor_divide, *operands), call(np.remainder, *operands)
    annihilating: Sequence[int] = ()
    if ufunc in _CONJUNCTIONS:
        annihilating = 0, 1
    elif ufunc in _SCALINGS:
        x, y = operands
        if type(x) not in PYTHON_NUMBERS and type(y) not in PYTHON_NUMBERS:
            operands, annihilating = _annihilating(ufunc, x, y)
    return elementwise(ufunc, operands, ufunc.__name__, annihilating)


def over_broadcast_divisor(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    """A quotient in which the absent zeros of `x` stay zero, whatever the shape of `y`."""
    return elementwise(ufunc, (x, y), ufunc.__name__, (0,))


def _annihilating(ufunc: np.ufunc, x: Any, y: Any) -> tuple[tuple[Any, Any], Sequence[int]]:
    """The operands of a product or a quotient, and the numbers of those that annihilate in it.

    An absent zero annihilates stored and dense factors, and dense or broadcast divisors. NumPy's
    rules hold where it meets a fill, a plain number, or a divisor that is a tensor of its shape.
    """
    if not (type(x) is SparseTensor or traits.is_dense(x) or arrays.is_number(x)):
        x = as_operand(x, ufunc.__name__)
    if not (type(y) is SparseTensor or traits.is_dense(y) or arrays.is_number(y)):
        y = as_operand(y, ufunc.__name__)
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
    only_in_other = call(np.greater, _is_stored(other), _is_stored(zero))
    return (zero, elementwise(_zeroed, (only_in_other, other), "multiply")), ()


def _is_stored(a: SparseTensor) -> SparseTensor:
    pattern, values = a._parts()
    return SparseTensor._from_parts(
        pattern, arrays.full(tuple(values.shape), True, dtypes.BOOL, values)
    )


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

    `annihilating` has the numbers of the operands whose absent zeros make the result 0, so that it
    is stored only where they are. `fill` is the result wherever all sparse operands are absent, if
    that does not depend on the dense operands. A function that returns a tuple gives a tuple.
    """
    result = shortcut(function, operands, name, annihilating, options)
    if result is not None:
        return result
    return _in_general(function, operands, name, annihilating, fill, options)


def _in_general(
    function: Callable[..., Any],
    operands: Sequence[Any],
    name: str,
    annihilating: Sequence[int],
    fill: Any,
    options: Sequence[Any],
) -> Any:
    compute: Callable[..., Any] = arrays.apply if type(function) is np.ufunc else arrays.evaluate
    operands, shape = prepare(operands, name)
    sparse = [k for k, x in enumerate(operands) if isinstance(x, SparseTensor)]
    if not sparse:
        if shape:
            memory.require(math.prod(shape) * _itemsize(operands), f"{name}: shape {shape}")
        return compute(function, *options, *operands)
    annihilators = [k for k in sparse if k in annihilating and operands[k].fill_value == 0]
    dense = [k for k, x in enumerate(operands) if k not in sparse and not arrays.is_number(x)]
    dense_result = bool(dense) and not annihilators and fill is None
    if dense_result:
        memory.require(math.prod(shape) * _itemsize(operands), f"{name}: shape {shape}")
        if traits.in_framework(values_of(operands[sparse[0]])):
            # Overlaying would leave `x / 0` in the graph where entries are stored: NaN gradients.
            operands = [to_dense(x) if k in sparse else x for k, x in enumerate(operands)]
            return compute(function, *options, *operands)
        for k in dense:
            if operands[k].shape == shape:  # it is read twice, at the entries and everywhere
                operands[k] = primitives.contiguous(operands[k])

    # The result is stored on the intersection of the annihilators, or else on the union of all.
    deciding = annihilators or sparse
    pattern, stored = _align([operands[k] for k in deciding], shape, union=not annihilators)
    if shape[pattern.ndim :]:
        size = pattern.nnz * math.prod(shape[pattern.ndim :]) * _itemsize(operands)
        memory.require(size, f"{name}: {pattern.nnz:,} entries of shape {shape}")
    aligned = dict(zip(deciding, stored, strict=True))
    arguments = [
        aligned[k] if k in aligned else _at(x, pattern, len(shape)) for k, x in enumerate(operands)
    ]
    values = compute(function, *options, *arguments)
    del stored, aligned, arguments
    if dense and not dense_result:
        values = _in_full(values, pattern, shape, name)
        return SparseTensor._from_parts(pattern, values, 0 if annihilators else fill)

    def finish(values: Array, absent: Any) -> Any:
        values = _in_full(values, pattern, shape, name)
        if dense_result:
            return _overlaid(pattern, values, absent, shape, name)
        return SparseTensor._from_parts(
            pattern, values, 0 if annihilators and absent != 0 else absent
        )

    fills = [*options, *(x.fill_value if k in sparse else x for k, x in enumerate(operands))]
    first = values[0] if type(values) is tuple else values
    absent = at_absent(function, fills, pattern, first, bool(annihilators), dense_result)
    return tuple(map(finish, values, absent)) if type(values) is tuple else finish(values, absent)


def _overlaid(pattern: Pattern, values: Array, absent: Array, shape: Shape, name: str) -> Array:
    """The dense array that is `values` on `pattern` and `absent` elsewhere. It overwrites that."""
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
        values = _in_full(values, pattern, shape, "map")
    dtype = arrays.dtype_of(values)
    fill = as_fill(a.fill_value if fill_value is None else fill_value, dtype, "map")
    return as_copy(SparseTensor._from_parts(pattern, values, fill), a)


def prepare(operands: Sequence[Any], name: str) -> tuple[list[Any], Shape]:
    """The checked operands, and the shape that they broadcast to.

    Python's numbers stay as they are, so that they widen no dtype.
    """
    prepared = [x if type(x) in PYTHON_NUMBERS else as_operand(x, name) for x in operands]
    prepared = together(prepared, name)
    return prepared, broadcast_shapes([tuple(getattr(x, "shape", ())) for x in prepared], name)


def _at(x: Any, pattern: Pattern, ndim: int) -> Any:
    """`x` at the entries of `pattern`. A single number stays one."""
    single = arrays.is_number(x) or not (isinstance(x, SparseTensor) or x.ndim)
    return x if single else sample(x, pattern, ndim)


def _align(tensors: list[SparseTensor], shape: Shape, union: bool) -> tuple[Pattern, list[Array]]:
    """The union or intersection of `tensors`, broadcast to `shape`, and each one's values on it."""
    if len(tensors) == 1 and tensors[0].shape == shape:
        pattern, values = tensors[0]._parts()
        return pattern, [values]
    sparse_ndim = len(shape) - min(len(a.dense_shape) for a in tensors)
    parts = [resplit(a, sparse_ndim - (len(shape) - a.ndim))._parts() for a in tensors]
    # Each entry of the result needs room for every operand's value, and for its own.
    payload = (len(tensors) + 1) * _itemsize(tensors) * math.prod(shape[sparse_ndim:])
    if union or len(tensors) == 1:
        spread = [broadcast_pattern(p, shape[:sparse_ndim], payload=payload) for p, _ in parts]
    else:
        spread = [(p, None) for p, _ in parts]
    pattern, places = spread[0][0], [spread[0][1]]
    for other, origin in spread[1:]:
        if union:
            pattern, left, right = merge(pattern, other, union=True)
        else:
            pattern, left, right = join(pattern, other, shape[:sparse_ndim], payload)
        places = [*(_follow(place, left) for place in places), _follow(origin, right)]
    return pattern, [
        primitives.take(values, place, a.fill_value if union else None)
        for a, (_, values), place in zip(tensors, parts, places, strict=True)
    ]


def _follow(places: Array | None, step: Array | None) -> Array | None:
    """`places[step]`, where None stands for the identity and -1 for an absent entry."""
    return step if places is None else primitives.take(places, step, -1)


def _in_full(values: Array, pattern: Pattern, shape: Shape, name: str) -> Array:
    """`values` broadcast to the dense axes of `shape`, after a check of their dtype."""
    dtypes.supported(arrays.dtype_of(values), name)
    target = (pattern.nnz, *shape[pattern.ndim :])
    if tuple(values.shape) == target:
        return values
    return arrays.copy(arrays.namespace(values).broadcast_to(values, target))
