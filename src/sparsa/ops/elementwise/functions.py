"""Named elementwise functions. Each takes sparse tensors, dense arrays and numbers alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa.core.axes import as_integer
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, frameworks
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


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where `condition` holds and `y` elsewhere; `nonzero(condition)` without them.

    The result is sparse if `x` and `y` are tensors or numbers, and some operand is a tensor. If
    `condition` is dense and their fills differ, it has the fill of the tensor among them, and
    stores the positions of the other. Of two tensors, that is `y` if its fill is 0, and else `x`.

    Examples
    --------
    >>> import sparsa
    >>> where([True, False], sparsa.eye(2), 0).values
    array([1., 0.])
    """
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither")
    return choose(condition, x, y, "where")


def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    """`a`, fill included, limited to the bounds. Each is a number, an array, a tensor or None.

    Examples
    --------
    >>> import sparsa
    >>> clip(sparsa.eye(2), 0.25, 0.5).to_dense()
    array([[0.5 , 0.25],
           [0.25, 0.5 ]])
    """
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: give each bound once, as a_min and a_max or as min and max")
    low, high = a_min if min is None else min, a_max if max is None else max
    operands = [as_operand(a, "clip"), *(bound for bound in (low, high) if bound is not None)]
    result = elementwise(_limited, operands, "clip", options=(low is None, high is None))
    return deliver_broadcast(result, out, "clip")


def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    """`a` rounded to `decimals` places, with halves going to the even neighbour."""
    decimals = as_integer(decimals, "decimals", "round")
    return deliver_broadcast(_each(_rounded, a, "round", decimals), out, "round")


def real(val: Any) -> Any:
    """The real part."""
    return _part(_real, val, "real")


def imag(val: Any) -> Any:
    """The imaginary part."""
    return _part(_imag, val, "imag")


def angle(z: Any, deg: bool = False) -> Any:
    """The argument of complex numbers, in radians or in degrees."""
    radians = _each(arrays.apply, z, "angle", np.angle)
    return call(np.multiply, radians, 180 / math.pi) if deg else radians


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """`x` with NaN and the infinities replaced, the latter by the extreme finite numbers.

    With `copy=False`, `x` itself is changed.
    """
    x = as_operand(x, "nan_to_num")
    result = _each(_finite, x, "nan_to_num", nan, posinf, neginf)
    return deliver_broadcast(result, None if copy else x, "nan_to_num")


def relu(a: Any) -> Any:
    """`maximum(a, 0)`."""
    a = as_operand(a, "relu")
    if frameworks.of(values_of(a)):  # their `maximum` has slope 1/2 at 0, and their `relu` 0
        return _each(_rectified, a, "relu")
    return call(np.maximum, a, arrays.dtype_of(a).type(0))


def sigmoid(a: Any) -> Any:
    """`1 / (1 + exp(-a))`, without overflow. A fill of 0 becomes 0.5.

    `a.map(sigmoid)` changes the stored entries alone.
    """
    return _each(_logistic, a, "sigmoid")


def hard_sigmoid(a: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    """`clip(alpha * a + beta, 0, 1)`, with the defaults of ONNX."""
    return elementwise(_ramp, (as_operand(a, "hard_sigmoid"), alpha, beta), "hard_sigmoid")


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Where `abs(a - b) <= atol + rtol * abs(b)`, as NumPy's `isclose`."""
    return elementwise(_close, (a, b, rtol, atol), "isclose", options=(bool(equal_nan),))


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return _everywhere(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether the shapes and all elements agree, however they are stored."""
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
) -> Any:
    """Where `element` equals any of `test_elements`. `assume_unique` has no effect."""
    tests = as_operand(test_elements, "isin")
    if isinstance(tests, SparseTensor):
        stored = arrays.as_numpy(tests.parts()[1], "isin")
        tests = np.append(stored, tests.fill_value) if stored.size < tests.size else stored
    tests = arrays.as_numpy(tests, "isin")

    def among(x: Array) -> Array:
        found = np.isin(arrays.as_plain(x, "isin"), tests, invert=invert, kind=kind)
        return arrays.asarray_like(found, x)

    return _each(among, element, "isin")


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """The line through the points `(xp, fp)`, at each element of `x`. It has no gradient."""
    xp, fp = (arrays.as_constant(to_dense(z), "interp") for z in (xp, fp))

    def line(x: Array) -> Array:
        found = np.interp(arrays.as_constant(x, "interp"), xp, fp, left, right, period)
        return arrays.asarray_like(found, x)

    return _each(line, x, "interp")


def conj(x: Any) -> SparseTensor:
    """The complex conjugate, as a lazy view."""
    return asarray(x).conj()


def _each(function: Callable[..., Array], a: Any, name: str, *options: Any) -> Any:
    return elementwise(function, [as_operand(a, name)], name, options=options)


def _part(function: Callable[..., Array], a: Any, name: str) -> Any:
    result = _each(function, a, name)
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
    if frameworks.common((x, low, high), "clip") is None:
        return np.clip(x, low, high)
    if (result := arrays.activation("clamp", x, low, high)) is not None:
        return result
    # An element that equals a bound keeps its whole gradient, which JAX's `clip` would halve.
    for bound, beyond in ((low, np.less), (high, np.greater)):
        if bound is not None:
            outside = arrays.apply(np.logical_or, arrays.apply(beyond, x, bound), bound != bound)
            x = select(outside, bound, x)
    return x


def _everywhere(truth: Any) -> bool:
    if isinstance(truth, SparseTensor):
        values = truth.storage.values
        if not truth.fill_value and math.prod(values.shape) < truth.size:
            return False
        truth = values
    return bool(arrays.namespace(truth).all(truth))
