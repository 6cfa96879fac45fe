"""Answering Ctrl-C within one item of a kernel, such as an enormous row."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime import launcher, private, team
from sparsa.backends.cpu.runtime.buffers import I64, Emitted
from sparsa.backends.cpu.runtime.mailboxes import Team


@intrinsic
def allow_interrupt(_: Any, steps: Any) -> Emitted:
    """Count `steps` of work. After enough of them, leave the kernel if a signal handler raises.

    Each place that calls this keeps its own count, from the start of its function.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        with builder.goto_entry_block():
            credit = builder.alloca(I64)
            builder.store(I64(launcher.UNATTENDED), credit)
        left = builder.sub(builder.load(credit), args[0])
        builder.store(left, credit)
        with builder.if_then(builder.icmp_signed("<", left, I64(0)), likely=False):
            builder.store(I64(launcher.UNATTENDED), credit)
            with builder.if_then(_attend(builder), likely=False):
                private.emit_raise(context, builder, KeyboardInterrupt)

    return types.none(types.int64), emit


def _attend(builder: ir.IRBuilder) -> ir.Value:
    """Call `launcher.attend`, which is in place for any job that is worth several threads."""
    kind = ir.FunctionType(I64, [I64] * 3)
    symbol = cgutils.get_or_insert_function(builder.module, kind, team.SYMBOL)
    address = builder.ptrtoint(symbol, I64)
    field = builder.add(address, I64(Team.attend.offset))
    attend = builder.load(builder.inttoptr(field, kind.as_pointer().as_pointer()))
    return builder.icmp_signed("!=", builder.call(attend, [address, I64(0), I64(0)]), I64(0))
