"""Which sites of a fine grid and a coarse grid are joined by a window.

The cost of each map depends on the number of sites, not on the size of the grid. Maps are cached on
the pattern, so layers that share a pattern build them once.
"""

import itertools
import math
import weakref
from collections.abc import Sequence

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, holding, replaced
from sparsa.core.pattern import Pattern
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.nn.windows import Window
from sparsa.primitives.layouts import Groups, Layout, Rulebook


def reachable(pattern: Pattern, window: Window, shape: Shape, upwards: bool) -> Pattern:
    """The sites of a grid of `shape` that `window` joins to a site of `pattern`.

    If `upwards`, `pattern` is the coarse grid and the result the fine one, and otherwise the
    reverse.
    """

    def build() -> Pattern:
        columns, lengths = pattern._coordinates, pattern.shape
        for axis, slide in enumerate(window, 1):
            if upwards:
                origin, moved = slide.covered(columns[axis], shape[axis])
            else:
                origin, moved = slide.covering(columns[axis], lengths[axis])
            columns = repeated(columns, origin, axis, moved)
            lengths = replaced(lengths, axis, shape[axis])
            # Overlapping windows give duplicates. Drop them before the next axis multiplies them.
            if slide.span >= slide.stride and axis < len(window):
                columns = Pattern._from_coo(columns, lengths, len(origin))[0]._coordinates
        return Pattern._from_coo(columns, shape, len(origin))[0]

    return pattern._cached(("reachable", window, shape, upwards), build)


def repeated(columns: Sequence[Array], origin: Array, axis: int, moved: Array) -> list[Array]:
    """`columns` gathered at `origin`, except that the column of `axis` is replaced by `moved`."""
    return [moved if k == axis else primitives.take(c, origin) for k, c in enumerate(columns)]


def rulebook_between(coarse: Pattern, fine: Pattern, window: Window) -> Rulebook:
    """The rulebook from `fine` sites to `coarse` ones, with the taps in row-major order."""

    def build() -> Rulebook:
        # On the padded grid no window wraps round an edge, so a tap is one shift of flat positions.
        lengths = [slide.room(n) for slide, n in zip(window, fine.shape[1:], strict=True)]
        size = max(fine.shape[0], 1) * math.prod(lengths)
        targets, sources = (holding(arrays.wide(p._coordinate(0)), size) for p in (coarse, fine))
        shifts = [0]
        for axis, (slide, n) in enumerate(zip(window, lengths, strict=True), 1):
            places, positions = (
                holding(arrays.wide(p._coordinate(axis)), size) for p in (coarse, fine)
            )
            targets = targets * n + places * slide.stride
            sources = sources * n + (positions + slide.before)
            taps = itertools.product(shifts, range(slide.size))
            shifts = [shift * n + k * slide.dilation for shift, k in taps]
        centred = all(s.stride == 1 and 2 * s.before == s.span for s in window)
        if coarse is not fine or not centred or len(shifts) < 2:
            return primitives.build_rulebook(targets, sources, shifts)
        half = primitives.build_rulebook(targets, sources, shifts[: (len(shifts) + 1) // 2])
        return _mirrored(half, len(shifts))

    # A weak reference compares equal as its pattern does, without keeping that pattern alive.
    return fine._cached(("rulebook", window, weakref.ref(coarse)), build)


def _mirrored(half: Rulebook, taps: int) -> Rulebook:
    """Complete the first `half` of the rulebook of a submanifold convolution with `taps` taps.

    In a centred window, opposite taps join the same pairs of sites in opposite directions.
    """
    spans = [slice(*ends) for ends in itertools.pairwise(half.indptr.tolist())][taps // 2 - 1 :: -1]
    targets, sources = (
        primitives.concatenate([first, *(opposite[span] for span in spans)])
        for first, opposite in (half[1:3], half.T[1:3])
    )
    rest = half.indptr[-1] + np.cumsum([span.stop - span.start for span in spans])
    return Rulebook(np.concatenate([half.indptr, rest]), targets, sources, half.shape)


def pools(fine: Pattern, window: Window, shape: Shape) -> tuple[Pattern, Layout]:
    """The coarse sites whose window covers a site of `fine`, and a matrix of what each covers."""

    def build() -> tuple[Pattern, Layout]:
        columns, sites = fine._coordinates, arrays.arange(fine.nnz, fine._sample)
        for axis, slide in enumerate(window, 1):
            origin, moved = slide.covering(columns[axis], fine.shape[axis])
            columns, sites = repeated(columns, origin, axis, moved), primitives.take(sites, origin)
        coarse, groups = Pattern._from_coo(columns, shape, len(sites))
        if not isinstance(groups, Groups):
            groups = Groups(arrays.arange(len(sites) + 1, sites), groups, len(sites))
        return coarse, Layout(groups.indptr, primitives.take(sites, groups.order), fine.nnz)

    return fine._cached(("pools", window), build)
