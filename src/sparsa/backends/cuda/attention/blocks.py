"""A mask as the blocks that hold any of its entries, with a bit for each position."""

from typing import NamedTuple

import torch
from torch import Tensor

from sparsa.backends.cuda.passing import Rows, narrow, running_total
from sparsa.backends.cuda.structure import starts_of

BAND = 64  # rows of a block
SPAN = 32  # its columns, the bits of an int32; with 64, float32 gradients overflow the registers
# By the bytes of a value: the mean entries in a block from which its dense product is quicker.
FEWEST = {2: 96, 4: 360}
WIDEST = 128  # of a head whose blocks fit in registers


class Blocks(NamedTuple):
    """Band `i`, of `BAND` rows, has the blocks from `indptr[i]`, at the block `columns`.

    Row `r` of block `b` has the entries in `bits[b, r]`, and the first is at `places[b, r]`.
    `bands` lists those with the most blocks first, so that none is left to run alone at the end.
    """

    bands: Tensor
    indptr: Tensor
    columns: Tensor
    bits: Tensor
    places: Tensor


def blocks_for(layout: Rows, width: int, itemsize: int) -> Blocks | None:
    """The blocks of `layout`, if they are full enough to pay for operands like these."""
    if itemsize not in FEWEST or width > WIDEST or layout.nnz < FEWEST[itemsize]:
        return None
    blocks = layout.planned("blocks", lambda: _find(layout))
    return blocks if blocks and len(blocks.columns) * FEWEST[itemsize] <= layout.nnz else None


def _find(layout: Rows) -> Blocks | None:
    fewest, across = min(FEWEST.values()), layout.columns // SPAN + 1
    rows, columns = layout.owners, layout.indices // SPAN
    # A run is the entries of one row in one block.
    edges = rows.new_ones(layout.nnz + 1, dtype=torch.bool)
    edges[1:-1] = (rows.diff() != 0) | (columns.diff() != 0)
    if (int(edges.count_nonzero()) - 1) * fewest > layout.nnz * BAND:
        return None
    edges = edges.nonzero()[:, 0]
    rows, columns = rows[edges[:-1]].long(), columns[edges[:-1]]
    keys, block = (rows // BAND * across + columns).unique(return_inverse=True)
    if len(keys) * fewest > layout.nnz:
        return None
    bits, places = (edges.new_zeros((len(keys), BAND)) for _ in range(2))
    bits[block, rows % BAND] = running_total(1 << (layout.indices % SPAN).long())[edges].diff()
    places[block, rows % BAND] = edges[:-1]
    indptr = starts_of(keys // across, -(-layout.count // BAND))
    bands = indptr.diff().argsort(descending=True, stable=True)
    return Blocks(bands, indptr, keys % across, bits.int(), narrow(places, layout.nnz))
