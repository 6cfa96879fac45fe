"""Reductions that repeat one operation. They differ in how absent elements enter."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa import arrays, dtypes
from sparsa.arrays import Array
from sparsa.ops.reduce.lines import Lines
from sparsa.tensor import SparseTensor

BOOL, UINT64 = np.dtype(bool), np.dtype(np.uint64)
FEW_ELEMENTS = 1 << 16  # up to here, setting up lines takes longer than summing them


def total(lines: Lines, dtype: np.dtype, kind: str = "sum") -> Array:
    """The sum of each line, or of its squares, in `dtype`, which is no narrower than the values."""
    if not (lines.fill and lines.has_absent):
        return lines.fold(kind, 0, 0, dtype)
    if dtype.kind == "b":
        return lines.fold(kind, True, False)
    result = lines.fold(kind, 0, 0, dtypes.accumulator(dtype))
    with np.errstate(all="ignore"):
        if dtype.kind in "iu":
            fill, sizes = lines.fill.item(), arrays.astype(lines.sizes(), dtype)
            whole, each = (np.uint64(n % 2**64).astype(dtype) for n in (fill * lines.length, fill))
            return result + lines.beside(whole.item() - sizes * each.item())
        fill = lines.fill.item()
        fill = fill * fill if kind == "squares" else fill
        return arrays.astype(result + repeated(lines, fill), dtype)


def repeated(lines: Lines, term: Any) -> Array:
    """The sum of `term` over each line's absent elements: 0 without any, even of infinity."""
    absent = lines.beside(lines.absent())
    return lines.xp.where(absent > 0, absent * term, 0)


def _product(lines: Lines, dtype: np.dtype) -> Array:
    fill, xp = lines.fill, lines.xp
    if fill == 0 or fill == 1 or not lines.has_absent:
        return lines.fold("prod", fill, fill if lines.stored else 1, dtype)
    result = lines.fold("prod", 1, 1, dtypes.accumulator(dtype))
    with np.errstate(all="ignore"):
        if dtype.kind in "iu":
            powers = (fill.item() % 2**64) ** arrays.astype(lines.absent_exponent(), UINT64)
            return result * lines.beside(arrays.astype(powers, dtype))
        if dtype.kind == "c":
            powers = lines.beside(fill.item() ** lines.absent())
        else:
            powers = abs(fill.item()) ** lines.absent()
            if fill < 0:
                powers = powers * (1 - lines.absent_exponent() % 2 * 2)
            powers = lines.beside(powers)
            if np.isfinite(fill):  # a stored zero is not undone by an overflow
                powers = xp.where((result == 0) & xp.isinf(powers), xp.sign(powers), powers)
        return arrays.astype(result * powers, dtype)


def _once(kind: str, identity: int | None = None) -> Callable[[Lines, np.dtype], Array]:
    """For an operation to which repeating an element makes no difference."""

    def fold(lines: Lines, dtype: np.dtype) -> Array:
        empty = lines.fill if identity is None else np.array(identity).astype(dtype)[()]
        return lines.astype(dtype).fold(kind, dtype.type(lines.fill), empty)

    return fold


def _parity(lines: Lines, dtype: np.dtype) -> Array:
    lines = lines.astype(dtype)
    result = lines.fold("xor", 0, 0)
    if lines.fill and lines.has_absent:
        flipped = result ^ lines.fill.item()
        return lines.xp.where(lines.beside(lines.absent_exponent() % 2 == 1), flipped, result)
    return result


def without_nan(lines: Lines, value: Any) -> Lines:
    """With `value` in place of NaN."""
    if lines.dtype.kind in "biu":
        return lines
    dtype = lines.dtype
    return lines.map(lambda xp, x: xp.where(x != x, arrays.full((), value, dtype, x), x))


def farthest(kind: str, dtype: np.dtype) -> Any:
    """The inexact number that never wins a `kind` of "max" or "min"."""
    end = -np.inf if kind == "max" else np.inf
    return complex(end, end) if dtype.kind == "c" else end


def _skipping(kind: str) -> Callable[[Lines, np.dtype], Array]:
    """The max or min of what is not NaN; NaN if there is no such element."""

    def fold(lines: Lines, dtype: np.dtype) -> Array:
        result = _once(kind)(without_nan(lines, farthest(kind, dtype)), dtype)
        if dtype.kind in "biu":
            return result
        found = _once("max")(lines.map(lambda _, x: x == x), BOOL)
        return lines.xp.where(found, result, arrays.full((), np.nan, dtype, result))

    return fold


def log_sum_exp(lines: Lines, dtype: np.dtype) -> Array:
    """Shifted by each line's maximum, so that nothing overflows."""
    lines, xp = lines.astype(dtypes.accumulator(dtype)), lines.xp
    with np.errstate(all="ignore"):
        real = lines.map(lambda xp, x: xp.real(x)) if dtype.kind == "c" else lines
        top = real.holding(arrays.detached(real.values), real.fill).fold("max", real.fill, 0)
        top = xp.where(xp.isfinite(top), top, 0)
        weights = lines.holding(xp.exp(lines.values - lines.spread(top)), 0)
        mass = weights.fold("sum", 0, 0)
        if lines.has_absent:
            mass = mass + repeated(lines, xp.exp(lines.fill.item() - top))
        return arrays.astype(xp.log(mass) + top, dtype)


class Fold(NamedTuple):
    """One row of the table."""

    ufunc: np.ufunc
    along: Callable[[Lines, np.dtype], Array]
    widens: bool = False  # whether `along` reads narrower values without a cast of them all


FOLDS = {
    fold.ufunc: fold
    for fold in (
        Fold(np.add, total, widens=True),
        Fold(np.multiply, _product, widens=True),
        Fold(np.maximum, _once("max")),
        Fold(np.minimum, _once("min")),
        Fold(np.fmax, _skipping("max")),
        Fold(np.fmin, _skipping("min")),
        Fold(np.logical_or, _once("max", 0)),
        Fold(np.logical_and, _once("min", 1)),
        Fold(np.logical_xor, _parity),
        Fold(np.bitwise_or, _once("or", 0)),
        Fold(np.bitwise_and, _once("and", -1)),
        Fold(np.bitwise_xor, _parity),
        Fold(np.logaddexp, log_sum_exp),
    )
}


def at_once(ufunc: np.ufunc, a: SparseTensor) -> Any:
    """The max, min or small sum of all of `a`, by its values' own library; else None."""
    pattern, values, fill, shape, _, conjugated = a.storage
    count = math.prod(values.shape)
    if conjugated or not pattern.ndim or not count:
        return None
    if ufunc is np.add:
        # NumPy adds in pairs only along memory, and bfloat16 in its own precision.
        accurate = arrays.is_row_major(values) and fill.dtype not in dtypes.HALF
        return values.sum() if accurate and not fill and count <= FEW_ELEMENTS else None
    if (ufunc is not np.maximum and ufunc is not np.minimum) or fill.dtype in dtypes.HALF:
        return None
    result = values.max() if ufunc is np.maximum else values.min()
    return arrays.apply(ufunc, result, fill) if count < math.prod(shape) else result


def readable_as(lines: Lines, dtype: np.dtype) -> Lines:
    """`lines`, cast to `dtype` unless a sum or product can widen them as it reads them."""
    own = lines.dtype
    if own == dtype or (
        np.can_cast(own, dtype) and (own.kind == "c") == (dtype.kind == "c") and dtype.itemsize >= 4
    ):
        return lines
    return lines.astype(dtype)
