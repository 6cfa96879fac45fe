"""Estimating the structure of `a @ b` from a sample of its rows, in order to choose a method."""

from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.csr import Csr
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.primitives.layouts import Layout
from sparsa.tuning import SAMPLED_PRODUCTS

STAMPS = 1 << 16  # columns are told apart modulo this number, which only blurs the estimate
FEWEST_ROWS, MOST_ROWS, ROWS_PER_SAMPLE = 6, 128, 64


class Sample(NamedTuple):
    """Totals over the sampled rows of the result."""

    products: int
    entries: int
    reach: int  # the distance from the first column of each row to its last
    blocks: int  # that the method `bitmask` would read from `b`
    rows: int


def sample_rows(a: Layout, b: Layout, lanes: int) -> Sample:
    """Sample the rows of `a @ b`. A block is an aligned run of `lanes` columns."""
    totals, stamps = np.zeros(5, INT64), np.zeros(STAMPS if b.shape[1] > 4096 else 4096, BYTE)
    rows = min(a.count, FEWEST_ROWS + a.count // ROWS_PER_SAMPLE, MOST_ROWS)
    _sample(
        rows, None, 0, Csr(a.indptr, a.indices), Csr(b.indptr, b.indices), stamps, totals, lanes
    )
    return Sample(*totals.tolist())


@kernel
def _sample(
    first: int, last: int, thread: int, a: Csr, b: Csr, stamps: Buffer, totals: Buffer, lanes: int
) -> None:
    for t in range(first, last):
        # A step that is a large prime does not fall in with the period of a grid.
        i = t * 2654435761 % (len(a.indptr) - 1)
        products = entries = blocks = high = 0
        low, p = 1 << 62, a.indptr[i]
        while p < a.indptr[i + 1] and products < SAMPLED_PRODUCTS:
            start, previous = b.indptr[a.indices[p]], -1
            stop = min(b.indptr[a.indices[p] + 1], start + SAMPLED_PRODUCTS)
            for q in range(start, stop):
                j = b.indices[q]
                entries += stamps[j & len(stamps) - 1] != t + 1
                stamps[j & len(stamps) - 1] = t + 1
                blocks += j ^ previous >= lanes or previous < 0
                low, high, previous = min(low, j), max(high, j), j
            products, p = products + stop - start, p + 1
        totals[0] += products
        totals[1] += entries
        totals[2] += min(max(high - low, 0), 1 << 40)
        totals[3] += blocks
        totals[4] += 1
        if totals[4] >= FEWEST_ROWS and totals[0] > SAMPLED_PRODUCTS:
            break
