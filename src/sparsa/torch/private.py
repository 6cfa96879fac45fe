"""Every private name of PyTorch's that sparsa uses. `tests/torch/test_private.py` checks each.

A release may lack any of them. Those that every call needs have a fallback, which is slower and as
safe. The others raise, inside a hook whose failure is reported when its feature is used.
"""

import sys
from collections.abc import Iterable
from types import CodeType, ModuleType
from typing import Any

import torch
from torch.autograd import forward_ad

count_dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 1)
"""How many dispatch modes this thread is in."""

any_dispatch_mode = getattr(
    sys.modules.get("torch.utils._python_dispatch"), "is_in_torch_dispatch_mode", lambda: True
)
"""Whether any mode is active, those that run before the dispatcher included."""

any_transform = getattr(torch._C, "_are_functorch_transforms_active", lambda: False)
"""Whether a transform of `torch.func` is active."""

LIBRARY = torch._C.__file__
"""The shared library through which PyTorch's OpenMP runtime is found."""


def in_forward_mode() -> bool:
    """Whether tensors may have tangents."""
    return getattr(forward_ad, "_current_level", 0) >= 0


def base_of(x: torch.Tensor) -> torch.Tensor:
    """The tensor that `x` is a view of, or `x` itself."""
    return x if x._base is None else x._base


def version_of(x: torch.Tensor) -> int:
    """A number that each change of `x` in place raises."""
    return x._version


def is_zeros_without_storage(x: torch.Tensor) -> bool:
    """Whether `x` is one of those that autograd hands out, as the gradient of `sgn` for one."""
    return getattr(x, "_is_zerotensor", bool)()


def saved_tensors_hooks() -> Any:
    """The innermost pair of hooks that pack and unpack saved tensors, or None."""
    top = getattr(getattr(torch._C, "_autograd", None), "_top_saved_tensors_default_hooks", None)
    return top(False) if top else None


def without_subclasses() -> Any:
    """A context in which `__torch_function__` is not called for subclasses."""
    return torch._C.DisableTorchFunctionSubclass()


def collate_functions() -> dict[Any, Any]:
    """The table of types that the documentation of `default_collate` names."""
    return torch.utils.data._utils.collate.default_collate_fn_map


def hide_from_dynamo(dynamo: ModuleType, package: str, codes: Iterable[CodeType]) -> None:
    """Make `torch.compile` run the `codes` of `package`, and all that they call, as written."""
    dynamo.trace_rules.add(package)
    skip = dynamo.types.FrameAction.SKIP
    strategy = dynamo.types.FrameExecStrategy(skip, skip)
    for code in codes:
        dynamo.eval_frame.set_code_exec_strategy(code, strategy)


def uncoalesced(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The indices and values of a COO tensor as they are stored, without its gradient."""
    return x._indices(), x._values()
