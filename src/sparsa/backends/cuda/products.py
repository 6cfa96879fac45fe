"""A sparse matrix times dense ones."""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from sparsa.backends.cuda.bilinear import product
from sparsa.backends.cuda.folding import Terms, fold
from sparsa.backends.cuda.launching import accumulator
from sparsa.backends.cuda.moving import gathered
from sparsa.backends.cuda.passing import Rows, narrow, primitive, signed
from sparsa.backends.cuda.reductions import reduced
from sparsa.backends.cuda.segments import levels_of

STRIP_ELEMENTS = 1 << 24  # of the temporary that a product of several factors goes through


def multiply(layout: Rows, values: Tensor, x: Tensor, heads_first: bool = False) -> Tensor:
    """`head_spmm`. The result may have its heads first, in memory and in shape."""

    def real(values: Tensor, x: Tensor) -> Tensor:
        _, heads, width = x.shape
        out = x.new_empty(
            (heads, layout.count, width) if heads_first else (layout.count, heads, width)
        )
        terms = Terms(x, layout.indices, values.expand(-1, heads), layout.order)
        kind, target = "max" if x.dtype is torch.bool else "sum", out.transpose(0, int(heads_first))
        fold(kind, levels_of(layout), terms, target, accumulator(x.dtype))
        return out

    return product(real, values, rows_together(x))


def rows_together(x: Tensor) -> Tensor:
    """`x` with its last axis in one piece, so that a row is read in one go."""
    return x if x.stride(-1) <= 1 or x.shape[-1] == 1 else x.contiguous()


@primitive
def spmv(layout: Rows, values: Tensor, x: Tensor) -> Tensor:
    return multiply(layout, values[:, None], x[:, None, None]).reshape(-1)


@primitive
def spmm(layout: Rows, values: Tensor, x: Tensor, out: None) -> Tensor:
    return multiply(layout, values[:, None], x.transpose(0, 1), heads_first=True)


head_spmm = primitive(multiply)


@primitive
def extreme_spmm(
    kind: str, layout: Rows, values: Tensor, x: Tensor, with_winners: bool
) -> tuple[Tensor, ...]:
    out = x.new_empty((layout.count, *x.shape[1:]))
    index = narrow(layout.indptr[:0], layout.nnz).dtype
    winners = torch.empty_like(out, dtype=index) if with_winners else None
    terms = Terms(rows_together(x), layout.indices, values, layout.order)
    # Integers wrap before they are compared.
    exact = accumulator(x.dtype) if x.is_floating_point() or x.dtype is torch.bool else x.dtype
    fold(kind, levels_of(layout), terms, out, exact, winners=winners)
    if winners is None:
        return (out,)
    return out, winners if layout.order is None else layout.order[winners]


def _strips(rows: Sequence[Tensor], factors: Sequence[Tensor]) -> Iterator[Tensor]:
    """For a few columns at a time, the product of the rows that each entry meets."""
    step = STRIP_ELEMENTS // (len(rows[0]) + 1) + 1
    for k in range(0, factors[0].shape[1], step):
        met = [signed(x[:, k : k + step])[own] for own, x in zip(rows, factors, strict=True)]
        for x in met[1:]:
            met[0] *= x
        yield met[0]


@primitive
def mttkrp(
    groups: Rows, values: Tensor, rows: Sequence[Tensor], factors: Sequence[Tensor]
) -> Tensor:
    weights = signed(gathered(values, groups.order))[:, None]
    sums = [reduced("sum", groups, x.mul_(weights), None) for x in _strips(rows, factors)]
    return torch.cat(sums, 1).view(values.dtype)


@primitive
def sampled_product(rows: Sequence[Tensor], factors: Sequence[Tensor]) -> Tensor:
    sums = (x.sum(1, dtype=x.dtype) for x in _strips(rows, factors))
    return functools.reduce(torch.add, sums).view(factors[0].dtype)
