"""The protocol that a back end implements. Each primitive's declaration has its contract."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from sparsa.dense.arrays import Array
from sparsa.primitives.layouts import Groups, Layout, Rulebook


class Backend(Protocol):
    """A module with a kernel for each primitive. It may also have one for any fusion.

    Kernels take plain arrays, which are NumPy's or act like them, and never see a tensor. They
    check nothing, and may keep what they derive from the indices in the `plans` of a layout.
    """

    # structure.py

    def coo_to_csr(self, rows: Array, count: int, /) -> Array: ...

    def csr_to_coo(self, indptr: Array, nnz: int, /) -> Array: ...

    def csr_to_csc(
        self, indptr: Array, indices: Array, columns: int, order: Array | None, /
    ) -> tuple[Array, Array, Array]: ...

    def counting_sort(
        self, keys: Array, count: int, payload: Array, /
    ) -> tuple[Array, Array, Array]: ...

    def sort_coords(
        self, coords: Sequence[Array], lengths: Sequence[int], /
    ) -> tuple[list[Array], Array | None, Array | None]: ...

    def ranges(
        self, starts: Array, counts: Array, bound: int, step: int = 1, /
    ) -> tuple[Array, Array]: ...

    def merge(self, a: Layout, b: Layout, union: bool, /) -> tuple[Layout, Array, Array]: ...

    def equal_ranges(
        self, indices: Array, starts: Array, stops: Array, wanted: Array, /
    ) -> tuple[Array, Array]: ...

    def match(self, keys: Array, wanted: Array, count: int, /) -> tuple[Array, Array]: ...

    def spgemm_symbolic(self, a: Layout, b: Layout, /) -> Layout: ...

    def build_rulebook(
        self, targets: Array, sources: Array, shifts: Sequence[int], /
    ) -> Rulebook: ...

    # values.py

    def gather(self, values: Array, positions: Array, fill: Any = None, /) -> Array: ...

    def scatter(
        self, values: Array, positions: Array, length: int, fill: Any = None, /
    ) -> Array: ...

    def put(self, values: Array, positions: Array, into: Array, /) -> Array: ...

    def contiguous(self, x: Array, /) -> Array: ...

    def segment_reduce(
        self,
        kind: str,
        groups: Groups,
        values: Array,
        fill: Any,
        length: int = 1,
        dtype: np.dtype | None = None,
        /,
    ) -> Array: ...

    # softmax.py

    def segment_softmax(self, groups: Groups, values: Array, /) -> Array: ...

    def segment_softmax_grad(self, groups: Groups, y: Array, g: Array, /) -> Array: ...

    # products.py

    def spmm(
        self,
        layout: Layout,
        values: Array,
        x: Array,
        axis: int = 0,
        bias: Array | None = None,
        out: Array | None = None,
        /,
    ) -> Array: ...

    def sddmm(self, layout: Layout, x: Array, y: Array, /) -> Array: ...

    def masked_spgemm(
        self, a: Layout, a_values: Array, b: Layout, b_values: Array, mask: Layout, /
    ) -> Array: ...

    # extremes.py

    def extreme_spmm(
        self, kind: str, layout: Layout, values: Array, x: Array, with_winners: bool, /
    ) -> tuple[Array, ...]: ...
