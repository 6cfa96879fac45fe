"""Picking entries out of the rows of a matrix."""

import torch
from torch import Tensor

from sparsa.backends.cuda.moving import gathered
from sparsa.backends.cuda.passing import count_up, narrow, on_tensors
from sparsa.backends.cuda.searching import search
from sparsa.backends.cuda.structure import runs


def _entries(
    indptr: Tensor, indices: Tensor, rows: Tensor | None, window: tuple[int, int] | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The entries of `rows` within `window`, as `runs` gives them."""
    rows = count_up(len(indptr) - 1, indptr) if rows is None else rows
    if window is None:
        start, stop = indptr[rows], indptr[rows + 1]
    else:
        edges = (torch.full_like(rows, edge, dtype=torch.int64) for edge in window)
        start, stop = (search(indptr, indices, rows, edge)[0] for edge in edges)
    return runs(start, stop - start)


def _matches(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The `indptr` over `keys` of all `p` and `k` with `keys[p] == wanted[k]`, and those."""
    wanted, numbers = torch.sort(wanted.long(), stable=True)
    keys = keys.long().contiguous()
    start, stop = (torch.searchsorted(wanted, keys, side=side) for side in ("left", "right"))
    indptr, owners, places = runs(start, stop - start)
    return indptr, owners, numbers[places]


@on_tensors
def take_rows(
    indptr: Tensor,
    indices: Tensor,
    values: Tensor,
    rows: Tensor | None,
    window: tuple[int, int] | None,
) -> tuple[Tensor, Tensor, Tensor]:
    indptr, _, places = _entries(indptr, indices, rows, window)
    columns = indices[places] if window is None else narrow(indices[places], window[1]) - window[0]
    return indptr, columns, gathered(values, places)


@on_tensors
def take_columns(
    indptr: Tensor, indices: Tensor, rows: Tensor | None, columns: Tensor, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    indptr, owners, places = _entries(indptr, indices, rows)
    matched, entries, numbers = _matches(indices[places], columns)
    order = torch.argsort(owners[entries].long() * len(columns) + numbers)
    return matched[indptr], narrow(numbers[order], len(columns)), places[entries[order]]


@on_tensors
def match(keys: Tensor, wanted: Tensor, count: int) -> tuple[Tensor, Tensor]:
    return _matches(keys, wanted)[1:]
