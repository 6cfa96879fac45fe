"""The record in which kernels take a sparse matrix."""

from typing import NamedTuple

from sparsa.backends.cpu.runtime.buffers import Array


class Csr(NamedTuple):
    """Row `i` has its entries at the positions `p` from `indptr[i]` to `indptr[i + 1]`.

    `values` is None where only the pattern matters.
    """

    indptr: Array
    indices: Array
    values: Array = None
