"""Windows that slide over a grid of sites: their arguments, and which sites they join.

A window has a place on the coarse grid and covers positions of the fine one. Convolution and
pooling go from fine to coarse, and a transposed convolution goes back. Everything here costs in
proportion to the sites, whatever the grid, and is kept on the pattern.
"""

import functools
import itertools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import Shape, as_integers, as_shape, holding, replaced
from sparsa.layout import Groups, Layout
from sparsa.ops.operands import as_sparse
from sparsa.pairs import Pairs
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor


class Slide(NamedTuple):
    """One axis of a window: at place `i`, tap `k` covers `i * stride + k * dilation - before`."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        """The distance from the first tap to the last."""
        return (self.size - 1) * self.dilation

    def places(self, length: int) -> int:
        """How often the window fits an axis of `length`."""
        return (self.before + length + self.after - self.span - 1) // self.stride + 1

    def room(self, length: int) -> int:
        """A bound on every number that arises along an axis of `length`."""
        return self.before + length + self.after + self.span + self.stride * self.dilation

    def taps_inside(self, places: Array, length: int) -> tuple[Array, Array]:
        """The first tap that covers a position below `length` at each of `places`, and how many."""
        origins = holding(arrays.wide(places), self.room(length)) * self.stride - self.before
        first = np.maximum(-(origins // self.dilation), 0)
        last = np.minimum((length - 1 - origins) // self.dilation, self.size - 1)
        return first, np.maximum(last - first + 1, 0)

    def covered(self, places: Array, length: int) -> tuple[Array, Array]:
        """The positions below `length` that each of `places` covers, as `runs` gives them."""
        first, counts = self.taps_inside(places, length)
        origins = holding(arrays.wide(places), self.room(length)) * self.stride - self.before
        return runs(origins + first * self.dilation, counts, self.dilation, length)

    def covering(self, positions: Array, length: int) -> tuple[Array, Array]:
        """The places that cover each of `positions`, as `runs` gives them."""
        if 2 * length > len(positions) or (room := self.room(length)) > dtypes.INT64_MAX:
            return runs(*self._covers(positions, length), self.places(length))
        # Positions repeat, and looking one up is cheaper than dividing it.
        *tables, step = self._covers(arrays.arange(length, positions), length)
        first, counts = (primitives.take(arrays.narrow(x, room), positions) for x in tables)
        return runs(first, counts, step, self.places(length))

    def _covers(self, positions: Array, length: int) -> tuple[Array, Array, int]:
        padded = holding(arrays.wide(positions), self.room(length)) + self.before
        first = np.maximum(-((self.span - padded) // self.stride), 0)
        last = np.minimum(padded // self.stride, self.places(length) - 1)
        # A place is right if place * stride = padded, modulo the dilation.
        common = math.gcd(self.stride, self.dilation)
        if (step := self.dilation // common) > 1:
            residue = holding(padded // common % step, step * step)
            first = first + (residue * pow(self.stride // common, -1, step) - first) % step
        counts = np.maximum((last - first) // step + 1, 0)
        return first, counts * (padded % common == 0) if common > 1 else counts, step


Window = tuple[Slide, ...]


def runs(firsts: Array, counts: Array, step: int, bound: int) -> tuple[Array, Array]:
    """`counts[p]` numbers below `bound`, `step` apart, from each `firsts[p]`, after their `p`."""
    total = int(counts.sum(dtype=float))
    primitives.require(32 * total, f"a map of {total:,} sites")
    plain = step == 1 and firsts.dtype != object
    starts = firsts if plain else arrays.full(counts.shape, 0, dtypes.INT32, counts)
    counts = counts if counts.dtype != object else arrays.wide(counts)
    indptr, numbers = primitives.ranges(starts, counts, bound if plain else total)
    origin = primitives.expand(indptr, total)
    if plain:
        return origin, numbers
    return origin, arrays.wide(firsts[origin] + numbers.astype(firsts.dtype) * step)


def as_sites(x: Any, operation: str) -> SparseTensor:
    """`x`, which must be shaped (batch, *spatial, channels) with only the channels dense."""
    x = as_sparse(x, operation)
    if x.ndim < 3 or not x.shape[-1]:
        raise ValueError(
            f"{operation}: x has shape {x.shape}, but it must be (batch, *spatial, channels), "
            "with at least one spatial axis and one channel"
        )
    if x.sparse_ndim != x.ndim - 1:
        raise ValueError(
            f"{operation}: x of shape {x.shape} has {x.sparse_ndim} sparse axes, but the channels "
            f"alone must be dense; use from_dense(x, sparse_ndim={x.ndim - 1})"
        )
    return x


def require_zero_fill(x: SparseTensor, operation: str) -> None:
    """Refuse a tensor whose absent positions would not read as 0."""
    if x.fill_value != 0:
        raise ValueError(
            f"{operation}: the fill value of x is {x.fill_value}, but it must be 0; "
            "x.with_values(x.values) keeps the stored entries alone"
        )


def per_axis(given: Any, rank: int, name: str, operation: str, least: int = 1) -> Shape:
    """`given`, one integer or one for each of `rank` spatial axes, as a tuple."""
    numbers = as_integers(given, name, operation)
    if len(numbers) not in (1, rank):
        raise ValueError(f"{operation}: {name} is {given}, but there are {rank} spatial axes")
    if min(numbers) < least:
        raise ValueError(f"{operation}: {name} is {given}, but it must be at least {least}")
    return numbers * (rank // len(numbers))


def as_window(
    rank: int, size: Any, stride: Any, dilation: Any, padding: Any, operation: str
) -> Window:
    """The arguments of a convolution or a pooling over `rank` spatial axes, checked."""
    given = size, stride, dilation, padding
    # Only these are remembered, since 2.0 equals 2 but is refused.
    for x in given:
        if not (type(x) in (int, str) or (type(x) is tuple and {*map(type, x)} == {int})):
            return _window.__wrapped__(rank, *given, operation)
    return _window(rank, *given, operation)


@functools.lru_cache(maxsize=256)
def _window(
    rank: int, size: Any, stride: Any, dilation: Any, padding: Any, operation: str
) -> Window:
    named = {"the kernel size": size, "stride": stride, "dilation": dilation}
    sizes, strides, dilations = (per_axis(v, rank, name, operation) for name, v in named.items())
    sides: Iterable[Any]
    if not isinstance(padding, str):
        sides = list(padding) if np.iterable(padding) else [padding]
        if len(sides) not in (1, rank):
            raise ValueError(
                f"{operation}: padding is {padding}, but there are {rank} spatial axes"
            )
        sides = [as_integers(side, "padding", operation) for side in sides] * (rank // len(sides))
        if any(len(side) not in (1, 2) or min(side) < 0 for side in sides):
            raise ValueError(
                f"{operation}: padding is {padding}, but each axis takes a number or a "
                "(before, after) pair, none of them negative"
            )
    elif padding == "valid":
        sides = [(0,)] * rank
    elif padding == "same" and max(strides) == 1:
        spans = ((k - 1) * d for k, d in zip(sizes, dilations, strict=True))
        sides = [(span // 2, span - span // 2) for span in spans]
    else:
        raise ValueError(
            f"{operation}: padding is {padding!r} with stride {stride}, but it must be numbers, "
            "'valid', or 'same' with stride 1"
        )
    axes = zip(sizes, strides, dilations, sides, strict=True)
    return tuple(Slide(k, s, d, side[0], side[-1]) for k, s, d, side in axes)


@functools.lru_cache(maxsize=256)
def coarse_shape(fine: Shape, window: Window, operation: str) -> Shape:
    """The sparse axes of the result of sliding `window` over the sparse axes `fine`."""
    lengths = [slide.places(n) for slide, n in zip(window, fine[1:], strict=True)]
    if min(lengths) < 1:
        raise ValueError(
            f"{operation}: the kernel spans {tuple(slide.span + 1 for slide in window)}, "
            f"which is more than the spatial shape {fine[1:]} with its padding"
        )
    return as_shape((fine[0], *lengths), operation)


def reached(pattern: Pattern, window: Window, shape: Shape, upwards: bool) -> Pattern:
    """The sites of `shape` that `window` joins to `pattern`, which is coarse if `upwards`."""

    def build() -> Pattern:
        columns, lengths = pattern.columns, pattern.shape
        for axis, slide in enumerate(window, 1):
            if upwards:
                origin, moved = slide.covered(columns[axis], shape[axis])
            else:
                origin, moved = slide.covering(columns[axis], lengths[axis])
            columns = repeated(columns, origin, axis, moved)
            lengths = replaced(lengths, axis, shape[axis])
            # Where windows overlap, repeats are dropped before they multiply.
            if slide.span >= slide.stride and axis < len(window):
                columns = Pattern.of_entries(columns, lengths, len(origin))[0].columns
        return Pattern.of_entries(columns, shape, len(origin))[0]

    return pattern.derived(("reached", window, shape, upwards), build)


def repeated(columns: Sequence[Array], origin: Array, axis: int, moved: Array) -> list[Array]:
    """The entries `origin` of `columns`, with the coordinates `moved` on `axis`."""
    return [moved if k == axis else primitives.take(c, origin) for k, c in enumerate(columns)]


def pairs_between(coarse: Pattern, fine: Pattern, window: Window) -> Pairs:
    """For each tap, in row-major order, the `fine` site that it covers from each `coarse` one."""

    def build() -> Pairs:
        # On the padded grid no window wraps round an edge, so a tap is one shift of flat positions.
        lengths = [slide.room(n) for slide, n in zip(window, fine.shape[1:], strict=True)]
        size = max(fine.shape[0], 1) * math.prod(lengths)
        targets, sources = (holding(arrays.wide(p.column(0)), size) for p in (coarse, fine))
        shifts = [0]
        for axis, (slide, n) in enumerate(zip(window, lengths, strict=True), 1):
            places, positions = (holding(arrays.wide(p.column(axis)), size) for p in (coarse, fine))
            targets = targets * n + places * slide.stride
            sources = sources * n + (positions + slide.before)
            taps = itertools.product(shifts, range(slide.size))
            shifts = [shift * n + k * slide.dilation for shift, k in taps]
        centred = all(s.stride == 1 and 2 * s.before == s.span for s in window)
        if coarse is not fine or not centred or len(shifts) < 2:
            return primitives.shifted_pairs(targets, sources, shifts)
        half = primitives.shifted_pairs(targets, sources, shifts[: (len(shifts) + 1) // 2])
        return _mirrored(half, len(shifts))

    # A weak reference compares as its pattern does, and keeps it no longer than its tensors.
    return fine.derived(("pairs", window, weakref.ref(coarse)), build)


def _mirrored(half: Pairs, taps: int) -> Pairs:
    """All `taps` of a centred window on one pattern, where opposite ones join the same sites."""
    spans = [slice(*ends) for ends in itertools.pairwise(half.indptr.tolist())][taps // 2 - 1 :: -1]
    targets, sources = (
        primitives.concatenate([own, *(other[span] for span in spans)])
        for own, other in (half[1:3], half.T[1:3])
    )
    rest = half.indptr[-1] + np.cumsum([span.stop - span.start for span in spans])
    return Pairs(np.concatenate([half.indptr, rest]), targets, sources, half.shape)


def pools(fine: Pattern, window: Window, shape: Shape) -> tuple[Pattern, Layout]:
    """The places of `shape` where `window` covers a site, and the sites that each covers."""

    def build() -> tuple[Pattern, Layout]:
        columns, sites = fine.columns, arrays.arange(fine.nnz, fine.sample)
        for axis, slide in enumerate(window, 1):
            origin, moved = slide.covering(columns[axis], fine.shape[axis])
            columns, sites = repeated(columns, origin, axis, moved), primitives.take(sites, origin)
        coarse, groups = Pattern.of_entries(columns, shape, len(sites))
        if not isinstance(groups, Groups):
            groups = Groups(arrays.arange(len(sites) + 1, sites), groups, len(sites))
        return coarse, Layout(groups.indptr, primitives.take(sites, groups.order), fine.nnz)

    return fine.derived(("pools", window), build)
