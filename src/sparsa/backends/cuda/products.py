"""A sparse matrix times dense ones."""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from sparsa.backends.cuda.bilinear import product
from sparsa.backends.cuda.elements import accumulator
from sparsa.backends.cuda.folding import Terms, fold
from sparsa.backends.cuda.launching import Recording, recorded
from sparsa.backends.cuda.moving import gathered
from sparsa.backends.cuda.passing import Rows, index_type, on_tensors, signed
from sparsa.backends.cuda.reductions import reduced
from sparsa.backends.cuda.segments import levels_of

STRIP_ELEMENTS = 1 << 24  # of the temporary that a product of several factors goes through


def _sum(run: Recording, layout: Rows, weights: Tensor, x: Tensor, out: Tensor) -> None:
    terms = Terms(x, layout.indices, weights.expand(-1, x.shape[1]), layout.order)
    kind = "max" if x.dtype is torch.bool else "sum"
    fold(run, kind, levels_of(layout), terms, out, accumulator(x.dtype))


@recorded
def _times_vector(run: Recording, layout: Rows, values: Tensor, x: Tensor) -> Tensor:
    out = run.empty((layout.count,), x.dtype)
    _sum(run, layout, values[:, None], x[:, None, None], out[:, None, None])
    return out


@recorded
def _times_matrices(run: Recording, layout: Rows, values: Tensor, x: Tensor) -> Tensor:
    out = run.empty((*x.shape[:-2], layout.count, x.shape[-1]), x.dtype)
    x, target = (z.transpose(0, 1) if z.ndim == 3 else z[:, None] for z in (x, out))
    _sum(run, layout, values[:, None], x, target)
    return out


@recorded
def _times_heads(run: Recording, layout: Rows, values: Tensor, x: Tensor) -> Tensor:
    out = run.empty((layout.count, *x.shape[1:]), x.dtype)
    _sum(run, layout, values, x, out)
    return out


def rows_together(x: Tensor) -> Tensor:
    """`x` with its last axis in one piece, so that a row is read in one go."""
    return x if x.stride(-1) <= 1 or x.shape[-1] == 1 else x.contiguous()


@on_tensors
def spmm(
    layout: Rows, values: Tensor, x: Tensor, axis: int, bias: Tensor | None, out: None
) -> Tensor:
    if x.ndim == 1:
        return product(_times_vector, layout, values, x)
    if values.ndim == 2:
        return product(_times_heads, layout, values, rows_together(x))
    if x.ndim == 3 or not axis:
        return product(_times_matrices, layout, values, rows_together(x))
    layer = product(_times_matrices, layout, values, x.T.contiguous()).T.contiguous()
    return layer if bias is None else layer.add_(bias)


@recorded
def _extremes(
    run: Recording, layout: Rows, kind: str, values: Tensor, x: Tensor, with_winners: bool
) -> Tensor | tuple[Tensor, Tensor]:
    out = run.empty((layout.count, *x.shape[1:]), x.dtype)
    winners = run.empty(out.shape, index_type(layout.nnz)) if with_winners else None
    terms = Terms(x, layout.indices, values, layout.order)
    # Integers wrap before they are compared.
    exact = accumulator(x.dtype) if x.is_floating_point() or x.dtype is torch.bool else x.dtype
    fold(run, kind, levels_of(layout), terms, out, exact, winners=winners)
    return out if winners is None else (out, winners)


@on_tensors
def extreme_spmm(
    kind: str, layout: Rows, values: Tensor, x: Tensor, with_winners: bool
) -> tuple[Tensor, ...]:
    extremes = _extremes(layout, kind, values, rows_together(x), with_winners)
    if not with_winners:
        return (extremes,)
    return extremes if layout.order is None else (extremes[0], layout.order[extremes[1]])


def _strips(rows: Sequence[Tensor], factors: Sequence[Tensor]) -> Iterator[Tensor]:
    """For a few columns at a time, the product of the rows that each entry meets."""
    step = STRIP_ELEMENTS // (len(rows[0]) + 1) + 1
    for k in range(0, factors[0].shape[1], step):
        met = [signed(x[:, k : k + step])[row] for row, x in zip(rows, factors, strict=True)]
        for x in met[1:]:
            met[0] *= x
        yield met[0]


@on_tensors
def mttkrp(groups: Rows, rows: Sequence[Tensor], values: Tensor, *factors: Tensor) -> Tensor:
    weights = signed(gathered(values, groups.order))[:, None]
    sums = [reduced("sum", groups, x.mul_(weights), True) for x in _strips(rows, factors)]
    return torch.cat(sums, 1).view(values.dtype)


@on_tensors
def sampled_product(rows: Sequence[Tensor], *factors: Tensor) -> Tensor:
    sums = (x.sum(1, dtype=x.dtype) for x in _strips(rows, factors))
    return functools.reduce(torch.add, sums).view(factors[0].dtype)
