"""From `digits * 10**power` to the nearest float64, by Eisel and Lemire's method.

The digits are multiplied by the leading 128 bits of the power of ten. That brackets the true value
so tightly that both ends nearly always round alike; where they do not, no answer is given.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import I1, I64, Buffer, Emitted
from sparsa.backends.cpu.runtime.kernel import inline

UNDECIDED = -1
LOWEST, HIGHEST = -327, 308  # beyond these powers, no 63-bit digits give a normal float
I128 = ir.IntType(128)


def power_of_ten(power: int) -> tuple[int, int, int]:
    """The leading 128 bits of `10**power`, rounded down, as two words; and its binary exponent."""
    spare = 1280  # bits, so that the quotient has more than 128 of them
    scaled = (10 ** max(power, 0) << spare) // 10 ** max(-power, 0)
    leading = scaled >> (scaled.bit_length() - 128)
    return leading >> 64, leading % 2**64, (scaled.bit_length() - 1 - spare) % 2**64


POWERS = np.array([*map(power_of_ten, range(LOWEST, HIGHEST + 1))], np.uint64).view(np.int64)


@intrinsic
def _leading_zeros(_: Any, word: Any) -> Emitted:
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctlz(args[0], I1(1))


@intrinsic
def wide_product(_: Any, word: Any, high: Any, low: Any) -> Emitted:
    """The leading 127 bits of an unsigned 64 by 128-bit product, as two words."""
    result = types.UniTuple(types.int64, 2)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        word, high, low = (builder.zext(arg, I128) for arg in args)
        total = builder.add(builder.mul(word, high), builder.lshr(builder.mul(word, low), I128(64)))
        words = [builder.trunc(builder.lshr(total, I128(shift)), I64) for shift in (65, 1)]
        return context.make_tuple(builder, result, words)

    return result(types.int64, types.int64, types.int64), emit


@inline
def nearest_float(digits: int, power: int, cut: int, powers: Buffer) -> int:
    """The bits of the float nearest to `digits * 10**power`, or UNDECIDED.

    `digits` is positive. `cut` is 1 if further digits were dropped from it, else 0. Ties, and
    results that are subnormal or infinite, are undecided.
    """
    if (power < LOWEST) | (power > HIGHEST):
        return UNDECIDED
    at, shift = 3 * (power - LOWEST), _leading_zeros(digits)
    high, low = wide_product(digits << shift, powers[at], powers[at + 1])
    dropped = 9 + (high >> 62)  # the bits of `high` below the 53 that are kept
    half = 1 << (dropped - 1)
    # The true product is less than 2 above (high, low), or, if cut, 1 << shift above `high`.
    least = (high - (low == 0) + half) >> dropped
    most = (high + (low == -1) + (cut << shift) + half) >> dropped
    exponent = powers[at + 2] - shift + dropped + 1076
    if (least != most) | (exponent < 0) | (exponent > 2045):
        return UNDECIDED
    return (exponent << 52) + least  # the leading bit, and a carry out of it, add to the exponent
