"""Any reduction of any tensor, brought to one form: groups of entries, and what is absent."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import Axes, Shape, as_axes, unravel
from sparsa.layout import Groups, Keyed
from sparsa.ops.align.numbering import renumbered
from sparsa.ops.convert import to_dense
from sparsa.ops.create import as_one_entry
from sparsa.ops.operands import as_operand
from sparsa.ops.outputs import deliver
from sparsa.pattern import Pattern, affordable
from sparsa.reading import NONZERO, NUMBER, VALUE, Reading
from sparsa.tensor import SparseTensor

PERIOD = 2**62  # multiples and powers of 64-bit integers repeat within a few of these
NOTHING = Groups(np.zeros(2, dtypes.INT32), None, 0)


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

    def beside(self, x: Array) -> Array:
        """`x`, which was made from indices, in the library of the values."""
        return arrays.beside(x, self.given)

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
        return result if self.groups.count == 1 else primitives.spread(self.groups, result)

    def fold(self, kind: str, fill: Any, empty: Any, dtype: np.dtype | None = None) -> Array:
        """The entries combined, with `fill` once if any is absent; `empty` if nothing counts."""
        length = self.length if self.length < dtypes.INT64_MAX else dtypes.INT64_MAX
        if self.stored or not length:
            fill, length = empty, 1
        dtype = self.dtype if dtype is None else dtype
        return primitives.segment_reduce(
            kind, self.groups, self.given, fill, length, dtype, self.reading
        )


def as_float(number: int) -> float:
    """`number`, or infinity if it is too large."""
    return float(number) if number.bit_length() < 1024 else math.inf


Reducer = Callable[[Lines], Array]


def reduce(
    name: str,
    reducer: Reducer,
    a: Any,
    axis: Any,
    out: Any,
    keepdims: bool,
    stored: bool,
    dense: bool | None,
) -> Any:
    """`reducer` along the `axis` of `a`, as a result of the type and shape that are due."""
    if type(a) is not SparseTensor:
        a = as_operand(a, name)
        if not isinstance(a, SparseTensor):
            a, dense = as_one_entry(a), dense is not False
    pattern, values, fill, shape, transposed, conjugated = a.storage
    ndim = len(shape)
    if type(axis) is int and -ndim <= axis < ndim:
        axes: Axes = (axis % ndim,)
    else:
        axes = as_axes(axis, ndim, name)
    if conjugated:
        values = arrays.conj(values)
    if transposed:
        axes = tuple(k if k < ndim - 2 else 2 * ndim - 3 - k for k in axes)
    if out is not None:
        dense = not isinstance(out, SparseTensor)
    key = ("reduce", axes, values.shape[1:], bool(keepdims), dense)
    plan = pattern.derived(key, lambda: _Plan(pattern, key[2], axes, keepdims, dense))
    result = plan.run(name, reducer, pattern, values, fill, stored)
    if transposed and (keepdims or max(axes, default=-1) < ndim - 2):
        result = result.mT
    return result if out is None else deliver(result, out, name)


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


class _Plan:
    """What a reduction needs that depends on the pattern and the axes alone.

    Where the result is not much larger than the operand, no sorting is needed. If it is dense and
    `complete`, each of its positions has a group. Otherwise only the occupied positions do.
    """

    def __init__(
        self,
        pattern: Pattern,
        dense_shape: Shape,
        axes: Axes,
        keepdims: bool,
        dense: bool | None,
    ) -> None:
        split, shape = pattern.ndim, pattern.shape + dense_shape
        kept = tuple(k for k in range(split) if k not in axes)
        inner = tuple(k - split + 1 for k in sorted(axes) if k >= split)
        riding = tuple(k for k in range(1, len(dense_shape) + 1) if k not in inner)
        lengths = [1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes]
        self.axes, self.shape = axes, tuple(lengths)
        self.split = split if keepdims else len(kept)
        self.length = math.prod(shape[k] for k in axes)
        count = math.prod(pattern.lengths(kept))
        self.dense = len(kept) <= 1 and len(kept) < split if dense is None else dense
        self.permutation = (0, *inner, *riding) if inner else None
        self.riding = tuple(dense_shape[k - 1] for k in riding)
        self.block = math.prod(dense_shape[k - 1] for k in inner)

        self.occupied: Pattern | None = None  # the result's pattern, unless it is the operand's
        self.complete = False
        if len(kept) == split:
            groups = Groups(arrays.arange(pattern.nnz + 1, pattern.sample), None, pattern.nnz)
        elif affordable(count, pattern.nnz if self.dense else pattern.nnz // 4):
            groups = _all_groups(pattern, kept, count)
            self.complete = self.dense and (
                type(groups) is not Keyed or affordable(count, pattern.nnz // 8)
            )
            if not self.complete:
                groups, chosen = _without_empty(groups)
                own = pattern.lengths(kept)
                self.occupied = Pattern.of_sorted(unravel(chosen, own), own, len(chosen))
        else:
            groups, self.occupied = pattern.groups(kept)
        if keepdims and self.occupied is not None:
            self.occupied = self.occupied.reshaped(self.shape[:split])

        # Dense axes that are reduced turn each entry into a run of entries.
        self.order = groups.order if inner else None
        if inner:
            nnz = groups.nnz * self.block
            groups = Groups(arrays.narrow(arrays.wide(groups.indptr) * self.block, nnz), None, nnz)
        self.groups = groups

    def run(
        self, name: str, reducer: Reducer, pattern: Pattern, values: Array, fill: Any, stored: bool
    ) -> Any:
        """The result, for these values on the pattern that the plan was made for."""
        groups = self.groups
        if self.permutation is not None:
            xp = arrays.namespace(values)
            values = xp.permute_dims(primitives.take(values, self.order), self.permutation)
            values = xp.reshape(values, (groups.nnz, *self.riding))

        def places() -> Array:
            if self.permutation is not None:
                runs, index = (groups.nnz // (self.block or 1),), dtypes.index_dtype(self.block)
                starts, counts = (
                    arrays.full(runs, n, index, pattern.sample) for n in (0, self.block)
                )
                return primitives.ranges(starts, counts, self.block)[1]
            return pattern.flat(self.axes)

        def along(values: Array) -> Array:
            return reducer(Lines(groups, values, fill, self.length, stored, places))

        if type(values) is not np.ndarray and (own := primitives.at_rest(values)):
            result = own.from_numpy(own.compute(along, [values]))  # one trip for all its steps
        else:
            result = along(values)
        if self.complete:
            if tuple(result.shape) != self.shape:
                result = result.reshape(self.shape) if self.shape else result[0]
            return result
        occupied = pattern if self.occupied is None else self.occupied
        if self.split < len(self.shape):
            result = result.reshape((occupied.nnz, *self.shape[self.split :]))
        nothing = Lines(NOTHING, np.empty(0, fill.dtype), fill, self.length, stored, _no_places)
        tensor = SparseTensor.of(occupied, result, reducer(nothing)[0])
        if not self.dense:
            return tensor
        what = f"{name}: a dense result of shape {self.shape} (pass dense=False)"
        primitives.require(tensor.size * tensor.dtype.itemsize, what)
        return to_dense(tensor)[()]


def _no_places() -> Array:
    return np.empty(0, dtypes.INT32)


def _without_empty(groups: Groups) -> tuple[Groups, Array]:
    """The groups that have entries, and their numbers."""
    chosen = arrays.narrow(primitives.nonzero(primitives.segment_sizes(groups) > 0), groups.count)
    if len(chosen) == groups.count:
        return groups, chosen
    if type(groups) is Keyed:
        return Keyed(renumbered(groups.ids, chosen, groups.count), len(chosen)), chosen
    starts = primitives.take(groups.indptr, chosen)
    return Groups(primitives.concatenate([starts, groups.indptr[-1:]]), None, groups.nnz), chosen


def _all_groups(pattern: Pattern, kept: Axes, count: int) -> Groups:
    """A group for each of the `count` positions on the axes `kept`."""
    if count == 1:
        return Groups(pattern.starts(0), None, pattern.nnz)
    if kept != tuple(range(len(kept))):
        return Keyed(pattern.flat(kept), count)
    if len(kept) == pattern.ndim - 1:
        return pattern.matrix
    return Groups(pattern.starts(len(kept)), None, pattern.nnz)
