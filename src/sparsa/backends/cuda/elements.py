"""The type that a kernel computes in, and where the elements of a dense operand lie."""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.dense import dtypes

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = {
    torch.float32: tl.float32,
    torch.float64: tl.float64,
    **{getattr(torch, name): getattr(tl, name) for name in _INTEGERS},
}


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The type that a kernel computes real values of `dtype` in."""
    if dtype.is_floating_point:
        return torch.promote_types(dtype, torch.float32)
    return dtype if dtype is torch.uint64 else torch.int64


@triton.jit
def converted(x: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    """`x.to(TYPE)`. Half precision converts only to and from float32."""
    if x.dtype.is_fp16() or x.dtype.is_bf16() or TYPE.is_fp16() or TYPE.is_bf16():
        x = x.to(tl.float32)
    return x.to(TYPE)


def strided(**operands: Tensor) -> dict[str, Any]:
    """The arguments `x`, `x_row`, `x_head` and `x_step` for each `x` of (rows, heads, width).

    `UNIT` divides their width and the starts of their rows.
    """
    arguments: dict[str, Any] = dict(operands)
    unit = 8
    for name, x in operands.items():
        row, head, step = (s if n > 1 else 0 for s, n in zip(x.stride(), x.shape, strict=True))
        arguments |= {f"{name}_row": row, f"{name}_head": head, f"{name}_step": step}
        unit = math.gcd(unit, row, head, x.shape[2])
    return arguments | {"UNIT": unit}


def offset_type(x: Tensor) -> tl.dtype:
    """The narrowest integer that holds the start of every row of `x`."""
    return tl.int32 if len(x) * max(x.stride(0), 1) <= dtypes.INT32_MAX else tl.int64


@triton.jit
def in_units(n: tl.tensor, UNIT: tl.constexpr) -> tl.tensor:
    """`n`, which `UNIT` divides. Triton itself notices only multiples of 16."""
    return n // UNIT * UNIT
