"""Sets of lanes as the bits of an integer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import I1, I8, I32, I64, Buffer, Emitted, call, constant
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.runtime.words import WORD
from sparsa.backends.cpu.simd.vectors import repeat, shuffle

BYTES = ir.VectorType(I8, 64)
SLACK = 16  # how far past its last position `list_bits` may write


@intrinsic
def ones(_: Any, bits: Any) -> Emitted:
    """How many bits are set."""
    return WORD(WORD), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest(_: Any, bits: Any) -> Emitted:
    """The number of the lowest bit that is set. There must be one."""
    return WORD(WORD), lambda context, builder, signature, args: builder.cttz(args[0], I1(1))


@intrinsic
def set_flags(_: Any, flags: Buffer, offset: Any) -> Emitted:
    """Which of the 64 bytes from `flags[offset]` on are not 0."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address = flags.address(context, builder, args[0], args[1], I64(64))
        run = builder.load(builder.bitcast(address, BYTES.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", run, constant(BYTES, 0)), I64)

    return WORD(flags, WORD), emit


@intrinsic
def list_bits(_: Any, out: Buffer, offset: Any, bits: Any, base: Any) -> Emitted:
    """Write `base` plus the number of each set bit from `out[offset]` on, and up to `SLACK` more.

    Writing a fixed number at a time keeps the loop predictable.
    """
    element = ir.IntType(8 * out.itemsize)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        buffer, start, word, first = args
        first = builder.trunc(first, element)
        count = 16 if machine.BYTE_COMPRESS else 4
        kind = ir.VectorType(element, count)
        if machine.BYTE_COMPRESS:
            mask = builder.bitcast(word, ir.VectorType(I1, 64))
            arguments = ir.Constant(BYTES, list(range(64))), mask, constant(BYTES, 0)
            word = call(builder, "llvm.experimental.vector.compress.v64i8", BYTES, *arguments)
        stop = builder.add(start, builder.ctpop(args[2]))
        before, loop, after = (
            builder.block,
            builder.append_basic_block(),
            builder.append_basic_block(),
        )
        builder.branch(loop)
        builder.position_at_end(loop)
        p, rest = builder.phi(I64), builder.phi(word.type)
        if machine.BYTE_COMPRESS:
            numbers = builder.zext(shuffle(builder, rest, rest, range(count)), kind)
            later = shuffle(builder, rest, rest, range(count, count + 64))
        else:
            numbers, later = ir.Constant(kind, ir.Undefined), rest
            for k in range(count):
                number = builder.trunc(builder.cttz(later, I1(0)), element)
                numbers = builder.insert_element(numbers, number, I32(k))
                later = builder.and_(later, builder.sub(later, I64(1)))
        address = builder.bitcast(
            out.address(context, builder, buffer, p, I64(count)), kind.as_pointer()
        )
        builder.store(builder.add(numbers, repeat(builder, [first], count)), address, align=1)
        following = builder.add(p, I64(count))
        for phi, initial, then in ((p, start, following), (rest, word, later)):
            phi.add_incoming(initial, before)
            phi.add_incoming(then, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, stop), loop, after)
        builder.position_at_end(after)

    return types.none(out, WORD, WORD, WORD), emit


@inline
def list_bits_before(out: Buffer, offset: int, end: int, bits: int, base: int) -> None:
    """`list_bits` without a write from `out[end]` on, which belongs to another thread."""
    if offset + ones(bits) + SLACK <= end:
        list_bits(out, offset, bits, base)
    else:
        for q in range(offset, offset + ones(bits)):
            out[q], bits = base + lowest(bits), bits & (bits - 1)
