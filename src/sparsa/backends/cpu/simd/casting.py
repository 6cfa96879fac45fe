"""Casting vectors between dtypes, with the results of NumPy."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import F32, F64, I32, I64, Buffer, Emitted, constant, like
from sparsa.backends.cpu.simd.vectors import Vector, each_part, shuffle


@intrinsic
def converted(_: Any, x: Any, buffer: Buffer) -> Emitted:
    """The vector or scalar `x`, cast to the elements of `buffer`."""
    if not isinstance(x, Vector):
        return buffer.scalar(x, buffer), lambda context, builder, _, args: context.cast(
            builder, args[0], x, buffer.scalar
        )
    result = Vector(buffer.element, x.lanes, x.parts)
    to_half = buffer.stored == "float16"
    return result(x, buffer), lambda context, builder, _, args: each_part(
        builder, lambda part: emit_conversion(builder, x, result, part, to_half), args[0]
    )


def emit_conversion(
    builder: ir.IRBuilder, source: Vector, target: Vector, x: ir.Value, to_half: bool = False
) -> ir.Value:
    """Cast the part `x` of a `source` vector to a part of `target`.

    `to_half` says that the result will be rounded again, to float16.
    """
    if source.element == target.element:
        return x
    lanes = range(source.lanes)
    if source.complex and not target.complex and target.element != types.boolean:
        x = shuffle(builder, x, x, (2 * k for k in lanes))
    kind = like(x.type, target.part.element)
    signed = getattr(source.element, "signed", False)
    if target.element == types.boolean:
        differs = builder.fcmp_unordered if source.floating else builder.icmp_unsigned
        x = differs("!=", x, constant(x.type, 0))
        if source.complex:
            x = builder.or_(*(shuffle(builder, x, x, (2 * k + i for k in lanes)) for i in (0, 1)))
        return builder.zext(x, target.part)
    if source.floating and not target.floating:
        # Through a wider integer, so that a number that does not fit wraps as it does in NumPy.
        fits = target.element == types.int32 or kind.element.width < 32
        return builder.trunc(builder.fptosi(x, like(kind, I32 if fits else I64)), kind)
    if not source.floating and not target.floating:
        if kind.element.width < x.type.element.width:
            return builder.trunc(x, kind)
        return builder.sext(x, kind) if signed else builder.zext(x, kind)
    if not source.floating:
        y = builder.sitofp(x, kind) if signed else builder.uitofp(x, kind)
    elif x.type.element != F64:
        y = builder.fpext(x, kind)
    else:
        y = _rounded_to_odd(builder, x) if to_half else builder.fptrunc(x, kind)
    if target.complex and not source.complex:
        places = (place for k in lanes for place in (k, len(lanes)))
        return shuffle(builder, y, constant(kind, 0), places)
    return y


def _rounded_to_odd(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Round doubles to odd floats, so that rounding on to float16 equals rounding once."""
    words = like(x.type, I64)
    bits, dropped = builder.bitcast(x, words), constant(words, (1 << 29) - 1)
    sticky = builder.add(builder.and_(bits, dropped), dropped)
    bits = builder.and_(builder.or_(bits, sticky), builder.not_(dropped))
    return builder.fptrunc(builder.bitcast(bits, x.type), like(x.type, F32))
