"""Explicit vectors for kernels, of every dtype.

A `Vector` is a run of elements held in registers: one or more parts of up to 64 bytes each. LLVM
splits a part to fit AVX-512, AVX2 or NEON, so one kernel serves every CPU. Sums and products
follow NumPy for each dtype: integers wrap, booleans use OR and AND.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic, lower_builtin, models, register_model
from numba.core.typing.templates import AbstractTemplate, infer_global

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import (
    F32,
    F64,
    I8,
    I32,
    I64,
    Buffer,
    Emitted,
    call,
    constant,
    length,
    like,
    read,
)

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


class Shape(types.Dummy):
    """A constant argument that tells a kernel which `Vector` to work in."""

    def __init__(self, vector: Vector) -> None:
        self.vector = vector
        super().__init__(f"Shape({vector})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.part, vector.parts))


register_model(Shape)(models.OpaqueModel)


@functools.cache
def shape_for(dtype: np.dtype, size: int | None = None) -> Shape:
    """The smallest vector of at least `size` elements of `dtype`; by default, one whole part."""
    element = Buffer(dtype).element
    lanes = PART_BYTES * 8 // getattr(element, "bitwidth", 8)
    size = size or lanes
    return Shape(Vector(element, min(lanes, 1 << (size - 1).bit_length()), -(-size // lanes)))


def suffix(kind: ir.VectorType) -> str:
    """How the names of LLVM's intrinsics spell `kind`."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, places: Any) -> ir.Value:
    """The given places of `a` followed by `b`."""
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


def _spread(context: Any, builder: ir.IRBuilder, vector: Vector, kind: Any, value: Any) -> ir.Value:
    """`value` as a `vector`, if it is a scalar of type `kind`."""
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


def emit_add(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    """The rule for `a + b`, on parts of `vector`."""
    if vector.floating:
        return builder.fadd(a, b)
    return builder.or_(a, b) if vector.element == types.boolean else builder.add(a, b)


def emit_fma(builder: ir.IRBuilder, vector: Vector, a: Any, b: Any, c: Any) -> ir.Value:
    """The rule for `a * b + c`, on parts of `vector`."""
    if vector.element == types.boolean:
        both = builder.and_(*(builder.icmp_unsigned("!=", v, constant(v.type, 0)) for v in (a, b)))
        return builder.or_(builder.zext(both, c.type), c)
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


def lanewise(rule: Callable[..., ir.Value], *kinds: Any) -> Emitted:
    """`rule(builder, vector, *parts)` on operands of `kinds`, where a scalar fills every lane.

    If all are scalars, so is the result, in the type of the last.
    """
    kinds = tuple(types.unliteral(kind) for kind in kinds)
    given = next((kind for kind in kinds if isinstance(kind, Vector)), None)
    vector = given or Vector(kinds[-1], 1)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vectors = [_spread(context, builder, vector, *p) for p in zip(kinds, args, strict=True)]
        result = each_part(builder, functools.partial(rule, builder, vector), *vectors)
        if given:
            return result
        return _first(context, builder, vector, builder.extract_value(result, 0), kinds[-1])

    return (given or kinds[-1])(*kinds), emit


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


def _define_operator(function: Any, instruction: str) -> None:
    def rule(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(a, b)

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            real = isinstance(args[0], Vector) and isinstance(args[0].element, types.Float)
            return lanewise(rule, *args)[0] if real else None

    @lower_builtin(function, Vector, types.Any)
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return lanewise(rule, *signature.args)[1](context, builder, signature, args)


# Vectors of real floats also have operators.
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def splat(_: Any, shape: Shape, value: Any) -> Emitted:
    """A vector with `value` in every lane."""
    value = types.unliteral(value)
    return shape.vector(shape, value), lambda context, builder, signature, args: _spread(
        context, builder, shape.vector, value, args[1]
    )


@intrinsic
def size(_: Any, shape: Shape) -> Emitted:
    """How many elements a vector of this shape holds."""
    return types.int64(shape), lambda *_: I64(shape.vector.size)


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


@intrinsic
def total(_: Any, vector: Vector) -> Emitted:
    """The sum of all lanes."""
    return over_lanes(emit_add, vector)


@intrinsic
def fold(_: Any, a: Vector, b: Vector) -> Emitted:
    """The products of `a` and `b`, with all parts summed into one: a dot product, less `total`."""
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


def first_lanes(builder: ir.IRBuilder, vector: Vector, count: ir.Value) -> ir.Value:
    """A mask over one part that is true in its first `count` lanes."""
    count = call(builder, "llvm.smin.i64", I64, count, I64(vector.lanes))
    lane = I32 if vector.part.count <= 16 else I8
    limit = builder.trunc(call(builder, "llvm.smax.i64", I64, count, I64(0)), lane)
    numbers = [k // vector.step for k in range(vector.part.count)]
    return builder.icmp_signed(
        "<", ir.Constant(like(vector.part, lane), numbers), repeat(builder, [limit], len(numbers))
    )


def _addresses(
    context: Any, builder: ir.IRBuilder, buffer: Buffer, vector: Vector, args: Any, count: Any
) -> tuple[list[ir.Value], ir.Value | None]:
    """Where each part of a vector at `args`, a buffer and an offset, lies; and the last's mask."""
    whole = I64(vector.size)
    touched, mask = whole, None
    if count is not None:
        touched = builder.select(builder.icmp_signed("<", count, whole), count, whole)
        mask = first_lanes(builder, vector, builder.sub(count, I64(vector.size - vector.lanes)))
    base = buffer.address(context, builder, args[0], args[1], touched)
    pointer = buffer.memory_type(vector.part).as_pointer()
    offsets = range(0, vector.size, vector.lanes)
    return [builder.bitcast(builder.gep(base, [I64(k)]), pointer) for k in offsets], mask


def _whole_if_cheaper(
    builder: ir.IRBuilder, buffer: Buffer, allowed: ir.Value, whole: Any, masked: Any
) -> Any:
    """`masked()`, or `whole()` where that is `allowed` and a mask would take a branch per lane."""
    if machine.AVX512 or buffer.itemsize >= 4:
        return masked()
    found = []
    with builder.if_else(allowed, likely=True) as branches:
        for branch, emit in zip(branches, (whole, masked), strict=True):
            with branch:
                found.append((emit(), builder.block))
    if isinstance(found[0][0].type, ir.VoidType):
        return None
    merged = builder.phi(found[0][0].type)
    for value, block in found:
        merged.add_incoming(value, block)
    return merged


def _load(buffer: Buffer, vector: Vector, partial: bool) -> Callable[..., ir.Value]:
    assert buffer.element == vector.element

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        count = args[2] if partial else None
        addresses, mask = _addresses(context, builder, buffer, vector, args, count)
        whole = addresses[:-1] if partial else addresses
        parts = [buffer.widen(builder, builder.load(address, align=1)) for address in whole]
        if partial:
            kind = buffer.memory_type(vector.part)
            name = f"llvm.masked.load.{suffix(kind)}.p0"
            # Where the buffer goes on, the lanes that are read too many are replaced below.
            room = builder.sub(length(builder, args[0]), args[1])
            some = builder.icmp_signed(">", count, I64(0))
            raw = _whole_if_cheaper(
                builder,
                buffer,
                builder.and_(some, builder.icmp_signed(">=", room, I64(vector.size))),
                lambda: builder.load(addresses[-1], align=1),
                lambda: call(builder, name, kind, addresses[-1], I32(1), mask, constant(kind, 0)),
            )
            other = builder.extract_value(args[3], vector.parts - 1)
            parts.append(builder.select(mask, buffer.widen(builder, raw), other))
        return cgutils.pack_array(builder, parts)

    return emit


@intrinsic
def load(_: Any, buffer: Buffer, offset: Any, shape: Shape) -> Emitted:
    """The vector that starts at `buffer[offset]`."""
    return shape.vector(buffer, types.int64, shape), _load(buffer, shape.vector, False)


@intrinsic
def load_some(_: Any, buffer: Buffer, offset: Any, count: Any, rest: Vector) -> Emitted:
    """Up to `count` elements from `buffer[offset]` on, then the lanes of `rest`.

    Nothing past the buffer is read. `count` must cover every part but the last.
    """
    return rest(buffer, types.int64, types.int64, rest), _load(buffer, rest, True)


def _store(buffer: Buffer, vector: Vector) -> Callable[..., None]:
    assert buffer.element == vector.element

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        addresses, mask = _addresses(context, builder, buffer, vector, args, args[2])
        *parts, last = (buffer.narrow(builder, p) for p in cgutils.unpack_tuple(builder, args[3]))
        for part, address in zip(parts, addresses, strict=False):
            builder.store(part, address, align=1)
        name = f"llvm.masked.store.{suffix(last.type)}.p0"
        _whole_if_cheaper(
            builder,
            buffer,
            builder.icmp_signed(">=", args[2], I64(vector.size)),
            lambda: builder.store(last, addresses[-1], align=1),
            lambda: call(builder, name, ir.VoidType(), last, addresses[-1], I32(1), mask),
        )

    return emit


@intrinsic
def store(_: Any, buffer: Buffer, offset: Any, count: Any, vector: Vector) -> Emitted:
    """Write up to `count` lanes from `buffer[offset]` on. See `load_some` about `count`."""
    return types.none(buffer, types.int64, types.int64, vector), _store(buffer, vector)


@intrinsic
def last_lanes(_: Any, vector: Vector, count: Any) -> Emitted:
    """`vector`, of one part, with all but its last `count` lanes set to 0."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        dropped = first_lanes(builder, vector, builder.sub(I64(vector.lanes), args[1]))
        nothing = constant(vector.part, 0)
        return each_part(builder, lambda part: builder.select(dropped, nothing, part), args[0])

    return vector(vector, types.int64), emit


@intrinsic
def stream(_: Any, buffer: Buffer, offset: Any, vector: Vector) -> Emitted:
    """Write whole, aligned cache lines past the cache, which saves reading them. End by `flush`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        addresses, _ = _addresses(context, builder, buffer, vector, args, None)
        for part, address in zip(cgutils.unpack_tuple(builder, args[2]), addresses, strict=True):
            written = builder.store(
                buffer.narrow(builder, part), address, vector.lanes * buffer.itemsize
            )
            written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.none(buffer, types.int64, vector), emit


@intrinsic
def flush(_: Any) -> Emitted:
    """Make what was streamed visible to other threads."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        if machine.X86:
            call(builder, "llvm.x86.sse.sfence", ir.VoidType())

    return types.none(), emit


@intrinsic
def prefetch_vector(_: Any, buffer: Buffer, offset: Any, shape: Shape) -> Emitted:
    """Start bringing the vector at `buffer[offset]` into cache. Any offset is safe."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        base = builder.bitcast(
            buffer.address(context, builder, args[0], args[1], None), I8.as_pointer()
        )
        # The CPU follows on by itself after a few lines.
        for byte in range(0, min(shape.vector.size * buffer.itemsize, 512), PART_BYTES):
            line = builder.gep(base, [I64(byte)])
            call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))

    return types.none(buffer, types.int64, shape), emit


@intrinsic
def gather(_: Any, buffer: Buffer, indices: Any, offset: Any, shape: Shape) -> Emitted:
    """The vector of `buffer[indices[p]]` for `p` from `offset` on; `buffer[p]` without indices."""
    vector = shape.vector
    assert buffer.element == vector.element and vector.parts == 1
    result = vector(buffer, indices, types.int64, shape)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if indices == types.none:
            return _load(buffer, vector, False)(context, builder, signature, (args[0], args[2]))
        # One load per lane: gather instructions are slower than this on many CPUs.
        kind = buffer.memory_type(vector.part)
        raw = ir.Constant(kind, ir.Undefined)
        for lane in range(vector.lanes):
            j = read(context, builder, indices, args[1], builder.add(args[2], I64(lane)))
            address = buffer.address(context, builder, args[0], j, I64(1))
            address = builder.bitcast(address, kind.element.as_pointer())
            for k in range(vector.step):
                place = builder.load(builder.gep(address, [I64(k)]), align=1)
                raw = builder.insert_element(raw, place, I32(lane * vector.step + k))
        return cgutils.pack_array(builder, [buffer.widen(builder, raw)])

    return result, emit


@intrinsic
def transpose_tile(
    _: Any,
    source: Buffer,
    origin: Any,
    source_stride: Any,
    out: Buffer,
    target: Any,
    out_stride: Any,
    rows: Any,
    columns: Any,
    shape: Shape,
) -> Emitted:
    """Copy up to `rows` by `columns` elements, at most a vector each way, transposing them."""
    vector, word = shape.vector, types.int64
    lanes = vector.lanes

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        def line(side: Any, k: int, lines: ir.Value, count: ir.Value) -> tuple[Any, Any, Any]:
            buffer, offset, stride = side
            inside = builder.icmp_signed("<", I64(k), lines)
            offset = builder.add(
                offset, builder.select(inside, builder.mul(stride, I64(k)), I64(0))
            )
            return buffer, offset, builder.select(inside, count, I64(0))

        nothing = ir.Constant(context.get_value_type(vector), None)
        load_line = _load(source, vector, True)
        tile = [
            load_line(context, builder, None, (*line(args[:3], k, args[6], args[7]), nothing))
            for k in range(lanes)
        ]
        tile = [builder.extract_value(row, 0) for row in tile]
        # Interleaving the upper half of the rows with the lower, log2(lanes) times, transposes.
        zipped = [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
        for _ in range(lanes.bit_length() - 1):
            tile = [
                shuffle(
                    builder, tile[k // 2], tile[(k + lanes) // 2], zipped[k % 2 * lanes :][:lanes]
                )
                for k in range(lanes)
            ]
        for k, row in enumerate(tile):
            place = line(args[3:6], k, args[7], args[6])
            _store(out, vector)(
                context, builder, None, (*place, cgutils.pack_array(builder, [row]))
            )

    return types.none(source, word, word, out, word, word, word, word, shape), emit
