"""The one form that any reduction of any tensor takes: groups of entries, and what is absent."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.fusions.reductions import NONZERO, NUMBER, VALUE, Reading
from sparsa.primitives.layouts import Groups

PERIOD = 2**62  # multiples and powers of 64-bit integers repeat within a few of these


class Lines:
    """The lines that a reduction runs along, each `length` long.

    Line `i` stores group `i` of `values` and is `fill` elsewhere, unless only the `stored` entries
    count. Further axes of `values` ride along, and so does a result's first axis over the lines.
    `places()` is where in its line each entry lies, if the lines follow a single axis.

    The `values` may be a `reading` of those `given`, which a fold takes in without making them.
    """

    __slots__ = ("dtype", "fill", "given", "groups", "length", "places", "reading", "stored")

    def __init__(
        self,
        groups: Groups,
        values: Array,
        fill: Any,
        length: int,
        stored: bool,
        places: Callable[[], Array],
    ) -> None:
        self.groups, self.given, self.fill, self.reading = groups, values, fill, VALUE
        self.length, self.stored, self.places = length, stored, places
        self.dtype = arrays.dtype_of(values)

    @property
    def values(self) -> Array:
        """The stored elements."""
        if self.reading is not VALUE:
            self.given, self.reading = primitives.read(self.reading, self.groups, self.given), VALUE
        return self.given

    @property
    def xp(self) -> Any:
        """The namespace of the values."""
        return arrays.namespace(self.given)

    @property
    def has_absent(self) -> bool:
        """Whether any absent element counts."""
        return not self.stored and self.groups.nnz < self.groups.count * self.length

    def holding(self, values: Array, fill: Any) -> "Lines":
        """The same lines with other elements."""
        return Lines(self.groups, values, fill, self.length, self.stored, self.places)

    def read(self, reading: Reading, fill: np.generic) -> "Lines":
        """With that `reading` of the entries, which has the dtype of the new `fill`."""
        lines = self.holding(self.values, fill)
        lines.reading, lines.dtype = reading, fill.dtype
        return lines

    def numbers(self) -> "Lines":
        """With True for each element that is not NaN."""
        return self.read(NUMBER, self.fill == self.fill)

    def astype(self, dtype: np.dtype) -> "Lines":
        """With the elements cast to `dtype`."""
        if dtype == self.dtype:
            return self
        if dtype.kind == "b":
            return self.read(NONZERO, self.fill != 0)
        fill = self.fill if dtype.kind == "c" else self.fill.real
        return self.holding(arrays.astype(self.values, dtype), np.array(fill).astype(dtype)[()])

    def asarray_like(self, x: Array) -> Array:
        """`x`, which was made from indices, in the library of the values."""
        return arrays.asarray_like(x, self.given)

    def for_each(self, name: str, build: Callable[[], Array]) -> Array:
        """`build()`, a number for each line that follows from the pattern, kept under `name`.

        It broadcasts against a result, and must not be written to.
        """
        plans, key = self.groups.plans, (name, self.length)
        if key not in plans:
            plans[key] = build()
        found = plans[key]
        return (
            found
            if self.given.ndim == 1
            else found.reshape((len(found), *[1] * (self.given.ndim - 1)))
        )

    def sizes(self) -> Array:
        """How many entries each line stores, as int64."""
        return self.for_each("sizes", lambda: arrays.wide(primitives.segment_sizes(self.groups)))

    def absent(self) -> Array:
        """How many elements each line lacks, as float64."""

        def build() -> Array:
            sizes = primitives.segment_sizes(self.groups)
            if self.length <= dtypes.INT64_MAX:
                return arrays.astype(self.length - arrays.wide(sizes), dtypes.FLOAT64)
            return as_float(self.length) - arrays.astype(sizes, dtypes.FLOAT64)

        return self.for_each("absent", build)

    def absent_exponent(self) -> Array:
        """`absent` as int64: reduced, if need be, so that powers of integers stay the same."""
        return min(self.length, PERIOD + self.length % PERIOD) - self.sizes()

    def spread(self, result: Array) -> Array:
        """Each line's `result` at each of its entries."""
        return (
            result if self.groups.count == 1 else primitives.segment_broadcast(self.groups, result)
        )

    def fold(self, kind: str, fill: Any, empty: Any, dtype: np.dtype | None = None) -> Array:
        """The entries combined, with `fill` once if any is absent; `empty` if nothing counts."""
        length = self.length if self.length < dtypes.INT64_MAX else dtypes.INT64_MAX
        if self.stored or not length:
            fill, length = empty, 1
        dtype = self.dtype if dtype is None else dtype
        return primitives.map_reduce(
            kind, self.groups, self.given, fill, length, dtype, self.reading
        )


def as_float(number: int) -> float:
    """`number`, or infinity if it is too large."""
    return float(number) if number.bit_length() < 1024 else math.inf


def lenient(axis: Any, a: Any) -> Any:
    """NumPy lets a ufunc reduce the first or last axis of a 0-d array."""
    return None if type(axis) is int and axis in (0, -1) and getattr(a, "ndim", 1) == 0 else axis


def require_elements(name: str, lines: Lines) -> None:
    """Refuse lines of length 0, for a reduction that has no identity."""
    if not lines.length and not lines.stored:
        raise ValueError(f"{name}: an axis of length 0 has no element to give; pass initial=")


def warning_of_nan(result: Any, words: str, stored: bool) -> Any:
    """The `result` of a reduction that skips NaN, after NumPy's warning if a line gave NaN.

    NumPy's `words` let the filters that callers have for it work. As in their own libraries, other
    arrays give no warning, and NaN for a line that stores nothing is no surprise.
    """
    sparse = type(result) is SparseTensor
    values = result.values if sparse else result
    if stored or not isinstance(values, np.ndarray | np.generic):
        return result
    if np.count_nonzero(values != values) or (
        sparse and np.isnan(result.fill_value) and result.nnz < math.prod(result.pattern.shape)
    ):
        warnings.warn(words, RuntimeWarning, stacklevel=3)
    return result


def dtype_of_out(out: Any) -> np.dtype | None:
    """The dtype of `out`, if it is something that a result can be delivered in."""
    return arrays.dtype_of(out) if isinstance(out, np.ndarray | SparseTensor) else None
