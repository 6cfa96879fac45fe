"""Windows that slide over a grid: their arguments, and their arithmetic along one axis.

A window has a place on the coarse grid and covers positions of the fine one. Convolution and
pooling go from fine to coarse, and a transposed convolution goes back.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, as_integers, as_shape, holding
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory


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
    memory.require(32 * total, f"a map of {total:,} sites")
    plain = step == 1 and firsts.dtype != object
    starts = firsts if plain else arrays.full(counts.shape, 0, dtypes.INT32, counts)
    counts = counts if counts.dtype != object else arrays.wide(counts)
    indptr, numbers = primitives.ranges(starts, counts, bound if plain else total)
    origin = primitives.csr_to_coo(indptr, total)
    if plain:
        return origin, numbers
    return origin, arrays.wide(firsts[origin] + numbers.astype(firsts.dtype) * step)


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
