"""Sorting and merging indices, on PyTorch's sort and scan."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparsa.backends.cuda.moving import gathered
from sparsa.backends.cuda.passing import (
    Rows,
    count_up,
    narrow,
    on_tensors,
    repeats,
    running_total,
)
from sparsa.backends.cuda.searching import search
from sparsa.dense.dtypes import INT64_MAX


def starts_of(rows: Tensor, count: int) -> Tensor:
    """The `indptr` of sorted row numbers."""
    rows = narrow(rows, count).contiguous()
    return narrow(torch.searchsorted(rows, count_up(count + 1, rows).to(rows.dtype)), len(rows))


def runs(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The `indptr` of runs of `counts[i]` numbers from `starts[i]`, each one's `i`, and they."""
    indptr = running_total(counts)
    owners = repeats(counts, int(indptr[-1]))
    numbers = count_up(len(owners), owners) + (starts - indptr[:-1])[owners]
    return narrow(indptr, len(owners)), owners, numbers


def _keys(coords: Sequence[Tensor], lengths: Sequence[int]) -> list[Tensor]:
    """The coordinates, packed into as few integers as hold them."""
    keys, size = [coords[0]], lengths[0]
    for column, length in zip(coords[1:], lengths[1:], strict=True):
        if (size := size * length) <= INT64_MAX:
            keys[-1] = narrow(keys[-1], size) * length + column
        else:
            keys, size = [*keys, column], length
    return keys


def _grouped(coords: Sequence[Tensor], lengths: Sequence[int]) -> tuple[Any, Any]:
    nnz, keys = len(coords[0]), _keys(coords, lengths)
    if nnz < 2:
        return None, None
    order = torch.argsort(keys[-1], stable=True)
    for key in reversed(keys[:-1]):
        order = order[torch.argsort(key[order], stable=True)]
    edges = order.new_zeros(nnz + 1, dtype=torch.bool)
    edges[::nnz].fill_(True)
    for key in keys:
        edges[1:-1] |= key[order].diff() != 0
    indptr = edges.nonzero()[:, 0]
    return (
        narrow(order, nnz) if (order.diff() < 0).any() else None,
        narrow(indptr, nnz) if len(indptr) <= nnz else None,
    )


@on_tensors
def sort_coords(coords: Sequence[Tensor], lengths: Sequence[int]) -> tuple[list[Tensor], Any, Any]:
    order, indptr = _grouped(coords, lengths)
    firsts = order if indptr is None else indptr[:-1] if order is None else order[indptr[:-1]]
    return [gathered(column, firsts) for column in coords], order, indptr


def _bucket(
    keys: Tensor, count: int, payload: Tensor, order: Tensor | None = None
) -> tuple[Tensor, ...]:
    keys, moved = torch.sort(keys, stable=True)
    order = narrow(moved, len(keys)) if order is None else order[moved]
    return starts_of(keys, count), payload[moved], order


@on_tensors
def csr_to_csc(indptr: Tensor, indices: Tensor, count: int, order: Tensor | None) -> Any:
    return _bucket(indices, count, repeats(indptr.diff(), len(indices)), order)


@on_tensors
def first_gaps(ids: Tensor, places: Tensor, count: int) -> Tensor:
    indptr, places, order = _bucket(ids, count, places, None)
    packed = places == count_up(len(ids), ids) - indptr[ids[order]]
    return running_total(packed)[indptr].diff()


counting_sort = on_tensors(_bucket)
coo_to_csr = on_tensors(starts_of)


@on_tensors
def csr_to_coo(indptr: Tensor, nnz: int) -> Tensor:
    return repeats(indptr.diff(), nnz)


@on_tensors
def ranges(starts: Tensor, counts: Tensor, bound: int, step: int) -> tuple[Tensor, Tensor]:
    indptr, owners, numbers = runs(starts, counts)
    if step != 1:
        numbers = starts[owners] + (numbers.long() - starts[owners]) * step
    return indptr, narrow(numbers, bound - 1)


@on_tensors
def bincount(groups: Rows) -> Tensor:
    return groups.sizes


@on_tensors
def locate(layout: Rows, rows: Tensor, columns: Tensor) -> Tensor:
    places, found = search(layout.indptr, layout.indices, rows, columns)
    if layout.nnz:
        places = gathered(layout.order, places * found) if layout.order is not None else places
    return narrow(torch.where(found, places, -1), layout.nnz)


@on_tensors
def equal_ranges(indices: Tensor, starts: Tensor, stops: Tensor, wanted: Tensor) -> Any:
    edges, rows = torch.stack([starts, stops], 1).reshape(-1), 2 * count_up(len(wanted), wanted)
    bounds = (search(edges, indices, rows, wanted.long() + beyond)[0] for beyond in (0, 1))
    return tuple(narrow(places, len(indices)) for places in bounds)
