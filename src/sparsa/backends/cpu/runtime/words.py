"""Raw 64-bit words for the launcher: memory by address, and calls into C."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import I32, I64, Emitted, call

WORD = types.int64


def _pointer(builder: ir.IRBuilder, address: ir.Value, kind: ir.Type = I64) -> ir.Value:
    return builder.inttoptr(address, kind.as_pointer())


def _element(builder: ir.IRBuilder, args: Any, kind: ir.Type = I64) -> ir.Value:
    return builder.gep(_pointer(builder, args[0], kind), [args[1]])


@intrinsic
def read_word(_: Any, address: Any, k: Any) -> Emitted:
    """Element `k` of the words at `address`."""
    return WORD(WORD, WORD), lambda context, builder, _, args: builder.load(_element(builder, args))


@intrinsic
def read_int(_: Any, address: Any, k: Any) -> Emitted:
    """Element `k` of the C ints at `address`."""
    return WORD(WORD, WORD), lambda context, builder, _, args: builder.sext(
        builder.load(_element(builder, args, I32)), I64
    )


@intrinsic
def write_word(_: Any, address: Any, k: Any, value: Any) -> Emitted:
    """Set element `k` of the words at `address`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(args[2], _element(builder, args))

    return types.none(WORD, WORD, WORD), emit


@intrinsic(prefer_literal=True)
def stack(_: Any, size: Any) -> Emitted:
    """The address of `size` bytes that last until the function returns."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        with builder.goto_entry_block():
            return builder.ptrtoint(builder.alloca(I64, size.literal_value // 8), I64)

    return WORD(size), emit


@intrinsic(prefer_literal=True)
def invoke(_: Any, function: Any, arguments: Any) -> Emitted:
    """Call the C function with this name or address on a tuple of words."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        words = cgutils.unpack_tuple(builder, args[1], len(arguments))
        if isinstance(function, types.StringLiteral):
            return call(builder, function.literal_value, I64, *words)
        kind = ir.FunctionType(I64, [I64] * len(words))
        return builder.call(_pointer(builder, args[0], kind), words)

    return WORD(function, arguments), emit


@intrinsic
def pause(_: Any) -> Emitted:
    """Tell the core that this is a wait, so that it favours its other hardware thread."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        if machine.X86:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none(), emit
