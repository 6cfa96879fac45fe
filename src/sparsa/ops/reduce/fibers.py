"""The one form that every reduction gives its operand: groups of entries, and what is absent."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.fusions.reductions import NONZERO, NUMBER, VALUE, Reading
from sparsa.primitives.layouts import Groups

PERIOD = 2**62  # the powers of any 64-bit integer repeat with this period, once they have begun to


class Fibers:
    """The fibers of a tensor along the reduced axes. A reduction makes one number of each.

    Fiber `i` has `length` elements. It stores group `i` of `values`, and is `fill` elsewhere. With
    `stored`, only the entries count. Dense axes that are not reduced are further axes of `values`,
    and of the result. If one axis is reduced, `places()` is each entry's coordinate on it.

    The values may stand for a formula of themselves, such as their absolute values. `combine`
    applies that `Reading` as it goes, with no temporary array.
    """

    __slots__ = ("_reading", "_values", "dtype", "fill", "groups", "length", "places", "stored")

    def __init__(
        self,
        groups: Groups,
        values: Array,
        fill: Any,
        length: int,
        stored: bool,
        places: Callable[[], Array],
    ) -> None:
        self.groups, self._values, self.fill, self._reading = groups, values, fill, VALUE
        self.length, self.stored, self.places = length, stored, places
        self.dtype = arrays.dtype_of(values)

    @property
    def values(self) -> Array:
        """The stored elements, with any pending `Reading` applied."""
        if self._reading is not VALUE:
            self._values = primitives.read(self._reading, self.groups, self._values)
            self._reading = VALUE
        return self._values

    @property
    def xp(self) -> Any:
        """The namespace of the values."""
        return arrays.namespace(self._values)

    @property
    def has_absent(self) -> bool:
        """Whether any absent element counts."""
        return not self.stored and self.groups.nnz < self.groups.count * self.length

    def with_values(self, values: Array, fill: Any) -> "Fibers":
        """The same positions with other values and another fill."""
        return Fibers(self.groups, values, fill, self.length, self.stored, self.places)

    def read_as(self, reading: Reading, fill: np.generic) -> "Fibers":
        """With a lazy `reading` of the values, whose dtype is that of the new `fill`."""
        fibers = self.with_values(self.values, fill)
        fibers._reading, fibers.dtype = reading, fill.dtype
        return fibers

    def not_nan(self) -> "Fibers":
        """With True for each element that is not NaN."""
        return self.read_as(NUMBER, self.fill == self.fill)

    def astype(self, dtype: np.dtype) -> "Fibers":
        """With the elements cast to `dtype`."""
        if dtype == self.dtype:
            return self
        if dtype.kind == "b":
            return self.read_as(NONZERO, self.fill != 0)
        fill = self.fill if dtype.kind == "c" else self.fill.real
        return self.with_values(arrays.astype(self.values, dtype), np.array(fill).astype(dtype)[()])

    def asarray_like(self, x: Array) -> Array:
        """`x`, which was made from indices, in the library of the values."""
        return arrays.asarray_like(x, self._values)

    def cached(self, name: str, build: Callable[[], Array]) -> Array:
        """`build()`, a number for each fiber that depends on the pattern alone, kept under `name`.

        It is shaped to broadcast against a result, and must not be written to.
        """
        plans, key = self.groups.plans, (name, self.length)
        if key not in plans:
            plans[key] = build()
        numbers, dense_ndim = plans[key], self._values.ndim - 1
        return numbers.reshape((len(numbers), *[1] * dense_ndim)) if dense_ndim else numbers

    def sizes(self) -> Array:
        """How many entries each fiber stores, as int64."""
        return self.cached("sizes", lambda: arrays.wide(primitives.segment_sizes(self.groups)))

    def absent(self) -> Array:
        """How many elements of each fiber are absent, as float64."""

        def build() -> Array:
            sizes = primitives.segment_sizes(self.groups)
            if self.length <= dtypes.INT64_MAX:
                return arrays.astype(self.length - arrays.wide(sizes), dtypes.FLOAT64)
            return as_float(self.length) - arrays.astype(sizes, dtypes.FLOAT64)

        return self.cached("absent", build)

    def absent_exponent(self) -> Array:
        """`absent` as int64. A huge count becomes a smaller one that gives the same powers."""
        return min(self.length, PERIOD + self.length % PERIOD) - self.sizes()

    def broadcast(self, result: Array) -> Array:
        """Each fiber's `result`, at each of its entries."""
        if self.groups.count == 1:
            return result
        return primitives.segment_broadcast(self.groups, result)

    def combine(self, kind: str, fill: Any, empty: Any, dtype: np.dtype | None = None) -> Array:
        """`primitives.segment_reduce` of each fiber.

        A fiber with absent elements takes in `fill` once. If nothing counts, it gives `empty`.
        """
        length = self.length if self.length < dtypes.INT64_MAX else dtypes.INT64_MAX
        if self.stored or not length:
            fill, length = empty, 1
        dtype = self.dtype if dtype is None else dtype
        return primitives.map_reduce(
            kind, self.groups, self._values, fill, length, dtype, self._reading
        )

    def require_elements(self, operation: str) -> None:
        """Refuse fibers of length 0, for a reduction that has no identity."""
        if not self.length and not self.stored:
            raise ValueError(
                f"{operation}: an axis of length 0 has no element to give; pass initial="
            )


def as_float(number: int) -> float:
    """`number`, or infinity if it is too large."""
    return float(number) if number.bit_length() < 1024 else math.inf
