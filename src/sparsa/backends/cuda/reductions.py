"""Reducing groups of entries."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsa.backends.cuda.elements import accumulator
from sparsa.backends.cuda.folding import Fill, Terms, fold
from sparsa.backends.cuda.launching import Recording, recorded
from sparsa.backends.cuda.moving import full, gathered
from sparsa.backends.cuda.passing import Rows, count_up, on_tensors
from sparsa.backends.cuda.segments import levels_of
from sparsa.torch.adapter import NATIVE

_OF_BOOLEANS = {"sum": "max", "squares": "max", "prod": "min"}


def reduced(
    kind: str,
    groups: Rows,
    values: Tensor,
    ordered: bool,
    fill: Any = 0,
    length: int = 1,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`segment_reduce`. Values that are already `ordered` are not read through the `order`."""
    dtype, shape = dtype or values.dtype, (groups.count, *values.shape[1:])
    plain = kind in ("sum", "squares") and fill == 0
    if dtype.is_complex and not plain:
        values = values if ordered else gathered(values, groups.order)
        return _scanned(kind, groups, values.to(dtype), fill, length)
    x, real = (torch.view_as_real(values), dtype.to_real()) if dtype.is_complex else (values, dtype)
    x = x.reshape(len(x), 1, math.prod(x.shape[1:]))
    # A product is kept wide, so that a zero fill is not met by an overflow.
    exact = torch.float64 if kind == "prod" and real.is_floating_point else accumulator(real)
    value = None if plain else full((), fill, x, real).to(exact)
    kind = _OF_BOOLEANS.get(kind, kind) if real is torch.bool else kind
    out = _folded(groups, kind, x, ordered, value, length, real, exact)
    return torch.view_as_complex(out.view(*shape, 2)) if dtype.is_complex else out.view(shape)


@recorded
def _folded(
    run: Recording,
    groups: Rows,
    kind: str,
    x: Tensor,
    ordered: bool,
    value: Tensor | None,
    length: int,
    dtype: torch.dtype,
    exact: torch.dtype,
) -> Tensor:
    out = run.empty((groups.count, *x.shape[1:]), dtype)
    fill = None if value is None else Fill(value, groups.sizes, length)
    fold(
        run, kind, levels_of(groups), Terms(x, None if ordered else groups.order), out, exact, fill
    )
    return out


@on_tensors
def segment_reduce(
    kind: str, groups: Rows, values: Tensor, fill: Any, length: int, dtype: np.dtype | None
) -> Tensor:
    return reduced(kind, groups, values, False, fill, length, NATIVE.get(dtype))


def _scanned(kind: str, groups: Rows, values: Tensor, fill: Any, length: int) -> Tensor:
    """For complex numbers, whose parts do not combine apart: in steps that double in reach."""

    def combined(a: Tensor, b: Tensor) -> Tensor:
        if kind in ("sum", "prod"):
            return a + b if kind == "sum" else a * b
        x, y = (a, b) if kind == "max" else (b, a)
        beyond = (y.real > x.real) | ((y.real == x.real) & (y.imag > x.imag))
        return torch.where(~a.isnan() & (beyond | b.isnan()), b, a)

    out = full((groups.count, *values.shape[1:]), fill, values)
    if not groups.nnz:
        return out
    column = (-1, *[1] * (values.ndim - 1))
    places, sizes = count_up(groups.nnz, values), groups.sizes.reshape(column)
    left = (groups.indptr[1:][groups.owners] - places).reshape(column)
    for step in range((int(sizes.max()) - 1).bit_length()):
        later = values[(places + (1 << step)).clamp(max=groups.nnz - 1)]
        values = torch.where(left > 1 << step, combined(values, later), values)
    totals = values[groups.indptr[:-1].clamp(max=groups.nnz - 1)]
    totals = torch.where(sizes.long() < length, combined(out, totals), totals)
    return torch.where(sizes > 0, totals, out)
