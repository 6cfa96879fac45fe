"""The ways in which a reduction combines two values, on scalars and vectors of every dtype."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic, models, register_model

from sparsa.backends.cpu.runtime.buffers import (
    F32,
    F64,
    I32,
    I64,
    Buffer,
    Emitted,
    call,
    constant,
    like,
)
from sparsa.backends.cpu.runtime.vectors import (
    Shape,
    Vector,
    each_part,
    emit_add,
    emit_fma,
    lanewise,
    over_lanes,
    shuffle,
    suffix,
)


def _multiply(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    return emit_fma(builder, vector, a, b, constant(a.type, -0.0 if vector.floating else 0))


def _extreme(beats: str, builder: ir.IRBuilder, vector: Vector, a: Any, b: Any) -> ir.Value:
    word = "max" if beats == ">" else "min"
    if not vector.floating:
        sign = "s" if getattr(vector.element, "signed", False) else "u"
        return call(builder, f"llvm.{sign}{word}.{suffix(a.type)}", a.type, a, b)
    ordered, unordered = builder.fcmp_ordered, builder.fcmp_unordered
    if not vector.complex:
        # Only `b` is tested for NaN, so that the test need not wait for a running result `a`.
        # With `b` itself for the NaN, LLVM would join the tests and lose the CPU's own maximum.
        better = builder.select(ordered(beats, b, a), b, a)
        return builder.select(unordered("uno", b, b), constant(b.type, np.nan), better)
    places = range(a.type.count)
    a_real, b_real = (shuffle(builder, x, x, (k & ~1 for k in places)) for x in (a, b))
    a_imag, b_imag = (shuffle(builder, x, x, (k | 1 for k in places)) for x in (a, b))
    on_tie = builder.and_(ordered("==", b_real, a_real), ordered(beats, b_imag, a_imag))
    wins = builder.or_(ordered(beats, b_real, a_real), on_tie)
    wins = builder.or_(wins, unordered("uno", b_real, b_imag))
    return builder.select(unordered("uno", a_real, a_imag), a, builder.select(wins, b, a))


RULES: dict[str, Any] = {
    "sum": emit_add,
    "prod": _multiply,
    "max": functools.partial(_extreme, ">"),
    "min": functools.partial(_extreme, "<"),
    "and": lambda builder, _, a, b: builder.and_(a, b),
    "or": lambda builder, _, a, b: builder.or_(a, b),
    "xor": lambda builder, _, a, b: builder.xor(a, b),
}


class Monoid(types.Dummy):
    """A constant argument that tells a kernel which of the `RULES` to combine by."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        super().__init__(f"Monoid({kind})")


register_model(Monoid)(models.OpaqueModel)


def identity(kind: str, dtype: np.dtype) -> Any:
    """The number that changes nothing when it is combined with another."""
    if kind in ("max", "min"):
        if dtype.kind in "iu":
            return np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max
        if dtype.kind == "b":
            return kind == "min"
        end = -np.inf if kind == "max" else np.inf
        return complex(end, end) if dtype.kind == "c" else end
    zero = np.zeros((), dtype)
    if kind == "and":
        return ~zero
    return 1 if kind == "prod" else zero if dtype.kind in "biu" else -zero


@intrinsic
def combine(_: Any, monoid: Monoid, a: Any, b: Any) -> Emitted:
    """`a` and `b` combined. Of scalars, the result has the type of `b`."""
    signature, emit = lanewise(RULES[monoid.kind], a, b)
    return signature.return_type(monoid, *signature.args), _after_monoid(emit)


@intrinsic
def across(_: Any, monoid: Monoid, vector: Vector) -> Emitted:
    """All lanes combined."""
    signature, emit = over_lanes(RULES[monoid.kind], vector)
    return signature.return_type(monoid, vector), _after_monoid(emit)


@intrinsic
def across_each(_: Any, monoid: Monoid, tile: Buffer, shape: Shape) -> Emitted:
    """Lane `i` is `across` of row `i` of a square `tile`. The rows share the shuffles."""
    vector = shape.vector

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        start = builder.bitcast(builder.extract_value(args[1], 0), vector.part.as_pointer())
        rows = [builder.load(builder.gep(start, [I64(i)]), align=1) for i in range(vector.lanes)]
        places, half = range(2 * vector.part.count), vector.part.count
        while len(rows) > 1:
            half //= 2
            sides = [[k for k in places if k // half % 2 == side] for side in (0, 1)]
            rows = [
                RULES[monoid.kind](builder, vector, *(shuffle(builder, a, b, x) for x in sides))
                for a, b in zip(rows[::2], rows[1::2], strict=True)
            ]
        return cgutils.pack_array(builder, rows)

    return vector(monoid, tile, shape), emit


def _after_monoid(emit: Any) -> Any:
    return lambda context, builder, signature, args: emit(context, builder, signature, args[1:])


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
    """Exactly what rounding takes from `a + b`; NaN if that is not finite."""
    return lanewise(_lost, a, b)


@intrinsic
def corrected(_: Any, total: Any, error: Any) -> Emitted:
    """`total + error`, where `error` is a sum of what was `lost`."""
    return lanewise(_corrected, total, error)


@intrinsic
def corrected_pairs(_: Any, low: Vector, high: Vector) -> Emitted:
    """`corrected` of the totals and errors that take turns in `low` and then in `high`."""

    def rule(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
        places = range(2 * a.type.count)
        sides = ((k for k in places if k // vector.step % 2 == side) for side in (0, 1))
        return _corrected(builder, vector, *(shuffle(builder, a, b, side) for side in sides))

    return lanewise(rule, low, high)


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
    """The part `x` of a `source` vector as one of `target`, which may be rounded on `to_half`."""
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
    """Doubles as floats that round to half precision as they would have done directly."""
    words = like(x.type, I64)
    bits, dropped = builder.bitcast(x, words), constant(words, (1 << 29) - 1)
    sticky = builder.add(builder.and_(bits, dropped), dropped)
    bits = builder.and_(builder.or_(bits, sticky), builder.not_(dropped))
    return builder.fptrunc(builder.bitcast(bits, x.type), like(x.type, F32))
