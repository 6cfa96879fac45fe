"""Named elementwise functions. Each takes sparse tensors, dense arrays and numbers alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa.core.axes import as_integer
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.convert import asarray, to_dense
from sparsa.ops.elementwise.choosing import choose, select
from sparsa.ops.elementwise.general import call, elementwise
from sparsa.ops.indexing.nonzero import nonzero
from sparsa.ops.operands import as_operand, values_of
from sparsa.ops.outputs import deliver_broadcast
from sparsa.ops.views import as_view

__all__ = [
    "allclose",
    "array_equal",
    "clip",
    "conj",
    "hard_sigmoid",
    "imag",
    "isclose",
    "nan_to_num",
    "real",
    "relu",
    "round",
    "sigmoid",
    "where",
]


def where(
    condition: SparseTensor | Array, x: SparseTensor | Array = None, y: SparseTensor | Array = None
) -> SparseTensor | Array | tuple[Array, ...]:
    """`x` where `condition` holds, and `y` elsewhere.

    Parameters
    ----------
    condition : SparseTensor or array
        Nonzero elements choose `x`.
    x, y : SparseTensor, array or number, optional
        What to choose from. All three operands are broadcast together.

    Returns
    -------
    SparseTensor, array or tuple of arrays
        Without `x` and `y`, it is `nonzero(condition)`. Otherwise it is sparse if some operand is a
        tensor and neither `x` nor `y` is a dense array.

        If `condition` is dense and the fills of `x` and `y` differ, the result takes the fill of
        one and stores the positions at which the other is chosen. That one is the tensor among
        them. Of two tensors, it is `y` if its fill is 0, and otherwise `x`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.where([True, False], sparsa.eye(2), 0).to_dense()
    array([[1., 0.],
           [0., 0.]])
    """
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither")
    return choose(condition, x, y, "where")


def clip(
    a: SparseTensor | Array,
    a_min: Any = None,
    a_max: Any = None,
    out: SparseTensor | Array | None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> SparseTensor | Array:
    """Limit the elements, and the fill, to an interval.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    a_min, a_max : SparseTensor, array or number, optional
        The lower and the upper bound, which broadcast with `a`. None sets no bound.
    out : SparseTensor or array, optional
        Where to write the result, which broadcasts to it.
    min, max : SparseTensor, array or number, optional
        The array API's names for `a_min` and `a_max`.

    Returns
    -------
    SparseTensor or array
        A tensor stays sparse unless a bound is a dense array.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.clip(sparsa.eye(2), 0.25, 0.5).to_dense()
    array([[0.5 , 0.25],
           [0.25, 0.5 ]])
    """
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: give each bound once, as a_min and a_max or as min and max")
    low, high = a_min if min is None else min, a_max if max is None else max
    operands = [as_operand(a, "clip"), *(bound for bound in (low, high) if bound is not None)]
    result = elementwise(_limited, operands, "clip", options=(low is None, high is None))
    return deliver_broadcast(result, out, "clip")


def round(
    a: SparseTensor | Array, decimals: int = 0, out: SparseTensor | Array | None = None
) -> SparseTensor | Array:
    """Round the elements, with halves going to the even neighbour.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    decimals : int, default 0
        The number of decimal places. A negative number rounds to tens, hundreds and so on.
    out : SparseTensor or array, optional
        Where to write the result, which broadcasts to it.

    Returns
    -------
    SparseTensor or array
        The rounded elements. A tensor gives a tensor on the same pattern.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.round(sparsa.from_dense([1.5, 0, 2.5])).to_dense()
    array([2., 0., 2.])
    """
    decimals = as_integer(decimals, "decimals", "round")
    return deliver_broadcast(_unary(_rounded, a, "round", decimals), out, "round")


def real(val: SparseTensor | Array) -> SparseTensor | Array:
    """The real part.

    Parameters
    ----------
    val : SparseTensor or array
        The operand, of any shape.

    Returns
    -------
    SparseTensor or array
        A tensor gives a view on the same pattern.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.real(sparsa.from_dense([1 + 2j, 0])).to_dense()
    array([1., 0.])
    """
    return _part(_real, val, "real")


def imag(val: SparseTensor | Array) -> SparseTensor | Array:
    """The imaginary part.

    Parameters
    ----------
    val : SparseTensor or array
        The operand, of any shape.

    Returns
    -------
    SparseTensor or array
        A tensor gives a view on the same pattern.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.imag(sparsa.from_dense([1 + 2j, 0])).to_dense()
    array([2., 0.])
    """
    return _part(_imag, val, "imag")


def angle(z: Any, deg: bool = False) -> SparseTensor | Array:
    """`np.angle`: the argument of complex numbers, in radians or in degrees."""
    radians = _unary(arrays.apply, z, "angle", np.angle)
    return call(np.multiply, radians, 180 / math.pi) if deg else radians


def nan_to_num(
    x: SparseTensor | Array,
    copy: bool = True,
    nan: Any = 0.0,
    posinf: Any = None,
    neginf: Any = None,
) -> SparseTensor | Array:
    """Replace NaN and the infinities, also in the fill, with finite numbers.

    Parameters
    ----------
    x : SparseTensor or array
        The operand, of any shape.
    copy : bool, default True
        If False, `x` itself is changed.
    nan : number, default 0.0
        What replaces NaN.
    posinf, neginf : number, optional
        What replaces each infinity. By default, the greatest and the least finite number.

    Returns
    -------
    SparseTensor or array
        The finite elements. A tensor gives a tensor on the same pattern.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([np.nan, 0, np.inf])
    >>> sparsa.nan_to_num(a, nan=-1, posinf=9).to_dense()
    array([-1.,  0.,  9.])
    """
    x = as_operand(x, "nan_to_num")
    result = _unary(_finite, x, "nan_to_num", nan, posinf, neginf)
    return deliver_broadcast(result, None if copy else x, "nan_to_num")


def relu(a: SparseTensor | Array) -> SparseTensor | Array:
    """The rectifier `maximum(a, 0)`. Its slope at 0 is 0.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.

    Returns
    -------
    SparseTensor or array
        A tensor gives a tensor on the same pattern, which stores zeros for negative entries.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.relu(sparsa.from_dense([-1.0, 0, 2])).values
    array([0., 2.])
    """
    a = as_operand(a, "relu")
    if traits.in_framework(values_of(a)):  # there `maximum` has slope 1/2 at 0, and `relu` has 0
        return _unary(_rectified, a, "relu")
    return call(np.maximum, a, arrays.dtype_of(a).type(0))


def sigmoid(a: SparseTensor | Array) -> SparseTensor | Array:
    """The logistic function `1 / (1 + exp(-a))`, computed without overflow.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.

    Returns
    -------
    SparseTensor or array
        A tensor gives a tensor on the same pattern, and a fill of 0 becomes 0.5. To change only the
        stored entries, call `a.map(sparsa.sigmoid)`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.sigmoid(sparsa.from_dense([-1000.0, 0, 1000])).to_dense()
    array([0. , 0.5, 1. ])
    """
    return _unary(_logistic, a, "sigmoid")


def hard_sigmoid(
    a: SparseTensor | Array, alpha: float = 0.2, beta: float = 0.5
) -> SparseTensor | Array:
    """`clip(alpha * a + beta, 0, 1)`, with the defaults of ONNX.

    Parameters
    ----------
    a : SparseTensor or array
        The operand, of any shape.
    alpha : float, default 0.2
        The slope.
    beta : float, default 0.5
        The value at 0.

    Returns
    -------
    SparseTensor or array
        A tensor gives a tensor on the same pattern, whose fill has gone through the function too.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.hard_sigmoid(sparsa.from_dense([-5.0, 0, 1])).to_dense()
    array([0. , 0.5, 0.7])
    """
    return elementwise(_ramp, (as_operand(a, "hard_sigmoid"), alpha, beta), "hard_sigmoid")


def isclose(
    a: SparseTensor | Array,
    b: SparseTensor | Array,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
) -> SparseTensor | Array:
    """Where `abs(a - b) <= atol + rtol * abs(b)`.

    Parameters
    ----------
    a, b : SparseTensor, array or number
        The operands, which are broadcast together.
    rtol : float, default 1e-5
        The tolerance relative to `abs(b)`.
    atol : float, default 1e-8
        The absolute tolerance.
    equal_nan : bool, default False
        Whether NaN counts as equal to NaN.

    Returns
    -------
    SparseTensor or array
        Booleans. Two tensors give a tensor on the union of their patterns, whose fill compares
        their fills. With a dense array it is dense.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([1.0, 0, 2])
    >>> sparsa.isclose(a, sparsa.from_dense([1.000001, 0, 0])).to_dense()
    array([ True,  True, False])
    """
    return elementwise(_close, (a, b, rtol, atol), "isclose", options=(bool(equal_nan),))


def allclose(
    a: SparseTensor | Array,
    b: SparseTensor | Array,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` holds everywhere.

    Parameters
    ----------
    a, b : SparseTensor, array or number
        The operands, which are broadcast together.
    rtol : float, default 1e-5
        The tolerance relative to `abs(b)`.
    atol : float, default 1e-8
        The absolute tolerance.
    equal_nan : bool, default False
        Whether NaN counts as equal to NaN.

    Returns
    -------
    bool
        True if `isclose` is at every position, stored or absent.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> sparsa.allclose(sparsa.eye(2), np.eye(2) + 1e-9)
    True
    """
    return _everywhere(isclose(a, b, rtol, atol, equal_nan))


def array_equal(
    a1: SparseTensor | Array, a2: SparseTensor | Array, equal_nan: bool = False
) -> bool:
    """Whether two operands have the same shape and elements, however those are stored.

    Parameters
    ----------
    a1, a2 : SparseTensor or array
        The operands. They are not broadcast.
    equal_nan : bool, default False
        Whether NaN counts as equal to NaN.

    Returns
    -------
    bool
        True if the dense forms are equal.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> sparsa.array_equal(sparsa.eye(2), np.eye(2))
    True
    """
    a1, a2 = as_operand(a1, "array_equal"), as_operand(a2, "array_equal")
    if tuple(a1.shape) != tuple(a2.shape):
        return False
    return _everywhere(elementwise(_same, (a1, a2), "array_equal") if equal_nan else a1 == a2)


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> SparseTensor | Array:
    """`np.isin`: where `element` equals any of `test_elements`. `assume_unique` has no effect."""
    tests = as_operand(test_elements, "isin")
    if isinstance(tests, SparseTensor):
        stored = arrays.as_numpy(tests._parts()[1], "isin")
        tests = np.append(stored, tests.fill_value) if stored.size < tests.size else stored
    tests = arrays.as_numpy(tests, "isin")

    def among(x: Array) -> Array:
        members = np.isin(arrays.as_plain(x, "isin"), tests, invert=invert, kind=kind)
        return arrays.asarray_like(members, x)

    return _unary(among, element, "isin")


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> SparseTensor | Array:
    """`np.interp`: the piecewise linear function through `(xp, fp)`, at `x`. It has no gradient."""
    xp, fp = (arrays.as_constant(to_dense(z), "interp") for z in (xp, fp))

    def line(x: Array) -> Array:
        y = np.interp(arrays.as_constant(x, "interp"), xp, fp, left, right, period)
        return arrays.asarray_like(y, x)

    return _unary(line, x, "interp")


def conj(x: SparseTensor | Array) -> SparseTensor:
    """The complex conjugate.

    Parameters
    ----------
    x : SparseTensor or array
        The operand. A dense array is made sparse first.

    Returns
    -------
    SparseTensor
        A lazy view, which shares the values of a sparse `x`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.conj(sparsa.from_dense([1 + 2j, 0, 3 - 1j])).values
    array([1.-2.j, 3.+1.j])
    """
    return asarray(x).conj()


def _unary(function: Callable[..., Array], a: Any, name: str, *options: Any) -> Any:
    """`function(*options, a)`, element by element."""
    return elementwise(function, [as_operand(a, name)], name, options=options)


def _part(function: Callable[..., Array], a: Any, name: str) -> Any:
    """The real or imaginary part, which is a view as it is in NumPy."""
    result = _unary(function, a, name)
    return as_view(result, a) if isinstance(a, SparseTensor) else result


# The formulas, on arrays and numbers.


def _rounded(decimals: int, x: Array) -> Array:
    result = arrays.apply(np.round, x, decimals=decimals)
    return arrays.copy(x) if result is x else result


def _real(x: Array) -> Array:
    return arrays.namespace(x).real(x)


def _imag(x: Array) -> Array:
    xp = arrays.namespace(x)
    return xp.imag(x) if arrays.dtype_of(x).kind == "c" else xp.zeros_like(x)


def _finite(nan: Any, posinf: Any, neginf: Any, x: Array) -> Array:
    return arrays.apply(np.nan_to_num, x, nan=nan, posinf=posinf, neginf=neginf)


def _rectified(x: Array) -> Array:
    if (result := arrays.activation("relu", x)) is not None:
        return result
    return select(x <= 0, arrays.dtype_of(x).type(0), x)


def _logistic(x: Array) -> Array:
    dtype = np.exp.resolve_dtypes((arrays.dtype_of(x), None))[-1]
    x = arrays.astype(x, dtypes.accumulator(dtype))
    if (result := arrays.activation("sigmoid", x)) is not None:
        return arrays.astype(result, dtype)
    xp = arrays.namespace(x)
    negative = xp.real(x) < 0
    small = xp.exp(xp.where(negative, x, -x))
    return arrays.astype(xp.where(negative, small, 1) / (1 + small), dtype)


def _ramp(x: Array, alpha: Any, beta: Any) -> Array:
    return _clipped(alpha * x + beta, 0, 1)


def _limited(no_low: bool, no_high: bool, x: Array, *bounds: Any) -> Array:
    return _clipped(x, None if no_low else bounds[0], None if no_high else bounds[-1])


def _same(x: Any, y: Any) -> Any:
    both_nan = arrays.apply(np.logical_and, x != x, y != y)
    return arrays.apply(np.logical_or, arrays.apply(np.equal, x, y), both_nan)


def _close(equal_nan: bool, *operands: Any) -> Array:
    return arrays.apply(np.isclose, *operands, equal_nan=equal_nan)


def _clipped(x: Any, low: Any, high: Any) -> Array:
    if not any(map(traits.in_framework, (x, low, high))):
        return np.clip(x, low, high)
    if (result := arrays.activation("clamp", x, low, high)) is not None:
        return result
    # An element that equals a bound keeps its whole gradient, which a library's `clip` may halve.
    for bound, beyond in ((low, np.less), (high, np.greater)):
        if bound is not None:
            outside = arrays.apply(np.logical_or, arrays.apply(beyond, x, bound), bound != bound)
            x = select(outside, bound, x)
    return x


def _everywhere(truth: Any) -> bool:
    if isinstance(truth, SparseTensor):
        values = truth._storage.values
        if not truth.fill_value and math.prod(values.shape) < truth.size:
            return False
        truth = values
    return bool(arrays.namespace(truth).all(truth))
