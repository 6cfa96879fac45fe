"""The floating-point mode of a thread: how it rounds, and whether it flushes subnormals to zero.

XLA flushes on its threads, PyTorch does on request, and a new thread inherits its starter's mode.
A result must not depend on which thread ran a piece, so every thread runs pieces in IEEE's default
mode, and then goes back to the mode that it had. Reading the mode takes a few cycles.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import I32, I64, Emitted, call

# The register is MXCSR on x86, where it also holds the error flags, and FPCR on Arm.
DEFAULT, ERROR_FLAGS = (0x1F80, 0x3F) if machine.X86 else (0, 0)


@intrinsic
def enter_default_mode(_: Any) -> Emitted:
    """Put this thread in the default mode. Returns what to pass to `restore_mode`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        mode = _read(builder)
        _write_unless_default(builder, mode, I64(DEFAULT))
        return mode

    return types.int64(), emit


@intrinsic
def restore_mode(_: Any, mode: Any) -> Emitted:
    """Undo `enter_default_mode`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        _write_unless_default(builder, args[0], args[0])

    return types.none(types.int64), emit


def _read(builder: ir.IRBuilder) -> ir.Value:
    if machine.X86:
        slot = cgutils.alloca_once(builder, I32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
        return builder.zext(builder.load(slot), I64)
    return call(builder, "llvm.aarch64.get.fpcr", I64) if machine.ARM else I64(DEFAULT)


def _write_unless_default(builder: ir.IRBuilder, mode: ir.Value, value: ir.Value) -> None:
    """Set the register to `value`. That is slow, so it is skipped if `mode` is the default."""
    differs = builder.icmp_unsigned("!=", builder.and_(mode, I64(~ERROR_FLAGS)), I64(DEFAULT))
    with builder.if_then(differs, likely=False):
        if machine.X86:
            slot = cgutils.alloca_once_value(builder, builder.trunc(value, I32))
            call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
        elif machine.ARM:
            call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), value)
