"""Explicit vectors for kernels, of every dtype.

A `Vector` is a run of elements held in registers: one or more parts of up to 64 bytes each. LLVM
splits a part to fit AVX-512, AVX2 or NEON, so one kernel serves every CPU.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import (
    F32,
    F64,
    I1,
    I8,
    I32,
    I64,
    Buffer,
    Emitted,
    call,
    like,
)
from sparsa.backends.cpu.runtime.kernel import Constant

PART_BYTES = 64
MAX_PARTS = 16 if machine.AVX512 else 4  # half of the registers, leaving room for operands


class Vector(types.Type):
    """`parts` times `lanes` elements. A complex element takes two places in its LLVM vector."""

    def __init__(self, element: types.Type, lanes: int, parts: int = 1) -> None:
        self.element, self.lanes, self.parts = element, lanes, parts
        self.size = lanes * parts
        self.complex = isinstance(element, types.Complex)
        self.floating = self.complex or isinstance(element, types.Float)
        self.step = 2 if self.complex else 1
        bits = getattr(element, "bitwidth", 8) // self.step
        place = {32: F32, 64: F64}[bits] if self.floating else ir.IntType(bits)
        self.part = ir.VectorType(place, lanes * self.step)
        super().__init__(f"Vector({element}, {lanes}, {parts})")


class Shape(Constant):
    """A constant argument that tells a kernel which `Vector` to work in."""

    def __init__(self, vector: Vector) -> None:
        self.vector = vector
        super().__init__(vector)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.part, vector.parts))


@functools.cache
def shape_for(dtype: np.dtype, size: int | None = None) -> Shape:
    """The smallest vector of at least `size` elements of `dtype`; by default, one whole part."""
    element = Buffer(dtype).element
    lanes = PART_BYTES * 8 // getattr(element, "bitwidth", 8)
    size = size or lanes
    return Shape(Vector(element, min(lanes, 1 << (size - 1).bit_length()), -(-size // lanes)))


@functools.lru_cache(maxsize=1024)
def strip_for(dtype: np.dtype, width: int, parts: int = MAX_PARTS) -> Shape:
    """The vector of up to so many `parts` that covers a row of `width` in the fewest strips.

    Kernels start the last strip early, overlapping the one before, so that all are equally wide.
    """
    strips = -(-width // (shape_for(dtype).vector.lanes * parts))
    return shape_for(dtype, -(-width // strips))


@functools.lru_cache(maxsize=1024)
def part_for(dtype: np.dtype, width: int) -> Shape:
    """The smallest vector that holds a row of `width`, but at most one whole part."""
    return shape_for(dtype, min(width, shape_for(dtype).vector.lanes))


def suffix(kind: ir.VectorType) -> str:
    """How the names of LLVM's intrinsics spell `kind`."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, places: Any) -> ir.Value:
    """The elements at these `places` of `a` and `b` laid end to end."""
    chosen = list(places)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(chosen)), chosen))


def each_part(builder: ir.IRBuilder, emit: Callable[..., ir.Value], *vectors: ir.Value) -> ir.Value:
    """The vector whose parts are `emit` of the parts of `vectors`."""
    columns = zip(*(cgutils.unpack_tuple(builder, v) for v in vectors), strict=True)
    return cgutils.pack_array(builder, [emit(*parts) for parts in columns])


def repeat(builder: ir.IRBuilder, places: list[ir.Value], count: int) -> ir.Value:
    """An LLVM vector of `count` places that cycles through the scalars `places`."""
    seed = ir.Constant(ir.VectorType(places[0].type, len(places)), ir.Undefined)
    for k, place in enumerate(places):
        seed = builder.insert_element(seed, place, I32(k))
    return shuffle(builder, seed, seed, (k % len(places) for k in range(count)))


def spread(context: Any, builder: ir.IRBuilder, vector: Vector, kind: Any, value: Any) -> ir.Value:
    """`value`, of type `kind`, as a `vector`. A scalar fills every lane."""
    if isinstance(kind, Vector):
        return value
    value = context.cast(builder, value, kind, vector.element)
    if vector.element == types.boolean:
        value = builder.zext(value, I8)
    places = cgutils.unpack_tuple(builder, value, 2) if vector.complex else [value]
    return cgutils.pack_array(builder, [repeat(builder, places, vector.part.count)] * vector.parts)


def _first(context: Any, builder: ir.IRBuilder, vector: Vector, part: Any, kind: Any) -> ir.Value:
    """The first element of `part`, as a scalar of type `kind`."""
    places = [builder.extract_element(part, I32(k)) for k in range(vector.step)]
    value = cgutils.make_anonymous_struct(builder, places) if vector.complex else places[0]
    if vector.element == types.boolean:
        value = cgutils.as_bool_bit(builder, value)
    return context.cast(builder, value, vector.element, kind)


def lanewise(rule: Callable[..., ir.Value], *kinds: Any) -> Emitted:
    """The intrinsic that applies `rule(builder, vector, *parts)` to operands of these `kinds`.

    A scalar fills every lane. If all operands are scalars, the result has the type of the last.
    """
    kinds = tuple(types.unliteral(kind) for kind in kinds)
    operand = next((kind for kind in kinds if isinstance(kind, Vector)), None)
    vector = operand or Vector(kinds[-1], 1)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vectors = [spread(context, builder, vector, *p) for p in zip(kinds, args, strict=True)]
        result = each_part(builder, functools.partial(rule, builder, vector), *vectors)
        if operand:
            return result
        return _first(context, builder, vector, builder.extract_value(result, 0), kinds[-1])

    return (operand or kinds[-1])(*kinds), emit


@intrinsic
def splat(_: Any, shape: Shape, value: Any) -> Emitted:
    """A vector with `value` in every lane."""
    value = types.unliteral(value)
    return shape.vector(shape, value), lambda context, builder, signature, args: spread(
        context, builder, shape.vector, value, args[1]
    )


@intrinsic
def size(_: Any, shape: Shape) -> Emitted:
    """How many elements a vector of this shape holds."""
    return types.int64(shape), lambda *_: I64(shape.vector.size)


def after_constant(emit: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """Adapt `emit` to an intrinsic that takes a constant before the operands."""
    return lambda context, builder, signature, args: emit(context, builder, signature, args[1:])


def over_lanes(rule: Callable[..., ir.Value], vector: Vector) -> Emitted:
    """All lanes of a `vector`, combined by a `rule` as `lanewise` takes it."""
    narrow = isinstance(vector.element, types.Integer) and vector.element.bitwidth < 64
    scalar = types.int64 if narrow else vector.element

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        combine = functools.partial(rule, builder, vector)
        part = functools.reduce(combine, cgutils.unpack_tuple(builder, args[0]))
        while (half := part.type.count // 2) >= vector.step:
            part = combine(*(shuffle(builder, part, part, range(k, k + half)) for k in (0, half)))
        return _first(context, builder, vector, part, scalar)

    return scalar(vector), emit


def first_lanes(builder: ir.IRBuilder, vector: Vector, count: ir.Value) -> ir.Value:
    """A mask over one part that is true in its first `count` lanes."""
    count = call(builder, "llvm.smin.i64", I64, count, I64(vector.lanes))
    lane = I32 if vector.part.count <= 16 else I8
    limit = builder.trunc(call(builder, "llvm.smax.i64", I64, count, I64(0)), lane)
    numbers = [k // vector.step for k in range(vector.part.count)]
    return builder.icmp_signed(
        "<", ir.Constant(like(vector.part, lane), numbers), repeat(builder, [limit], len(numbers))
    )


def lanes_of(builder: ir.IRBuilder, vector: Vector, bits: ir.Value) -> ir.Value:
    """A mask over one part that is true in the lanes whose `bits` are set."""
    lanes = builder.bitcast(
        builder.trunc(bits, ir.IntType(vector.lanes)), ir.VectorType(I1, vector.lanes)
    )
    return shuffle(builder, lanes, lanes, (k // vector.step for k in range(vector.part.count)))
