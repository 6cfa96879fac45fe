"""A module that holds the pattern of a matrix as plain buffers.

PyTorch's tools move, swap and overwrite buffers along with the parameters, and tell the module
nothing. So the `Pattern` is built and checked anew whenever the buffers show a change.
"""

import contextlib
import math
import operator
from typing import Any, Self

import numpy as np
import torch

from sparsa.core.pattern import Pattern
from sparsa.dense import arrays
from sparsa.ops.create import csr
from sparsa.torch import private

STRUCTURE = ("shape", "indptr", "indices")
SAMPLES = 64  # indices that are read at each use, since a write through `.data` bumps no version
DRIFT = 2**-10  # of an integer, that thousands of steps of averaging in float32 can lose
FEW = 16  # stored or absent positions, below which chance can make two patterns look alike


class Patterned(torch.nn.Module):
    """The `pattern` of the parameter `values`, in the buffers `shape`, `indptr` and `indices`."""

    values: torch.nn.Parameter
    _pattern: Pattern

    @property
    def pattern(self) -> Pattern:
        """The stored positions of the weight."""
        buffers = self._structure()
        if _stamp(buffers) != self._stamp:
            in_place = all(map(operator.is_, buffers, self._stamped))
            self._pattern = _reread(buffers, self._pattern, in_place)
            self._note(buffers)
        return self._pattern

    @pattern.setter
    def pattern(self, pattern: Pattern) -> None:
        device = "cpu" if self.values.is_meta else self.values.device
        with torch.inference_mode(False):
            for name, numbers in zip(STRUCTURE, _numbers(pattern), strict=True):
                self.register_buffer(name, torch.from_numpy(numbers.copy()).to(device))
        self._pattern = pattern
        self._note(self._structure())

    def _structure(self) -> list[Any]:
        return [self._buffers[name] for name in STRUCTURE]

    def _note(self, buffers: list[torch.Tensor]) -> None:
        # While they are held, no other tensor can come to have their stamp.
        self._stamp, self._stamped = _stamp(buffers), buffers

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        # `to_empty` would wipe the buffers, and `type` make floats of them.
        pattern, before = self.pattern, self._structure()
        super()._apply(*args, **kwargs)
        if any(map(operator.is_not, before, self._structure())):
            self.pattern = pattern
        return self

    def _save_to_state_dict(self, *args: Any) -> None:
        _ = self.pattern  # which repairs the buffers, or refuses them
        super()._save_to_state_dict(*args)


def _numbers(pattern: Pattern) -> list[np.ndarray]:
    pattern = pattern._on_device(None)
    return [np.array(pattern.shape), pattern.indptr, pattern.indices]


def _stamp(buffers: list[torch.Tensor]) -> list[Any]:
    """What differs once `buffers` are swapped or written to. Inference tensors count no writes."""
    stamps = [
        object() if x.is_inference() else (x.data_ptr(), private.version_of(x)) for x in buffers
    ]
    if (indices := buffers[-1]).is_cpu:
        stamps.append(indices.numpy(force=True)[:: -(-indices.numel() // SAMPLES) or 1].tobytes())
    return stamps


def _reread(buffers: list[torch.Tensor], current: Pattern, in_place: bool) -> Pattern:
    """The pattern in `buffers`, which held `current` if they were changed `in_place`."""
    # `DistributedDataParallel` rewrites them at each step, so they are compared where they lie.
    there = current._on_device(arrays.device_of(buffers[-1]))
    pairs = zip(buffers[1:], (there.indptr, there.indices), strict=True)
    if tuple(buffers[0].tolist()) == current.shape and all(
        x.shape == y.shape and (arrays.as_plain(x, "Linear") == y).all() for x, y in pairs
    ):
        return current
    old, new = _numbers(current), [x.numpy(force=True) for x in buffers]
    if not (in_place and _is_rounded(old, new)):
        return _checked(*new)
    if min(current.nnz, math.prod(current.shape) - current.nnz) < FEW:
        with contextlib.suppress(ValueError):
            if _checked(*new).shape == current.shape:
                raise RuntimeError(
                    "Linear: its indices were overwritten, either with another pattern or with a "
                    "rounded average; use load_state_dict, and average floating tensors alone"
                )
    with torch.inference_mode():
        for buffer, numbers in zip(buffers, old, strict=True):
            buffer.copy_(torch.tensor(numbers))
    return current


def _checked(shape: np.ndarray, indptr: np.ndarray, indices: np.ndarray) -> Pattern:
    try:
        pattern = csr(indptr, indices, True, shape.tolist()).pattern
    except ValueError as error:
        raise ValueError(f"Linear: its buffers hold no pattern: {error}") from error
    if not np.array_equal(pattern.indices, indices):
        raise ValueError("Linear: its buffer `indices` must increase within each row")
    return pattern


def _is_rounded(old: list[np.ndarray], new: list[np.ndarray]) -> bool:
    """Whether `new` is what a moving average of a whole model leaves of the integers `old`.

    That is computed in floats and truncated. It lowers numbers a little, and equal ones alike.
    """
    for x, y in zip(old, new, strict=True):
        if x.shape != y.shape or (abs(x - y - 0.5) > 0.5 + DRIFT * x).any():
            return False
    table = np.empty(old[0][1], new[2].dtype)
    table[old[2]] = new[2]
    return np.array_equal(table[old[2]], new[2])
