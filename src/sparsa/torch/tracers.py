"""Refusing PyTorch's tracers and transforms, which cannot follow a kernel.

A kernel reads a tensor's memory behind PyTorch's back. A tracer would record its result as a
constant, and a tensor that only stands for numbers would be read as garbage.
"""

import sys
import threading
from collections.abc import Sequence

import torch
from torch.overrides import has_torch_function

from sparsa.torch.private import (
    any_dispatch_mode,
    any_transform,
    count_dispatch_modes,
    is_zeros_without_storage,
)

_NO_DISPATCH = torch.Tensor.__torch_dispatch__
_announcing = threading.local()


def require_eager(operands: Sequence[torch.Tensor], operation: str) -> None:
    """Refuse to read `operands` under a tracer. Modes that only watch are let through."""
    if (
        torch.jit.is_tracing()
        or count_dispatch_modes()
        or any_dispatch_mode()
        or has_torch_function(operands)
    ):
        refuse_recording(operation)
        for x in operands:
            in_memory(x, operation)
        _announce(operands)


def require_real_results(x: torch.Tensor) -> None:
    """Refuse to work on the GPU of `x` while new tensors may be stand-ins, as fake ones are.

    Indices are tensors there, and a pattern would keep the stand-ins for later calls.
    """
    if any_transform():
        raise transformed("sparsa")
    if count_dispatch_modes():
        require_eager((x,), "sparsa")


def refuse_recording(operation: str) -> None:
    """Raise if one of PyTorch's own tracers is recording a graph."""
    if torch.jit.is_tracing():
        raise recorded("torch.jit.trace", operation)
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies is not None and proxies.get_proxy_mode() is not None:
        raise recorded("make_fx or torch.export", operation)


def in_memory(x: torch.Tensor, operation: str) -> torch.Tensor:
    """`x` as a tensor whose numbers are those in its storage. One that has none is refused."""
    if type(x).__torch_dispatch__ is not _NO_DISPATCH:
        raise RuntimeError(
            f"{operation}: a sparse kernel reads a tensor's memory, but a {type(x).__name__} "
            "defines its own operations; pass an ordinary tensor"
        )
    try:
        if x.untyped_storage().data_ptr() or not x.numel():
            return x
    except RuntimeError:
        if is_zeros_without_storage(x):
            return x.clone()
        raise transformed(operation) from None
    raise RuntimeError(
        f"{operation}: a sparse kernel reads a tensor's memory, but this one has none: "
        "it is on the meta device, or its storage was freed"
    )


def transformed(operation: str) -> RuntimeError:
    """The error for a call under `torch.func` or a batched backward pass."""
    return RuntimeError(
        f"{operation}: sparse kernels do not run under torch.func (vmap, grad, jvp, "
        "functionalize) or with batched gradients; use torch.autograd, and a loop or a batch axis"
    )


def recorded(tracer: str, operation: str) -> RuntimeError:
    """The error for a call under a `tracer`."""
    return RuntimeError(
        f"{operation}: {tracer} would record sparsa's result as a constant; use torch.compile"
    )


def _announce(operands: Sequence[torch.Tensor]) -> None:
    """Show the active modes an operator that stands for the read.

    Nothing tells a mode that watches from one that records. The operator does nothing now and
    raises when it is run again, so the first kind works and the second fails on replay.
    """
    _announcing.now = True
    try:
        torch.ops.sparsa.read.default(list(operands))
    finally:
        _announcing.now = False


def _read(operands: Sequence[torch.Tensor]) -> None:
    if not getattr(_announcing, "now", False):
        raise recorded("the mode that made this trace", "sparsa")


def _read_fake(operands: Sequence[torch.Tensor]) -> None:
    raise RuntimeError("sparsa's kernels need real numbers, and do not run under FakeTensorMode")


torch.library.define("sparsa::read", "(Tensor[] operands) -> ()")
torch.library.impl("sparsa::read", "default", _read)
torch.library.register_fake("sparsa::read", _read_fake)
