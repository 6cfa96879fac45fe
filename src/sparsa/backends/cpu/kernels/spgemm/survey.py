"""What a few rows of a sparse product tell about all of them."""

from typing import NamedTuple

import numpy as np

from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.primitives.layouts import Layout
from sparsa.tuning import SURVEY_PRODUCTS

STAMPS = 1 << 16  # columns further apart may be taken for one, which only blurs the estimate
FEWEST_ROWS, MOST_ROWS, ROWS_PER_SAMPLE = 6, 128, 64


class Survey(NamedTuple):
    """Totals over the sampled rows."""

    products: int
    entries: int  # of the result
    reach: int  # from the first column of each row to its last
    blocks: int  # of `lanes` columns, in the rows of `b` that are met
    rows: int


def survey(a: Layout, b: Layout, lanes: int) -> Survey:
    """That of `a @ b`."""
    totals, stamps = np.zeros(5, INT64), np.zeros(STAMPS if b.shape[1] > 4096 else 4096, BYTE)
    rows = min(a.count, FEWEST_ROWS + a.count // ROWS_PER_SAMPLE, MOST_ROWS)
    _survey(rows, None, 0, a.indptr, a.indices, b.indptr, b.indices, stamps, totals, lanes)
    return Survey(*totals.tolist())


@kernel
def _survey(
    first: int,
    last: int,
    thread: int,
    a_indptr: Buffer,
    a_indices: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    stamps: Buffer,
    totals: Buffer,
    lanes: int,
) -> None:
    for t in range(first, last):
        i = t * 2654435761 % (len(a_indptr) - 1)
        products = entries = blocks = high = 0
        low, p = 1 << 62, a_indptr[i]
        while p < a_indptr[i + 1] and products < SURVEY_PRODUCTS:
            start, before = b_indptr[a_indices[p]], -1
            stop = min(b_indptr[a_indices[p] + 1], start + SURVEY_PRODUCTS)
            for q in range(start, stop):
                j = b_indices[q]
                entries += stamps[j & len(stamps) - 1] != t + 1
                stamps[j & len(stamps) - 1] = t + 1
                blocks += j ^ before >= lanes or before < 0
                low, high, before = min(low, j), max(high, j), j
            products, p = products + stop - start, p + 1
        totals[0] += products
        totals[1] += entries
        totals[2] += min(max(high - low, 0), 1 << 40)
        totals[3] += blocks
        totals[4] += 1
        if totals[4] >= FEWEST_ROWS and totals[0] > SURVEY_PRODUCTS:
            break
