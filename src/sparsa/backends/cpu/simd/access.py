"""Loading and storing vectors. Nothing outside a buffer is touched, not even by a partial one."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import (
    I32,
    I64,
    Buffer,
    Emitted,
    call,
    constant,
    emit_prefetch,
    length,
    read,
)
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.runtime.words import WORD
from sparsa.backends.cpu.simd.vectors import (
    PART_BYTES,
    Shape,
    Vector,
    first_lanes,
    lanes_of,
    size,
    splat,
    suffix,
)


def _addresses(
    context: Any, builder: ir.IRBuilder, buffer: Buffer, vector: Vector, args: Any, count: Any
) -> tuple[list[ir.Value], ir.Value | None]:
    """The address of each part of the vector at `args[0][args[1]]`, and the last part's mask."""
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
    """Emit `masked()`. If a mask would take a branch per lane, use `whole()` when `allowed`."""
    if machine.AVX512 or buffer.itemsize >= 4:
        return masked()
    results = []
    with builder.if_else(allowed, likely=True) as branches:
        for branch, emit in zip(branches, (whole, masked), strict=True):
            with branch:
                results.append((emit(), builder.block))
    if isinstance(results[0][0].type, ir.VoidType):
        return None
    merged = builder.phi(results[0][0].type)
    for value, block in results:
        merged.add_incoming(value, block)
    return merged


def emit_load(buffer: Buffer, vector: Vector, partial: bool) -> Callable[..., ir.Value]:
    assert buffer.element == vector.element

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        count = args[2] if partial else None
        addresses, mask = _addresses(context, builder, buffer, vector, args, count)
        whole = addresses[:-1] if partial else addresses
        parts = [buffer.widen(builder, builder.load(address, align=1)) for address in whole]
        if partial:
            kind = buffer.memory_type(vector.part)
            name = f"llvm.masked.load.{suffix(kind)}.p0"
            # If the buffer is long enough, a whole vector may be read and its extra lanes replaced.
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
    return shape.vector(buffer, types.int64, shape), emit_load(buffer, shape.vector, False)


@intrinsic
def load_some(_: Any, buffer: Buffer, offset: Any, count: Any, rest: Vector) -> Emitted:
    """Up to `count` elements from `buffer[offset]` on, then the lanes of `rest`.

    Nothing past the buffer is read. `count` must cover every part but the last.
    """
    return rest(buffer, types.int64, types.int64, rest), emit_load(buffer, rest, True)


@intrinsic
def gather(_: Any, buffer: Buffer, indices: Any, offset: Any, shape: Shape) -> Emitted:
    """`buffer[indices[p]]` for each `p` from `offset` on, or `buffer[p]` if `indices` is None."""
    vector = shape.vector
    assert buffer.element == vector.element and vector.parts == 1
    result = vector(buffer, indices, types.int64, shape)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if indices == types.none:
            return emit_load(buffer, vector, False)(context, builder, signature, (args[0], args[2]))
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


def emit_store(buffer: Buffer, vector: Vector) -> Callable[..., None]:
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
    return types.none(buffer, types.int64, types.int64, vector), emit_store(buffer, vector)


@intrinsic
def stream(_: Any, buffer: Buffer, offset: Any, vector: Vector) -> Emitted:
    """A non-temporal store of aligned lines, which saves reading them. `flush` must follow."""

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
        base = buffer.address(context, builder, args[0], args[1], None)
        # The CPU follows on by itself after a few lines.
        for byte in range(0, min(shape.vector.size * buffer.itemsize, 512), PART_BYTES):
            emit_prefetch(builder, base, byte)

    return types.none(buffer, types.int64, shape), emit


@intrinsic
def load_packed(_: Any, buffer: Buffer, offset: Any, bits: Any, rest: Vector) -> Emitted:
    """The elements from `buffer[offset]` on, in the lanes set in `bits`, and `rest` elsewhere.

    With a constant for `rest`, some CPUs wait for whatever last wrote to the result's register.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        kind, mask = buffer.memory_type(rest.part), lanes_of(builder, rest, args[2])
        count = builder.ctpop(builder.and_(args[2], I64((1 << rest.lanes) - 1)))
        address = buffer.address(context, builder, args[0], args[1], count)
        address = builder.bitcast(address, kind.element.as_pointer())
        name = f"llvm.masked.expandload.{suffix(kind)}"
        other = constant(kind, 0) if buffer.half else builder.extract_value(args[3], 0)
        raw = call(builder, name, kind, address, mask, other)
        return cgutils.pack_array(builder, [buffer.widen(builder, raw)])

    return rest(buffer, WORD, WORD, rest), emit


@inline
def move(source: Buffer, p: int, out: Buffer, q: int, count: int, shape: Shape) -> None:
    """`out[q : q + count] = source[p : p + count]`. Within one buffer, `q` must not pass `p`."""
    for t in range(0, count, size(shape)):
        store(out, q + t, count - t, load_some(source, p + t, count - t, splat(shape, 0)))
