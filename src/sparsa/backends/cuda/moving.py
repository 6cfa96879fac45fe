"""Moving values along their first axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsa.backends.cuda.passing import narrow, primitive, signed
from sparsa.frameworks.torch import NUMPY, filled


def gathered(values: Tensor, positions: Tensor | None) -> Tensor:
    """`values[positions]`, or `values` for None."""
    return values if positions is None else signed(values)[positions].view(values.dtype)


def full(shape: Sequence[int], fill: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A new tensor of `fill`, on the device of `like` and by default in its dtype."""
    return filled(tuple(shape), np.full((), fill, NUMPY[dtype or like.dtype]), like.device)


@primitive
def take(values: Tensor, positions: Tensor, fill: Any) -> Tensor:
    if fill is None:
        return gathered(values, positions)
    if not len(values):
        return full((len(positions), *values.shape[1:]), fill, values)
    # Position -1 reads the last entry, which is then replaced.
    absent = (positions < 0).reshape(-1, *[1] * (values.ndim - 1))
    found = torch.where(absent, signed(full((), fill, values)), signed(values)[positions])
    return found.view(values.dtype)


@primitive
def scatter(values: Tensor, positions: Tensor, length: int, fill: Any) -> Tensor:
    shape = length, *values.shape[1:]
    out = values.new_empty(shape) if fill is None else full(shape, fill, values)
    signed(out)[positions] = signed(values)
    return out


@primitive
def put(values: Tensor, positions: Tensor, into: Tensor) -> Tensor:
    signed(into)[positions] = signed(values)
    return into


@primitive
def contiguous(x: Tensor) -> Tensor:
    return x.contiguous()


@primitive
def concatenate(parts: Sequence[Tensor], offsets: Sequence[int] | None, bound: int) -> Tensor:
    if offsets is not None:
        parts = [narrow(part, bound) + k for part, k in zip(parts, offsets, strict=True)]
    return torch.cat(list(parts))
