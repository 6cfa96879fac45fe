"""From a float64 to the shortest decimal that reads back as it, by Giulietti's Schubfach method.

The float and the two ends of its rounding interval are scaled by a power of ten that leaves the
interval from 1 to 10 wide. It then holds at most one multiple of ten, which is the answer if there
is one; otherwise the answer is the nearest whole number inside.
"""

import numpy as np

from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.text.rounding import power_of_ten, wide_product

LOWEST, HIGHEST = -292, 324  # the powers that scale the largest float and the smallest
HIDDEN_BIT, BIAS = 1 << 52, 1075
LOG_2, LOG_4_3 = 1262611, 524031  # log10(2) and log10(4/3), in units of 2**-22


def _scale(power: int) -> tuple[int, int, int]:
    high, low, exponent = power_of_ten(power)
    exact = power >= 0 and 5**power < 2**128
    return high, low + (not exact), exponent


SCALES = np.array([*map(_scale, range(LOWEST, HIGHEST + 1))], np.uint64).view(np.int64)


@inline
def _scaled(word: int, high: int, low: int) -> int:
    """The whole part of the product, rounded to odd, so that comparisons with it stay exact."""
    whole, fraction = wide_product(word, high, low)
    return whole | (fraction >> 1 != 0)


@inline
def shortest_decimal(bits: int, scales: Buffer) -> tuple[int, int]:
    """The shortest `digits * 10**power` that reads back as the positive, finite float with `bits`.

    The digits may end in zeros. There are 16 or 17 of them unless the float is subnormal.
    """
    biased, fraction = bits >> 52, bits & (HIDDEN_BIT - 1)
    significand, exponent = fraction + HIDDEN_BIT * (biased > 0), max(biased, 1) - BIAS
    lopsided = (fraction == 0) & (biased > 1)  # the float below is nearer than the one above
    power = (exponent * LOG_2 - lopsided * LOG_4_3) >> 22
    at = 3 * (-power - LOWEST)
    high, low, shift = scales[at], scales[at + 1], exponent + scales[at + 2] + 2

    # These count in quarters. The interval includes its ends only if the significand is even.
    odd, quarters = significand & 1, 4 * significand
    least = _scaled((quarters - 2 + lopsided) << shift, high, low) + odd
    middle = _scaled(quarters << shift, high, low)
    most = _scaled((quarters + 2) << shift, high, low) - odd

    below = middle >> 2
    nearer_above = (middle & 3) + (below & 1) > 2
    nearest = below + ((4 * below < least) | (nearer_above & (4 * below + 4 <= most)))
    ten = np.int64(np.uint64(most) // np.uint64(40)) * 10
    return nearest + (ten - nearest) * (4 * ten >= least), power
