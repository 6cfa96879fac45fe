"""Reductions by one associative operation. They differ in how the absent elements enter."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.reduce.fibers import Fibers
from sparsa.primitives.fusions.reductions import Reading

UINT64 = np.dtype(np.uint64)


def total(fibers: Fibers, dtype: np.dtype, kind: str = "sum") -> Array:
    """The sum of each fiber, or of its squares. `dtype` is at least as wide as the values."""
    if not (fibers.fill and fibers.has_absent):
        return fibers.combine(kind, 0, 0, dtype)
    if dtype.kind == "b":
        return fibers.combine(kind, True, False)
    result = fibers.combine(kind, 0, 0, dtypes.accumulator(dtype))
    with np.errstate(all="ignore"):
        if dtype.kind in "iu":
            fill, sizes = fibers.fill.item(), arrays.astype(fibers.sizes(), dtype)
            whole, each = (np.uint64(n % 2**64).astype(dtype) for n in (fill * fibers.length, fill))
            return result + fibers.asarray_like(whole.item() - sizes * each.item())
        fill = fibers.fill.item()
        fill = fill * fill if kind == "squares" else fill
        return arrays.astype(result + times(fibers.asarray_like(fibers.absent()), fill), dtype)


def times(count: Array, term: Any) -> Array:
    """`count * term`, which is 0 for a count of 0 even if `term` is infinite."""
    return arrays.namespace(count).where(count > 0, count * term, 0)


def _product(fibers: Fibers, dtype: np.dtype) -> Array:
    fill = fibers.fill
    if fill == 0 or fill == 1 or not fibers.has_absent:
        return fibers.combine("prod", fill, fill if fibers.stored else 1, dtype)
    with np.errstate(all="ignore"):
        if dtype.kind not in "iu":
            wide = np.promote_types(dtypes.accumulator(dtype), dtypes.FLOAT64)
            return arrays.astype(_inexact_product(fibers.astype(wide)), dtype)
        powers = (fill.item() % 2**64) ** arrays.astype(fibers.absent_exponent(), UINT64)
        return fibers.combine("prod", 1, 1, dtype) * fibers.asarray_like(
            arrays.astype(powers, dtype)
        )


def _inexact_product(fibers: Fibers) -> Array:
    """The product of the entries, times a power of the fill.

    Either factor may overflow or underflow although the result does not. Where that could happen,
    only the signs are multiplied, and the logarithms of the magnitudes are added.
    """
    xp, fill, absent = fibers.xp, fibers.fill.item(), fibers.absent()
    magnitudes = _magnitudes(xp, arrays.detached(fibers.values))
    fill_magnitude = float(_magnitudes(np, fibers.fill))
    logs, fill_logs = xp.log2(magnitudes), fibers.asarray_like(absent * math.log2(fill_magnitude))
    fill_logs = fill_logs if fill_magnitude != 1 else 0.0
    limit = np.finfo(fibers.dtype).maxexp - 4
    risky = (fibers.with_values(xp.abs(logs), 0).combine("sum", 0, 0) > limit) | (
        abs(fill_logs) > limit
    )

    def powers(base: Any) -> Array:
        if fibers.dtype.kind == "c":
            return fibers.asarray_like(base**absent)
        signs = 1 - fibers.absent_exponent() % 2 * 2 if base < 0 else 1
        return fibers.asarray_like(abs(base) ** absent * signs)

    factors = fibers.values / xp.where(fibers.broadcast(risky), magnitudes, 1)
    result = fibers.with_values(factors, 1).combine("prod", 1, 1)
    result = result * xp.where(risky, powers(fill / fill_magnitude), powers(fill))
    exponent = xp.where(risky, fibers.with_values(logs, 0).combine("sum", 0, 0) + fill_logs, 0)
    # A zero is not undone by an overflow, nor an infinity by an underflow.
    exponent = xp.where(_is_ordinary(xp, result), exponent, xp.clip(exponent, -limit, limit))
    return result * 2.0**exponent


def _is_ordinary(xp: Any, x: Array) -> Array:
    return xp.isfinite(x) & (x != 0)


def _magnitudes(xp: Any, x: Array) -> Array:
    """`abs(x)`, with 1 for 0, infinity and NaN."""
    magnitudes = xp.abs(x)
    return xp.where(_is_ordinary(xp, magnitudes), magnitudes, 1)


def _idempotent(kind: str, identity: int | None = None) -> Callable[[Fibers, np.dtype], Array]:
    """The reducer for an operation to which a repeated element makes no difference."""

    def reducer(fibers: Fibers, dtype: np.dtype) -> Array:
        empty = fibers.fill if identity is None else np.array(identity).astype(dtype)[()]
        return fibers.astype(dtype).combine(kind, dtype.type(fibers.fill), empty)

    return reducer


def _parity(fibers: Fibers, dtype: np.dtype) -> Array:
    """The exclusive or, which the fill enters if it is absent an odd number of times."""
    fibers = fibers.astype(dtype)
    result = fibers.combine("xor", 0, 0)
    if fibers.fill and fibers.has_absent:
        flipped = result ^ fibers.fill.item()
        return fibers.xp.where(
            fibers.asarray_like(fibers.absent_exponent() % 2 == 1), flipped, result
        )
    return result


def without_nan(fibers: Fibers, value: Any) -> Fibers:
    """With `value` in place of NaN. It must be the identity of the reduction that follows."""
    if fibers.dtype.kind in "biu":
        return fibers
    fill = fibers.fill if fibers.fill == fibers.fill else fibers.dtype.type(value)
    return fibers.read_as(Reading("value", value), fill)


def losing_value(kind: str, dtype: np.dtype) -> Any:
    """The infinity that never wins a reduction of this `kind`, "max" or "min"."""
    end = -np.inf if kind == "max" else np.inf
    return complex(end, end) if dtype.kind == "c" else end


def rules_out(result: Array, number: Any) -> bool:
    """Whether `result` is known not to hold `number`. A framework's array is not read."""
    return traits.is_mutable(result) and not np.count_nonzero(result == number)


def _skipping_nan(kind: str) -> Callable[[Fibers, np.dtype], Array]:
    """The reducer for the max or min of what is not NaN. It gives NaN if nothing else is there."""

    def reducer(fibers: Fibers, dtype: np.dtype) -> Array:
        end = losing_value(kind, dtype)
        result = _idempotent(kind)(without_nan(fibers, end), dtype)
        if dtype.kind in "biu" or rules_out(result, end):
            return result
        has_number = _idempotent("max")(fibers.not_nan(), dtypes.BOOL)
        return fibers.xp.where(has_number, result, arrays.full((), np.nan, dtype, result))

    return reducer


def log_sum_exp(fibers: Fibers, dtype: np.dtype) -> Array:
    """`log(sum(exp(x)))`, computed relative to each fiber's maximum so that nothing overflows."""
    fibers, xp = fibers.astype(dtypes.accumulator(dtype)), fibers.xp
    with np.errstate(all="ignore"):
        real = (
            fibers.with_values(xp.real(fibers.values), fibers.fill.real)
            if dtype.kind == "c"
            else fibers
        )
        top = real.with_values(arrays.detached(real.values), real.fill).combine("max", real.fill, 0)
        shift = arrays.evaluate(_finite_or_zero, top)
        mass = fibers.read_as(Reading("weight", centres=shift), fibers.fill).combine("sum", 0, 0)
        absent = fibers.asarray_like(fibers.absent()) if fibers.has_absent else None
        top = shift if dtype.kind == "c" else top
        return arrays.evaluate(_logarithm, mass, absent, fibers.fill.item(), shift, top, dtype)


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


class Monoid(NamedTuple):
    """How to reduce by one ufunc."""

    reducer: Callable[[Fibers, np.dtype], Array]
    widens: bool = False  # whether `reducer` can widen the values as it reads them


MONOIDS: dict[np.ufunc, Monoid] = {
    np.add: Monoid(total, widens=True),
    np.multiply: Monoid(_product, widens=True),
    np.maximum: Monoid(_idempotent("max")),
    np.minimum: Monoid(_idempotent("min")),
    np.fmax: Monoid(_skipping_nan("max")),
    np.fmin: Monoid(_skipping_nan("min")),
    np.logical_or: Monoid(_idempotent("max", 0)),
    np.logical_and: Monoid(_idempotent("min", 1)),
    np.logical_xor: Monoid(_parity),
    np.bitwise_or: Monoid(_idempotent("or", 0)),
    np.bitwise_and: Monoid(_idempotent("and", -1)),
    np.bitwise_xor: Monoid(_parity),
    np.logaddexp: Monoid(log_sum_exp),
}


def cast_unless_widened(fibers: Fibers, dtype: np.dtype) -> Fibers:
    """`fibers`, cast to `dtype` unless a sum or product can widen them as it reads them."""
    source = fibers.dtype
    same_kind = (source.kind == "c") == (dtype.kind == "c")
    if source == dtype or (same_kind and dtype.itemsize >= 4 and np.can_cast(source, dtype)):
        return fibers
    return fibers.astype(dtype)
