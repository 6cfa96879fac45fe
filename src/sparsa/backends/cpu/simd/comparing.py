"""Comparing vectors lane by lane, and choosing between them."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted, constant, like
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.runtime.words import WORD
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.vectors import (
    Shape,
    Vector,
    each_part,
    first_lanes,
    lanes_of,
    lanewise,
    shuffle,
    size,
    splat,
)


@intrinsic
def exceeds(_: Any, a: Vector, b: Any) -> Emitted:
    """1 in the lanes where the integer `a` is greater than `b`, and 0 in the rest."""

    def rule(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.zext(builder.icmp_signed(">", a, b), a.type)

    return lanewise(rule, a, b)


@intrinsic
def unequal(_: Any, a: Vector, b: Vector) -> Emitted:
    """The lanes in which two integer vectors of one part differ, as the bits of a word."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        lanes = builder.icmp_unsigned("!=", *(builder.extract_value(arg, 0) for arg in args))
        return builder.zext(builder.bitcast(lanes, ir.IntType(a.lanes)), I64)

    return types.int64(a, b), emit


def _compare(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    if vector.floating:
        return builder.fcmp_ordered(">=", a, b)
    signed = getattr(vector.element, "signed", False)
    return builder.icmp_signed(">=", a, b) if signed else builder.icmp_unsigned(">=", a, b)


@intrinsic
def greater(_: Any, a: Vector, b: Vector) -> Emitted:
    """The greater of two real numbers in each lane; `b` where either is NaN."""
    return lanewise(lambda at, kind, x, y: at.select(_compare(at, kind, x, y), x, y), a, b)


@intrinsic
def reaching(_: Any, a: Vector, b: Vector) -> Emitted:
    """The lanes where the real `a` is at least `b`, as the bits of a word."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        bits, (left, right) = I64(0), (cgutils.unpack_tuple(builder, arg) for arg in args)
        for k in range(a.parts):
            reached = builder.bitcast(_compare(builder, a, left[k], right[k]), ir.IntType(a.lanes))
            bits = builder.or_(bits, builder.shl(builder.zext(reached, I64), I64(k * a.lanes)))
        return bits

    return types.int64(a, b), emit


@intrinsic
def choose(_: Any, truth: Vector, x: Vector, y: Vector) -> Emitted:
    """`x` in the lanes where the integer `truth` is not 0, and `y` in the rest."""

    def rule(builder: ir.IRBuilder, truth: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        mask = builder.icmp_unsigned("!=", truth, constant(truth.type, 0))
        mask = shuffle(builder, mask, mask, (k // x.step for k in range(a.type.count)))
        return builder.select(mask, a, b)

    return x(truth, x, y), lambda context, builder, _, args: each_part(
        builder, functools.partial(rule, builder), *args
    )


@intrinsic
def blend(_: Any, bits: Any, chosen: Vector, other: Vector) -> Emitted:
    """`chosen` in the lanes that are set in `bits`, and `other` in the rest."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        mask = lanes_of(builder, chosen, args[0])
        return each_part(builder, lambda a, b: builder.select(mask, a, b), args[1], args[2])

    return chosen(WORD, chosen, other), emit


def _where_equal(builder: ir.IRBuilder, vector: Vector, a: Any, b: Any, *choices: Any) -> ir.Value:
    return builder.select(builder.fcmp_ordered("==", a, b), *choices)


@intrinsic
def where_equal(_: Any, a: Vector, b: Any, then: Any, otherwise: Any) -> Emitted:
    """`then` in the lanes where the real floats `a` and `b` are equal, else `otherwise`."""
    return lanewise(_where_equal, a, b, then, otherwise)


@intrinsic
def where_same(_: Any, a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Emitted:
    """`then` in the lanes where `a` and `b` have the same bits, else `otherwise`."""
    bits = like(a.part, ir.IntType(getattr(a.element, "bitwidth", 8)))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        def choose(x: ir.Value, y: ir.Value, *choices: ir.Value) -> ir.Value:
            same = builder.icmp_unsigned("==", builder.bitcast(x, bits), builder.bitcast(y, bits))
            return builder.select(same, *choices)

        return each_part(builder, choose, *args)

    return then(a, b, then, otherwise), emit


@intrinsic
def leading(_: Any, x: Vector, count: Any, rest: Vector) -> Emitted:
    """The first `count` lanes of `x`, which has one part, and then those of `rest`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        choose = functools.partial(builder.select, first_lanes(builder, x, args[1]))
        return each_part(builder, choose, args[0], args[2])

    return x(x, types.int64, rest), emit


@intrinsic
def last_lanes(_: Any, vector: Vector, count: Any) -> Emitted:
    """`vector`, of one part, with all but its last `count` lanes set to 0."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        dropped = first_lanes(builder, vector, builder.sub(I64(vector.lanes), args[1]))
        zeros = constant(vector.part, 0)
        return each_part(builder, lambda part: builder.select(dropped, zeros, part), args[0])

    return vector(vector, types.int64), emit


@inline
def rank(keys: Buffer, start: int, stop: int, ranks: Buffer, shape: Shape) -> None:
    """Write to `ranks` where each of `keys[start:stop]` would lie once sorted.

    All pairs are compared, and equal keys get the same rank. Both buffers need a spare vector.
    """
    for t in range(start, stop, size(shape)):
        some, below = load(keys, t, shape), splat(shape, start)
        for u in range(start, stop):
            below = add(below, exceeds(some, keys[u]))
        store(ranks, t, size(shape), below)
