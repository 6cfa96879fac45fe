"""Arithmetic on vectors, as in NumPy: integers wrap, and booleans use OR and AND."""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin

from sparsa.backends.cpu.runtime import private
from sparsa.backends.cpu.runtime.buffers import Emitted, call, constant
from sparsa.backends.cpu.runtime.kernel import Constant
from sparsa.backends.cpu.simd.vectors import (
    Vector,
    after_constant,
    lanewise,
    over_lanes,
    shuffle,
    suffix,
)


def emit_add(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    """The rule for `a + b`, on parts of `vector`."""
    if vector.floating:
        return builder.fadd(a, b)
    return builder.or_(a, b) if vector.element == types.boolean else builder.add(a, b)


def emit_fma(builder: ir.IRBuilder, vector: Vector, a: Any, b: Any, c: Any) -> ir.Value:
    """The rule for `a * b + c`, on parts of `vector`."""
    if vector.element == types.boolean:
        return builder.or_(builder.and_(a, b), c)
    if not vector.floating:
        return builder.add(builder.mul(a, b), c)
    fused = functools.partial(call, builder, f"llvm.fmuladd.{suffix(a.type)}", a.type)
    if not vector.complex:
        return fused(a, b, c)
    places = range(a.type.count)
    real = shuffle(builder, a, a, (k & ~1 for k in places))
    imaginary = shuffle(
        builder, builder.fneg(a), a, ((k | 1) + k % 2 * len(places) for k in places)
    )
    return fused(imaginary, shuffle(builder, b, b, (k ^ 1 for k in places)), fused(real, b, c))


def _maximum(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Emitted:
    """`a * b + c`, on vectors or scalars."""
    return lanewise(emit_fma, a, b, c)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Emitted:
    """`a + b`, on vectors or scalars."""
    return lanewise(emit_add, a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Emitted:
    """The greater of two real floats in each lane; `a` where either is NaN."""
    return lanewise(_maximum, a, b)


@intrinsic
def total(_: Any, vector: Vector) -> Emitted:
    """The sum of all lanes."""
    return over_lanes(emit_add, vector)


@intrinsic
def partial_dot(_: Any, a: Vector, b: Vector) -> Emitted:
    """The products of `a` and `b`, summed into one part. Its `total` is their dot product."""
    result = Vector(a.element, a.lanes)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        # Two chains of additions, so that one need not wait for the other.
        sums = [constant(a.part, -0.0 if a.floating else 0)] * min(a.parts, 2)
        pairs = zip(*(cgutils.unpack_tuple(builder, arg) for arg in args), strict=True)
        for k, pair in enumerate(pairs):
            sums[k % 2] = emit_fma(builder, a, pair[0], pair[1], sums[k % 2])
        combined = functools.reduce(functools.partial(emit_add, builder, a), sums)
        return cgutils.pack_array(builder, [combined])

    return result(a, b), emit


@intrinsic
def largest(_: Any, vector: Vector) -> Emitted:
    """The greatest lane of a vector of real floats without NaN."""
    return over_lanes(_maximum, vector)


@intrinsic
def either(_: Any, x: Vector, y: Vector) -> Emitted:
    """`x | y`."""
    return lanewise(lambda builder, _, u, v: builder.or_(u, v), x, y)


class Operation(Constant):
    """A constant argument that names one of LLVM's binary instructions."""

    def __init__(self, instruction: str) -> None:
        self.instruction = instruction
        super().__init__(instruction)


@intrinsic
def operate(_: Any, operation: Operation, x: Any, y: Any) -> Emitted:
    """`operation` on vectors or scalars."""

    def rule(builder: ir.IRBuilder, vector: Vector, u: ir.Value, v: ir.Value) -> ir.Value:
        return getattr(builder, "f" * vector.floating + operation.instruction)(u, v)

    signature, emit = lanewise(rule, x, y)
    return signature.return_type(operation, *signature.args), after_constant(emit)


def _define_operator(function: Any, instruction: str) -> None:
    def rule(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(a, b)

    @private.type_calls(function)
    def signature(a: Any, b: Any) -> Any:
        is_real = isinstance(a, Vector) and isinstance(a.element, types.Float)
        return lanewise(rule, a, b)[0] if is_real else None

    @lower_builtin(function, Vector, types.Any)
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return lanewise(rule, *signature.args)[1](context, builder, signature, args)


# Vectors of real floats also have operators.
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
