"""Reductions that repeat one operation. They differ in how absent elements enter."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.reduce.lines import Lines
from sparsa.primitives.fusions.reductions import Reading

BOOL, UINT64 = np.dtype(bool), np.dtype(np.uint64)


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
            return result + lines.asarray_like(whole.item() - sizes * each.item())
        fill = lines.fill.item()
        fill = fill * fill if kind == "squares" else fill
        return arrays.astype(result + times(lines.asarray_like(lines.absent()), fill), dtype)


def times(count: Array, term: Any) -> Array:
    """`count * term`, which is 0 for a count of 0 even if `term` is infinite."""
    return arrays.namespace(count).where(count > 0, count * term, 0)


def _product(lines: Lines, dtype: np.dtype) -> Array:
    fill = lines.fill
    if fill == 0 or fill == 1 or not lines.has_absent:
        return lines.fold("prod", fill, fill if lines.stored else 1, dtype)
    with np.errstate(all="ignore"):
        if dtype.kind not in "iu":
            wide = np.promote_types(dtypes.accumulator(dtype), dtypes.FLOAT64)
            return arrays.astype(_inexact_product(lines.astype(wide)), dtype)
        powers = (fill.item() % 2**64) ** arrays.astype(lines.absent_exponent(), UINT64)
        return lines.fold("prod", 1, 1, dtype) * lines.asarray_like(arrays.astype(powers, dtype))


def _inexact_product(lines: Lines) -> Array:
    """The product of the entries, times a power of the fill.

    Either may leave the range of the dtype although the result does not. In a line where one could,
    only the signs are multiplied, and the logarithms of the sizes are added.
    """
    xp, fill, absent = lines.xp, lines.fill.item(), lines.absent()
    sizes, fill_size = _sizes(xp, arrays.detached(lines.values)), float(_sizes(np, lines.fill))
    logs, fill_logs = xp.log2(sizes), lines.asarray_like(absent * math.log2(fill_size))
    fill_logs = fill_logs if fill_size != 1 else 0.0
    limit = np.finfo(lines.dtype).maxexp - 4
    risky = (lines.holding(xp.abs(logs), 0).fold("sum", 0, 0) > limit) | (abs(fill_logs) > limit)

    def powers(base: Any) -> Array:
        if lines.dtype.kind == "c":
            return lines.asarray_like(base**absent)
        signs = 1 - lines.absent_exponent() % 2 * 2 if base < 0 else 1
        return lines.asarray_like(abs(base) ** absent * signs)

    factors = lines.values / xp.where(lines.spread(risky), sizes, 1)
    result = lines.holding(factors, 1).fold("prod", 1, 1)
    result = result * xp.where(risky, powers(fill / fill_size), powers(fill))
    exponent = xp.where(risky, lines.holding(logs, 0).fold("sum", 0, 0) + fill_logs, 0)
    # A zero is not undone by an overflow, nor an infinity by an underflow.
    exponent = xp.where(_is_ordinary(xp, result), exponent, xp.clip(exponent, -limit, limit))
    return result * 2.0**exponent


def _is_ordinary(xp: Any, x: Array) -> Array:
    return xp.isfinite(x) & (x != 0)


def _sizes(xp: Any, x: Array) -> Array:
    """`abs(x)`, with 1 for 0, infinity and NaN."""
    sizes = xp.abs(x)
    return xp.where(_is_ordinary(xp, sizes), sizes, 1)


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
        return lines.xp.where(lines.asarray_like(lines.absent_exponent() % 2 == 1), flipped, result)
    return result


def without_nan(lines: Lines, value: Any) -> Lines:
    """With `value` in place of NaN. A fold of these lines must have that for its identity."""
    if lines.dtype.kind in "biu":
        return lines
    fill = lines.fill if lines.fill == lines.fill else lines.dtype.type(value)
    return lines.read(Reading("value", value), fill)


def farthest(kind: str, dtype: np.dtype) -> Any:
    """The inexact number that never wins a `kind` of "max" or "min"."""
    end = -np.inf if kind == "max" else np.inf
    return complex(end, end) if dtype.kind == "c" else end


def rules_out(result: Array, number: Any) -> bool:
    """Whether `result` is known to hold `number` nowhere. A framework's may be traced."""
    return type(result) is np.ndarray and not np.count_nonzero(result == number)


def _skipping(kind: str) -> Callable[[Lines, np.dtype], Array]:
    """The max or min of what is not NaN; NaN if there is no such element."""

    def fold(lines: Lines, dtype: np.dtype) -> Array:
        end = farthest(kind, dtype)
        result = _once(kind)(without_nan(lines, end), dtype)
        if dtype.kind in "biu" or rules_out(result, end):
            return result
        found = _once("max")(lines.numbers(), BOOL)
        return lines.xp.where(found, result, arrays.full((), np.nan, dtype, result))

    return fold


def log_sum_exp(lines: Lines, dtype: np.dtype) -> Array:
    """Shifted by each line's maximum, so that nothing overflows."""
    lines, xp = lines.astype(dtypes.accumulator(dtype)), lines.xp
    with np.errstate(all="ignore"):
        real = lines.holding(xp.real(lines.values), lines.fill.real) if dtype.kind == "c" else lines
        top = real.holding(arrays.detached(real.values), real.fill).fold("max", real.fill, 0)
        shift = arrays.evaluate(_finite_or_zero, top)
        mass = lines.read(Reading("weight", centres=shift), lines.fill).fold("sum", 0, 0)
        absent = lines.asarray_like(lines.absent()) if lines.has_absent else None
        top = shift if dtype.kind == "c" else top
        return arrays.evaluate(_logarithm, mass, absent, lines.fill.item(), shift, top, dtype)


def _finite_or_zero(x: Array) -> Array:
    xp = arrays.namespace(x)
    return xp.where(xp.isfinite(x), x, 0)


def _logarithm(
    mass: Array, absent: Any, fill: Any, shift: Array, top: Array, dtype: np.dtype
) -> Array:
    xp = arrays.namespace(mass)
    if absent is not None:
        mass = mass + times(absent, xp.exp(fill - shift))
    return arrays.astype(xp.log(mass) + top, dtype)


class Fold(NamedTuple):
    """One row of the table."""

    along: Callable[[Lines, np.dtype], Array]
    widens: bool = False  # whether `along` reads narrower values without a cast of them all


FOLDS: dict[np.ufunc, Fold] = {
    np.add: Fold(total, widens=True),
    np.multiply: Fold(_product, widens=True),
    np.maximum: Fold(_once("max")),
    np.minimum: Fold(_once("min")),
    np.fmax: Fold(_skipping("max")),
    np.fmin: Fold(_skipping("min")),
    np.logical_or: Fold(_once("max", 0)),
    np.logical_and: Fold(_once("min", 1)),
    np.logical_xor: Fold(_parity),
    np.bitwise_or: Fold(_once("or", 0)),
    np.bitwise_and: Fold(_once("and", -1)),
    np.bitwise_xor: Fold(_parity),
    np.logaddexp: Fold(log_sum_exp),
}


def readable_as(lines: Lines, dtype: np.dtype) -> Lines:
    """`lines`, cast to `dtype` unless a sum or product can widen them as it reads them."""
    own = lines.dtype
    if own == dtype or (
        np.can_cast(own, dtype) and (own.kind == "c") == (dtype.kind == "c") and dtype.itemsize >= 4
    ):
        return lines
    return lines.astype(dtype)
