"""Between the arrays and layouts that primitives exchange, and the tensors that kernels take."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from sparsa.backends.cuda.array import OnDevice, to_tensor
from sparsa.dense import dtypes
from sparsa.primitives.layouts import Groups, Layout, Rulebook
from sparsa.torch.adapter import NATIVE

Plan = TypeVar("Plan")

# PyTorch can hold these, but do little else with them. Moves, sums and products ignore the sign.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class Rows:
    """`Groups` or a `Layout`, with tensors on `device` for its arrays."""

    def __init__(self, groups: Any, device: torch.device) -> None:
        self.groups, self.device, self.count, self.nnz = groups, device, groups.count, groups.nnz

    indptr = property(lambda self: self._tensor("indptr"))
    indices = property(lambda self: self._tensor("indices"))
    order = property(lambda self: self._tensor("order"))
    columns = property(lambda self: self.groups.shape[1])
    T = property(lambda self: Rows(self.groups.T, self.device))

    def _tensor(self, name: str) -> Tensor | None:
        array = getattr(self.groups, name)
        return None if array is None else to_tensor(array, self.device).contiguous()

    def planned(self, key: Hashable, build: Callable[[], Plan]) -> Plan:
        """`build()`, which depends on the indices alone, kept with them."""
        plans, key = self.groups.plans, (key, self.device)
        if key not in plans:
            plans[key] = build()
        return plans[key]

    @property
    def sizes(self) -> Tensor:
        """The length of each row."""
        return self.planned("sizes", self.indptr.diff)

    @property
    def owners(self) -> Tensor:
        """The row of each place."""
        return self.planned("owners", lambda: repeats(self.sizes, self.nnz))


def on_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of tensors and `Rows`, made to take and give what a back end does."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        for x in reversed(arguments):
            if (device := _device_in(x)) is not None:
                break
        # Triton launches on the current device, on that one's current stream.
        if device.index is not None and device.index != torch.cuda.current_device():
            with torch.cuda.device(device):
                return call(*arguments)
        unwrapped = [
            x.tensor if type(x) is OnDevice and x.device == device else _unwrapped(x, device)
            for x in arguments
        ]
        return _wrapped(function(*unwrapped))

    return call


def as_layout(indptr: Tensor, indices: Tensor, columns: int) -> Layout:
    """A new matrix."""
    parts = narrow(indptr, len(indices)), narrow(indices, columns - 1)
    return Layout(OnDevice(parts[0]), OnDevice(parts[1]), columns)


def index_type(largest: int) -> torch.dtype:
    """The narrowest type of index that holds `largest`."""
    return NATIVE[dtypes.index_dtype(largest)]


def narrow(indices: Tensor, largest: int) -> Tensor:
    """`indices` in the `index_type` of `largest`."""
    return indices.to(index_type(largest))


def count_up(stop: int, like: Tensor) -> Tensor:
    """The int64 below `stop`, on the device of `like`."""
    return torch.arange(stop, device=like.device)


def running_total(counts: Tensor) -> Tensor:
    """The `indptr` of groups of these sizes, as int64."""
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def repeats(counts: Tensor, total: int) -> Tensor:
    """Each position in `counts`, that many times. Knowing the `total` spares a wait for the GPU."""
    counts = counts.int() if max(total, len(counts)) <= dtypes.INT32_MAX else counts.long()
    return torch.repeat_interleave(counts, output_size=total)


def signed(x: Tensor) -> Tensor:
    """The same bits, in a dtype that PyTorch can work with."""
    return x.view(_SIGNED[x.dtype]) if x.dtype in _SIGNED else x


def _device_in(x: Any) -> Any:
    if type(x) is OnDevice:
        return x.device
    if isinstance(x, Groups):
        return _device_in(x.indptr)
    return next(filter(None, map(_device_in, x)), None) if isinstance(x, (list, tuple)) else None


def _unwrapped(x: Any, device: torch.device) -> Any:
    if isinstance(x, (OnDevice, np.ndarray)):
        return to_tensor(x, device)
    if isinstance(x, Groups):
        return Rows(x, device)
    if isinstance(x, Rulebook):
        return Rulebook(
            x.indptr, to_tensor(x.targets, device), to_tensor(x.sources, device), x.shape
        )
    return [_unwrapped(part, device) for part in x] if isinstance(x, (list, tuple)) else x


def _wrapped(x: Any) -> Any:
    if isinstance(x, Tensor):
        return OnDevice(x)
    return type(x)(map(_wrapped, x)) if type(x) in (list, tuple) else x
