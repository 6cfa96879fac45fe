"""The windows of convolution and pooling: their arguments, and their arithmetic along one axis.

A window has a *place* on the coarse grid, and each of its *taps* covers a *position* on the fine
grid. Convolution and pooling go from fine to coarse, and a transposed convolution goes back.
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
        """How many places the window has along an axis of `length`: the length of the result."""
        return (self.before + length + self.after - self.span - 1) // self.stride + 1

    def room(self, length: int) -> int:
        """An upper bound on all intermediate numbers for an axis of `length`, to avoid overflow."""
        return self.before + length + self.after + self.span + self.stride * self.dilation

    def taps_inside(self, places: Array, length: int) -> tuple[Array, Array]:
        """At each of `places`, the first tap that is not on padding, and how many are not."""
        origins = holding(arrays.wide(places), self.room(length)) * self.stride - self.before
        first = np.maximum(-(origins // self.dilation), 0)
        last = np.minimum((length - 1 - origins) // self.dilation, self.size - 1)
        return first, np.maximum(last - first + 1, 0)

    def covered(self, places: Array, length: int) -> tuple[Array, Array]:
        """The positions on an axis of `length` that each of `places` covers. See `runs`."""
        first, counts = self.taps_inside(places, length)
        origins = holding(arrays.wide(places), self.room(length)) * self.stride - self.before
        return runs(origins + first * self.dilation, counts, self.dilation, length)

    def covering(self, positions: Array, length: int) -> tuple[Array, Array]:
        """The places that cover each of `positions` on an axis of `length`. See `runs`."""
        padded = holding(arrays.wide(positions), self.room(length)) + self.before
        first = np.maximum(-((self.span - padded) // self.stride), 0)
        last = np.minimum(padded // self.stride, self.places(length) - 1)
        # A tap lands on the position only if place * stride == padded, modulo the dilation. The
        # solutions of that linear congruence lie `step` apart.
        common = math.gcd(self.stride, self.dilation)
        if (step := self.dilation // common) > 1:
            residue = holding(padded // common % step, step * step)
            first = first + (residue * pow(self.stride // common, -1, step) - first) % step
        counts = np.maximum((last - first) // step + 1, 0)
        counts = counts * (padded % common == 0) if common > 1 else counts
        return runs(first, counts, step, self.places(length))


Window = tuple[Slide, ...]


def runs(firsts: Array, counts: Array, step: int, bound: int) -> tuple[Array, Array]:
    """List, for each `p`, `counts[p]` numbers that start at `firsts[p]` and lie `step` apart.

    Returns the `p` of each number, and the numbers, which must be below `bound`.
    """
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


def per_axis(argument: Any, rank: int, name: str, operation: str, least: int = 1) -> Shape:
    """`argument`, one integer or one for each of `rank` spatial axes, as a tuple."""
    numbers = as_integers(argument, name, operation)
    if len(numbers) not in (1, rank):
        raise ValueError(f"{operation}: {name} is {argument}, but there are {rank} spatial axes")
    if min(numbers) < least:
        raise ValueError(f"{operation}: {name} is {argument}, but it must be at least {least}")
    return numbers * (rank // len(numbers))


def as_window(
    rank: int, size: Any, stride: Any, dilation: Any, padding: Any, operation: str
) -> Window:
    """The checked `Window` for the arguments of a convolution or pooling on `rank` axes."""
    arguments = size, stride, dilation, padding
    # Only exact types go to the cache, where 2.0, which is refused, would find the entry for 2.
    for x in arguments:
        if not (type(x) in (int, str) or (type(x) is tuple and {*map(type, x)} == {int})):
            return _window.__wrapped__(rank, *arguments, operation)
    return _window(rank, *arguments, operation)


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
    """The lengths of the result's sparse axes, where those of the input are `fine`."""
    lengths = [slide.places(n) for slide, n in zip(window, fine[1:], strict=True)]
    if min(lengths) < 1:
        raise ValueError(
            f"{operation}: the kernel spans {tuple(slide.span + 1 for slide in window)}, "
            f"which is more than the spatial shape {fine[1:]} with its padding"
        )
    return as_shape((fine[0], *lengths), operation)
