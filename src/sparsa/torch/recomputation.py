"""Random numbers inside a checkpoint, which PyTorch runs a second time in the backward pass.

Checkpoints restore PyTorch's global generator before they recompute, and no other.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

from sparsa.dense import dtypes
from sparsa.torch import private
from sparsa.torch.tracers import refuse_recording

_CHECKPOINT = "torch.utils.checkpoint"
_FUNCTION = "torch.autograd.function"  # which other libraries build their checkpoints on


def seed_for(rng: Any, operation: str) -> list[int] | None:
    """Inside a checkpoint, a seed for NumPy from the global generator, in place of no `rng`."""
    refuse_recording(operation)
    if rng is not None:
        refuse_recomputation(operation)
    elif _is_checkpointed(_CHECKPOINT, _FUNCTION):
        return torch.randint(dtypes.INT64_MAX, (2,), device="cpu").tolist()
    return None


def refuse_recomputation(operation: str) -> None:
    """Refuse to draw from the caller's own generator inside a checkpoint."""
    if _is_checkpointed(_CHECKPOINT):
        raise RuntimeError(
            f"{operation}: torch.utils.checkpoint does not restore the generator given as rng, so "
            "the backward pass would draw other numbers; pass an integer seed, or leave rng out"
        )


def _is_checkpointed(*modules: str) -> bool:
    """Whether one of these modules of PyTorch's has called us, or is saving tensors for us."""
    if any(frame.f_globals.get("__name__") in modules for frame in _callers()):
        return True
    # A checkpoint made of module hooks, as in `torch.distributed`, is not among the callers.
    hooks = private.saved_tensors_hooks()
    return hooks is not None and getattr(hooks[0], "__module__", None) == _CHECKPOINT


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back
