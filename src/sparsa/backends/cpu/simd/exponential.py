"""The exponential of vectors."""

import functools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import Emitted, call, constant, like
from sparsa.backends.cpu.simd.vectors import Vector, lanewise, suffix


def emit_exp(builder: ir.IRBuilder, vector: Vector, x: ir.Value) -> ir.Value:
    """exp(x) = 2**n * exp(r), where n is x / ln 2 rounded and r is small enough for a series."""
    info = np.finfo(str(vector.element))
    integers = like(x.type, ir.IntType(info.bits))
    number, integer = functools.partial(constant, x.type), functools.partial(constant, integers)
    fma = functools.partial(call, builder, f"llvm.fmuladd.{suffix(x.type)}", x.type)
    vanishes = builder.fcmp_ordered("<", x, number((info.minexp - info.nmant - 1) * math.log(2)))
    x = builder.select(vanishes, number(0), x)
    # Adding this leaves no bits for a fraction, so it rounds, and the low bits then spell n.
    rounder = number(1.5 * 2**info.nmant)
    spelled = fma(x, number(1 / math.log(2)), rounder)
    n = builder.fsub(spelled, rounder)
    # ln 2 in two parts, the first so short that its product with n is exact.
    r = fma(n, number(2.1219444005469058277e-4), fma(n, number(-0.693359375), x))
    degree = 7 if info.bits == 32 else 13
    series = number(1 / math.factorial(degree))
    for k in reversed(range(degree)):
        series = fma(series, r, number(1 / math.factorial(k)))
    # 2**n may be subnormal, so scale by 2**(n + 64) and then by 2**-64.
    exponent = builder.add(builder.bitcast(spelled, integers), integer(info.maxexp - 1 + 64))
    power = builder.bitcast(builder.shl(exponent, integer(info.nmant)), x.type)
    return builder.select(
        vanishes, number(0), builder.fmul(builder.fmul(series, power), number(2.0**-64))
    )


@intrinsic
def exp(_: Any, x: Vector) -> Emitted:
    """e to the power of each lane, none of which may be positive."""
    return lanewise(emit_exp, x)
