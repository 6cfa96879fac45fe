"""Moving values along their first axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsa.backends.cuda.passing import narrow, on_tensors, signed
from sparsa.torch.adapter import NUMPY, filled


def gathered(values: Tensor, positions: Tensor | None) -> Tensor:
    """`values[positions]`, or `values` for None."""
    return values if positions is None else signed(values)[positions].view(values.dtype)


def full(shape: Sequence[int], fill: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A new tensor of `fill`, on the device of `like` and by default in its dtype."""
    return filled(tuple(shape), np.full((), fill, NUMPY[dtype or like.dtype]), like.device)


@on_tensors
def gather(values: Tensor, positions: Tensor, fill: Any) -> Tensor:
    if fill is None:
        return gathered(values, positions)
    if not len(values):
        return full((len(positions), *values.shape[1:]), fill, values)
    # Position -1 reads the last entry, which is then replaced.
    absent = (positions < 0).reshape(-1, *[1] * (values.ndim - 1))
    elements = torch.where(absent, signed(full((), fill, values)), signed(values)[positions])
    return elements.view(values.dtype)


@on_tensors
def scatter(values: Tensor, positions: Tensor, length: int, fill: Any) -> Tensor:
    shape = length, *values.shape[1:]
    out = values.new_empty(shape) if fill is None else full(shape, fill, values)
    signed(out)[positions] = signed(values)
    return out


@on_tensors
def put(values: Tensor, positions: Tensor, into: Tensor) -> Tensor:
    signed(into)[positions] = signed(values)
    return into


@on_tensors
def contiguous(x: Tensor) -> Tensor:
    return x.contiguous()


@on_tensors
def concatenate(offsets: Sequence[int] | None, bound: int, *parts: Tensor) -> Tensor:
    if offsets is not None:
        parts = tuple(narrow(part, bound) + k for part, k in zip(parts, offsets, strict=True))
    return torch.cat(parts)
