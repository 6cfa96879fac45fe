"""The record in which products take the pattern of a `Layout`."""

from typing import NamedTuple

from sparsa.backends.cpu.kernels.structure.long_rows import Segments
from sparsa.backends.cpu.runtime.buffers import Array
from sparsa.primitives.layouts import Layout


class Segmented(NamedTuple):
    """A CSR pattern whose rows may have been cut into `Segments`, which `indptr` then bounds.

    The entry at position `p` has the value `values[order[p]]`. Segment `s` belongs to row
    `rows[s]`, and its sum goes to row `targets[s]` of the result. A negative target `t` means row
    `~t` of a spill array. Where one of these three fields is None, it maps each number to itself.
    """

    indptr: Array
    indices: Array
    order: Array = None
    rows: Array = None
    targets: Array = None


def segmented(layout: Layout, segments: Segments) -> Segmented:
    """The pattern of `layout`, cut into these `segments`."""
    return Segmented(segments.indptr, layout.indices, layout.order, segments.rows, segments.targets)
