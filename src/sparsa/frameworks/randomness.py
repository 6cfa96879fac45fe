"""Random numbers inside a function that a framework runs twice, or traces once and replays.

PyTorch's checkpoints restore its global generator before they recompute, and no other. A tracer
keeps whatever NumPy drew as a constant. Neither library is imported here unless it already is.
"""

import functools
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from sparsa import frameworks

_CHECKPOINT = "torch.utils.checkpoint"
_FUNCTION = "torch.autograd.function"  # which other libraries build their checkpoints on


def generator(rng: Any, operation: str) -> "np.random.Generator":
    """`np.random.default_rng(rng)`, which draws the same numbers when PyTorch recomputes."""
    stateful = np.random.Generator, np.random.BitGenerator, np.random.RandomState
    if rng is None or isinstance(rng, stateful):
        _refuse_tracers(operation)
        if rng is not None:
            refuse_recomputation(operation)
        elif _is_checkpointed(_CHECKPOINT, _FUNCTION):
            rng = frameworks.named("torch").seed()
    return np.random.default_rng(rng)


def refuse_recomputation(operation: str) -> None:
    """Refuse to draw from the caller's own generator inside a checkpoint."""
    if _is_checkpointed(_CHECKPOINT):
        raise RuntimeError(
            f"{operation}: torch.utils.checkpoint does not restore the generator given as rng, so "
            "the backward pass would draw other numbers; pass an integer seed, or leave rng out"
        )


def _is_checkpointed(*modules: str) -> bool:
    """Whether one of these modules of PyTorch's has called us, or is saving tensors for us."""
    if (torch := sys.modules.get("torch")) is None:
        return False
    if any(frame.f_globals.get("__name__") in modules for frame in _callers()):
        return True
    # A checkpoint made of module hooks, as in `torch.distributed`, is not among the callers.
    top = getattr(getattr(torch._C, "_autograd", None), "_top_saved_tensors_default_hooks", None)
    hooks = top(False) if top else None
    return hooks is not None and getattr(hooks[0], "__module__", None) == _CHECKPOINT


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _refuse_tracers(operation: str) -> None:
    if sys.modules.get("torch") is not None:
        frameworks.named("torch_tracers").refuse_recording(operation)
    if sys.modules.get("jax") is not None and _jax_probe().bind() is not None:
        raise TypeError(
            f"{operation}: JAX is tracing, as under jit or checkpoint, and would keep NumPy's "
            "random numbers as a constant; pass an integer seed, or to dropout a jax.random.key"
        )


@functools.cache
def _jax_probe() -> Any:
    """A primitive that gives None when it is run, and a tracer when it is traced."""
    from jax.core import ShapedArray
    from jax.extend.core import Primitive

    probe = Primitive("sparsa_probe")
    probe.def_impl(lambda: None)
    probe.def_abstract_eval(lambda: ShapedArray((), np.dtype(bool)))
    return probe
