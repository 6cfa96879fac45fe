"""Raw 64-bit words for the launcher: memory by address, atomics and calls into C."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import I32, I64, Emitted, call

WORD = types.int64


def _pointer(builder: ir.IRBuilder, address: ir.Value, kind: ir.Type = I64) -> ir.Value:
    return builder.inttoptr(address, kind.as_pointer())


@intrinsic
def peek(_: Any, address: Any) -> Emitted:
    """The word at `address`, and with it whatever was written before that word was."""
    return WORD(WORD), lambda c, b, s, args: b.load_atomic(_pointer(b, args[0]), "acquire", 8)


@intrinsic
def peek32(_: Any, address: Any) -> Emitted:
    """The C int at `address`."""
    return WORD(WORD), lambda c, b, s, args: b.sext(b.load(_pointer(b, args[0], I32)), I64)


@intrinsic
def poke(_: Any, address: Any, value: Any) -> Emitted:
    """Write the word at `address`, after everything written so far."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store_atomic(args[1], _pointer(builder, args[0]), "release", 8)

    return types.none(WORD, WORD), emit


@intrinsic(prefer_literal=True)
def update(_: Any, operation: Any, address: Any, value: Any) -> Emitted:
    """Atomically "add" to or "xchg" the word at `address`; returns what it held."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        target = _pointer(builder, args[1])
        return builder.atomic_rmw(operation.literal_value, target, args[2], "seq_cst")

    return WORD(operation, WORD, WORD), emit


@intrinsic
def replace(_: Any, address: Any, expected: Any, value: Any) -> Emitted:
    """Atomically write `value` if the word holds `expected`; returns whether it did."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        outcome = builder.cmpxchg(_pointer(builder, args[0]), args[1], args[2], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(WORD, WORD, WORD), emit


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
