"""Compensated summation: the rounding error of each addition is kept, and added at the end."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import Emitted, constant
from sparsa.backends.cpu.simd.vectors import Vector, lanewise, shuffle


def _lost(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    if not vector.floating:
        return constant(a.type, 0)
    total = builder.fadd(a, b)
    added = builder.fsub(total, a)
    return builder.fadd(builder.fsub(a, builder.fsub(total, added)), builder.fsub(b, added))


def _corrected(builder: ir.IRBuilder, vector: Vector, total: Any, error: Any) -> ir.Value:
    if not vector.floating:
        return total
    # `error - error` is 0, or NaN for an error that is not finite, which must be left out too.
    matters = builder.fcmp_ordered("!=", error, builder.fsub(error, error))
    return builder.select(matters, builder.fadd(total, error), total)


@intrinsic
def lost(_: Any, a: Any, b: Any) -> Emitted:
    """The exact rounding error of `a + b`, by Knuth's TwoSum. NaN if the sum is not finite."""
    return lanewise(_lost, a, b)


@intrinsic
def corrected(_: Any, total: Any, error: Any) -> Emitted:
    """`total + error`, where `error` is a sum of what was `lost`."""
    return lanewise(_corrected, total, error)


@intrinsic
def corrected_pairs(_: Any, low: Vector, high: Vector) -> Emitted:
    """`corrected` of the totals and errors that alternate in `low` and then in `high`."""

    def rule(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
        places = range(2 * a.type.count)
        sides = ((k for k in places if k // vector.step % 2 == side) for side in (0, 1))
        return _corrected(builder, vector, *(shuffle(builder, a, b, side) for side in sides))

    return lanewise(rule, low, high)
