"""`Pattern`: which positions of a tensor are stored, and what follows from that alone."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

import sparsa
from sparsa import primitives, tuning
from sparsa.core.axes import Axes, Shape, as_shape, ravel, unravel
from sparsa.core.validation import checked_coords
from sparsa.dense import arrays, devices, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.primitives.layouts import Groups, Layout, one_group

T = TypeVar("T")

KEPT_DERIVATIONS = 8  # each is about the pattern's own size


def is_hypersparse(count: int, nnz: int) -> bool:
    """Whether `nnz` entries are too few to justify an array with an index for `count` rows."""
    return count > tuning.INDPTR_ROWS_PER_ENTRY * nnz + tuning.INDPTR_FREE_ROWS


class Pattern:
    """The stored positions on the sparse axes of a tensor.

    A pattern is immutable, sorted in row-major order and free of duplicates, and any number of
    tensors may share one. `coords` (COO) and `indptr` with `indices` (CSR) are two forms of that
    one order; each is built when first needed.

    Parameters
    ----------
    coords : (ndim, nnz) integers
        The positions, in any order and possibly repeated.
    shape : tuple of int, optional
        By default, the least that holds them.

    Examples
    --------
    >>> import sparsa
    >>> p = sparsa.Pattern([[1, 0, 1], [0, 2, 0]], (2, 3))
    >>> p.indptr.tolist(), p.indices.tolist()
    ([0, 1, 2], [2, 0])
    >>> (p @ p.mT).coords.tolist()
    [[0, 1], [0, 1]]
    """

    __slots__ = (
        "__weakref__",
        "_built_csr",
        "_columns",
        "_derived",
        "_indices",
        "_indptr",
        "_is_csr",
        "_nnz",
        "_shape",
        "_small_csr",
    )
    __array_ufunc__ = None

    _shape: Shape
    _nnz: int
    _columns: list[Array]  # per axis; None until needed
    _is_csr: bool  # whether the pattern was made from an `indptr`
    _built_csr: Layout | None
    _small_csr: Layout | None  # the same, once it is known that the pattern `_has_indptr`
    _derived: dict[Hashable, Any]
    _indptr: Array  # this and the next as users get them; None until then
    _indices: Array

    def __init__(self, coords: Any, shape: Any = None) -> None:
        shape = None if shape is None else as_shape(shape, "Pattern")
        columns, shape = checked_coords(coords, shape, "Pattern")
        nnz = len(columns[0]) if columns else np.shape(coords)[-1]
        made, _ = Pattern._from_coo(columns, shape, nnz, borrowed=True)
        self._set(made._columns, shape, made.nnz)

    # The members with an underscore check nothing. They serve the operations, all over the package.
    # These three take indices that are known to be valid, and keep the arrays they are given.

    @classmethod
    def _from_sorted_coo(
        cls, columns: Sequence[Array], shape: Shape, nnz: int | None = None
    ) -> "Pattern":
        """From a coordinate array per axis, sorted and distinct. With no axes, `nnz` is 0 or 1."""
        pattern = cls.__new__(cls)
        pattern._set(columns, shape, len(columns[0]) if nnz is None else nnz)
        return pattern

    @classmethod
    def _from_csr(cls, indptr: Array, indices: Array, shape: Shape) -> "Pattern":
        """From the CSR form, with increasing `indices` in each row."""
        pattern = cls.__new__(cls)
        if devices.ON_DEVICE:
            indptr, indices = _on_one_device([indptr, indices])
        nnz, indices = len(indices), _sealed(indices, shape[-1])
        pattern._shape, pattern._nnz, pattern._derived, pattern._is_csr = shape, nnz, {}, True
        pattern._columns = [None] * (len(shape) - 1) + [indices]
        pattern._built_csr = Layout(_sealed(indptr, nnz + 1), indices, shape[-1])
        pattern._small_csr, pattern._indptr, pattern._indices = pattern._built_csr, None, None
        return pattern

    @classmethod
    def _from_coo(
        cls, columns: Sequence[Array], shape: Shape, nnz: int, borrowed: bool = False
    ) -> "tuple[Pattern, Groups | Array | None]":
        """From `nnz` coordinates in any order; also returns where its entries come from.

        That is `Groups` of the given entries if any repeat, else their positions, or None if they
        were in order. `borrowed` arrays are not kept.
        """
        if not columns:
            repeats = one_group(nnz) if nnz > 1 else None
            return cls._from_sorted_coo([], (), min(nnz, 1)), repeats
        columns, order, indptr = primitives.sort_coords(columns, shape)
        if borrowed and order is None and indptr is None:
            columns = [arrays.copy(column) for column in columns]
        origins = order if indptr is None else Groups(indptr, order, nnz)
        return cls._from_sorted_coo(columns, shape), origins

    def _set(self, columns: Sequence[Array], shape: Shape, nnz: int) -> None:
        self._shape, self._nnz, self._derived = shape, nnz, {}
        columns = _on_one_device(columns) if devices.ON_DEVICE else columns
        self._columns = [*map(_sealed, columns, shape)]
        self._is_csr = False
        self._built_csr = self._small_csr = self._indptr = self._indices = None

    def _zeros(self) -> Array:
        return arrays.full((self._nnz,), 0, dtypes.INT32, self._sample)

    # Inspecting

    @property
    def shape(self) -> Shape:
        """The lengths of the sparse axes."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of sparse axes."""
        return len(self._shape)

    @property
    def nnz(self) -> int:
        """The number of stored positions."""
        return self._nnz

    @property
    def coords(self) -> Array:
        """The position of each entry, shaped `(ndim, nnz)`. Read-only."""
        if not self._shape:
            return arrays.read_only(np.empty((0, self._nnz), dtypes.INT32))

        def build() -> Array:
            joined = primitives.concatenate(self._coordinates)
            return arrays.read_only(joined.reshape((len(self._shape), self._nnz)))

        return self._cached("coords", build)[...]

    @property
    def indptr(self) -> Array:
        """Where each row starts, over all axes but the last, flattened. Read-only."""
        if self._indptr is None:
            self._indptr = arrays.read_only(self._csr.indptr)
        return self._indptr[...]

    @property
    def indices(self) -> Array:
        """The coordinate of each entry on the last axis. Read-only."""
        if self._indices is None:
            last = self._columns[-1] if self._shape else self._csr.indices
            self._indices = arrays.read_only(last)
        return self._indices[...]

    @property
    def nbytes(self) -> int:
        """The size of the index form that the pattern was made in, without what it has derived."""
        return sum(int(array.nbytes) for array in self._stored())

    @property
    def mT(self) -> "Pattern":
        """The pattern with its last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT: shape {self._shape} has fewer than two axes")
        return self._permuted((*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))[0]

    # What operations are built on

    @property
    def _sample(self) -> Array:
        """Some array of indices, which tells where the pattern lives."""
        return self._columns[-1] if self._shape else np.empty(0, dtypes.INT32)

    @property
    def _has_indptr(self) -> bool:
        """Whether the pattern was made in CSR form, or that would be small. It never changes."""
        return self._is_csr or not is_hypersparse(math.prod(self._shape[:-1]), self._nnz)

    @property
    def _csr(self) -> Layout:
        """The CSR form: the layout with the last axis as columns and all others as rows."""
        if self._built_csr is None:
            indptr = _sealed(self._compress(tuple(range(self.ndim - 1))), self._nnz + 1)
            indices = self._columns[-1] if self._shape else _sealed(self._zeros(), 1)
            self._built_csr = Layout(indptr, indices, math.prod(self._shape[-1:]))
        return self._built_csr

    @property
    def _csr_if_small(self) -> Layout | None:
        """`_csr` if the pattern `_has_indptr`, and otherwise None."""
        if self._small_csr is None and self._has_indptr:
            self._small_csr = self._csr
        return self._small_csr

    @property
    def _coordinates(self) -> list[Array]:
        """The coordinates on each axis, as separate arrays."""
        if self._is_csr:
            self._coordinate(0)
        return self._columns.copy()

    def _coordinate(self, axis: int) -> Array:
        """The coordinate of each entry on `axis`."""
        if self._columns[axis] is None:
            rows = primitives.csr_to_coo(self._csr.indptr, self._nnz)
            self._columns[:-1] = [*map(_sealed, unravel(rows, self._shape[:-1]), self._shape)]
        return self._columns[axis]

    def _lengths(self, axes: Axes) -> Shape:
        """The lengths of `axes`."""
        return tuple([self._shape[axis] for axis in axes])

    def _flat(self, axes: Axes) -> Array:
        """Each entry's row-major position over `axes`, as `axes.ravel` gives it."""
        axes = self._long(axes)
        if len(axes) < 2:
            return self._coordinate(axes[0]) if axes else self._zeros()
        return ravel([self._coordinate(axis) for axis in axes], self._lengths(axes))

    def _on_device(self, device: Any) -> "Pattern":
        """The pattern on that GPU, or for None on the host. Its indices make the trip once."""
        if not self._shape or arrays.device_of(self._sample) == device:
            return self

        def build() -> Pattern:
            stored = [arrays.to_device(indices, device) for indices in self._stored()]
            return _of_stored(stored, self._is_csr, self._shape, self._nnz)

        return self._cached(("on", device), build)

    def _cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """`build()`, remembered under `key`. It must depend on this pattern alone."""
        value = self._derived.pop(key, None)
        if value is None:
            value = build()
            if len(self._derived) >= KEPT_DERIVATIONS:
                for stale in list(self._derived)[: 1 - KEPT_DERIVATIONS]:
                    self._derived.pop(stale, None)
        self._derived[key] = value
        return value

    def _layout(self, rows: Axes, columns: Axes) -> Layout:
        """The entries as a matrix whose rows run over the axes `rows`, and columns over `columns`.

        Together they name every axis longer than 1. An axis in both makes the matrix block
        diagonal, which is how a ragged batch becomes one product. The `indptr` covers every row.
        """
        rows, columns = self._long(rows), self._long(columns)
        last = self.ndim - 1
        if (rows, columns) == (self._long(range(last)), self._long(range(self.ndim)[-1:])):
            return self._csr
        width = math.prod(self._lengths(columns))
        if (
            not self._leads(rows, columns)
            and self._leads(columns, rows)
            and (not is_hypersparse(width, self._nnz) or (self._has_indptr and last not in columns))
        ):
            return self._layout(columns, rows).T

        def build() -> Layout:
            indices = self._flat(columns)
            if self._leads(rows, columns):
                return Layout(self._compress(rows), indices, width)
            count, keys = math.prod(self._lengths(rows)), self._flat(rows)
            if _ascending(axis for axis in columns if axis not in rows):
                indptr, indices, order = primitives.counting_sort(keys, count, indices)
                return Layout(indptr, indices, width, order)
            _, order, _ = primitives.sort_coords([keys, indices], (count, width))
            indptr = primitives.coo_to_csr(primitives.take(keys, order), count)
            return Layout(indptr, primitives.take(indices, order), width, order)

        return self._cached(("layout", rows, columns), build)

    def _groups(self, kept: Axes, complete: bool = False) -> "tuple[Groups, Pattern | None]":
        """The entries grouped by their position on the axes `kept`, in row-major order of those.

        If `complete`, every such position has a group, empty or not. Otherwise only the occupied
        ones do, and the second result is their pattern.
        """
        if complete:
            others = tuple(axis for axis in range(self.ndim) if axis not in kept)
            if math.prod(self._lengths(others)) <= dtypes.INT64_MAX:
                return self._layout(kept, others), None
            keys = self._flat(kept)
            indptr, _, order = primitives.counting_sort(keys, math.prod(self._lengths(kept)), keys)
            return Groups(indptr, order, self._nnz), None

        def build() -> tuple[Groups, Pattern]:
            columns = [self._coordinate(axis) for axis in kept]
            occupied, origin = Pattern._from_coo(columns, self._lengths(kept), self._nnz)
            if not isinstance(origin, Groups):
                origin = Groups(arrays.arange(self._nnz + 1, self._sample), origin, self._nnz)
            return origin, occupied

        return self._cached(("groups", kept), build)

    def _permuted(self, axes: Axes) -> "tuple[Pattern, Array | None]":
        """The pattern with its axes in this order, and where its entries come from."""
        shape = self._lengths(axes)
        if axes == tuple(range(self.ndim)):
            return self, None

        def build() -> tuple[Pattern, Array | None]:
            if not is_hypersparse(math.prod(shape[:-1]), self._nnz):
                layout = self._layout(axes[:-1], axes[-1:])
                made = self._derived.get("transposed")
                return made or Pattern._from_csr(layout.indptr, layout.indices, shape), layout.order
            return Pattern._from_coo([self._coordinate(axis) for axis in axes], shape, self._nnz)

        return self._cached(("permuted", axes), build)

    def _permuted_with(self, axes: Axes, values: Array) -> "tuple[Pattern, Array]":
        """`_permuted`, with `values` in the new order. They are shared if no entry moves."""
        if (
            axes == (1, 0)
            and type(values) is np.ndarray
            and self._derived.keys() <= {"coords"}
            and (matrix := self._csr_if_small) is not None
            and "T" not in vars(matrix)
            and min(self._shape) > 1
            and not is_hypersparse(self._shape[1], self._nnz)
        ):
            # Most matrices are transposed once. Only a second time is the order worth keeping.
            indptr, indices, values = primitives.transpose(matrix, values)
            made = self._derived["transposed"] = Pattern._from_csr(
                indptr, indices, self._shape[::-1]
            )
            return made, values
        pattern, order = self._permuted(axes)
        return pattern, primitives.take(values, order)

    def _reshaped(self, shape: Shape) -> "Pattern":
        """The same flat positions in another `shape` of the same size."""
        if shape == self._shape:
            return self
        if not self._nnz:
            return Pattern._from_sorted_coo([self._zeros()] * len(shape), shape, 0)
        if self._is_csr and shape[-1:] == self._shape[-1:]:
            return Pattern._from_csr(self._csr.indptr, self._columns[-1], shape)
        # The axes fall into runs of equal size before and after, and no digit carries across runs.
        columns: list[Array] = []
        waiting, stop = iter(self._long(range(self.ndim))), 0
        while (start := stop) < len(shape):
            old: Axes = ()
            size, due, stop = 1, shape[start], start + 1
            while size != due:
                if size < due:
                    old += (next(waiting),)
                    size *= self._shape[old[-1]]
                else:
                    due, stop = due * shape[stop], stop + 1
            columns += unravel(self._flat(old), shape[start:stop])
        return Pattern._from_sorted_coo(columns, shape, self._nnz)

    def _starts(self, axes: int) -> Array:
        """The `indptr` over every position of the first few `axes`."""
        if axes == self.ndim - 1:
            return self._csr.indptr
        return self._cached(("starts", axes), lambda: self._compress(tuple(range(axes))))

    def _runs(self, axes: int) -> Array:
        """`_starts`, or where that would be large, the `indptr` over the occupied positions."""
        count = math.prod(self._shape[:axes])
        if not is_hypersparse(count, self._nnz) or (self._is_csr and self._nnz):
            return self._starts(axes)
        return self._groups(tuple(range(axes)))[0].indptr

    def _subset(self, chosen: Array, threshold: Any = 0) -> "tuple[Pattern, Array | None]":
        """The entries where `primitives.select` finds `chosen` true; their places, None for all."""
        indptr = self._csr.indptr if self._is_csr else None
        places, indptr = primitives.select(chosen, indptr, threshold)
        if len(places) == self._nnz:
            return self, None
        if indptr is None:
            columns = [primitives.take(column, places) for column in self._columns]
            return Pattern._from_sorted_coo(columns, self._shape, len(places)), places
        indices = primitives.take(self._columns[-1], places)
        return Pattern._from_csr(indptr, indices, self._shape), places

    def _long(self, axes: Any) -> Axes:
        shape = self._shape
        return tuple([axis for axis in axes if shape[axis] != 1] if 1 in shape else axes)

    def _leads(self, rows: Axes, columns: Axes) -> bool:
        """Whether the entries already lie in the order of this layout."""
        return _ascending(rows + tuple(axis for axis in columns if axis not in rows))

    def _compress(self, rows: Axes) -> Array:
        """The `indptr` over `rows`, which are the first axes."""
        count = math.prod(self._lengths(rows))
        if self._built_csr is not None and count and self._built_csr.count >= count:
            return primitives.contiguous(self._built_csr.indptr[:: self._built_csr.count // count])
        if count == 1:
            return arrays.asarray_like(
                np.array([0, self._nnz], dtypes.index_dtype(self._nnz)), self._sample
            )
        memory.require(4 * count, f"the indptr of shape {self._shape}")
        return primitives.coo_to_csr(self._flat(rows), count)

    def _stored(self) -> list[Array]:
        return [self._csr.indptr, self._columns[-1]] if self._is_csr else self._columns

    # Operators

    def __matmul__(self, other: "Pattern") -> "Pattern":
        """The pattern of the matrix product."""
        if not isinstance(other, Pattern):
            return NotImplemented
        return sparsa.ops.products.matmul.pattern_product(self, other)

    def __or__(self, other: "Pattern") -> "Pattern":
        """The positions in either, after broadcasting."""
        if not isinstance(other, Pattern):
            return NotImplemented
        return sparsa.ops.align.patterns.combine(self, other, union=True)

    def __and__(self, other: "Pattern") -> "Pattern":
        """The positions in both, after broadcasting."""
        if not isinstance(other, Pattern):
            return NotImplemented
        return sparsa.ops.align.patterns.combine(self, other, union=False)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Pattern):
            return NotImplemented
        if (self._shape, self._nnz) != (other._shape, other._nnz):
            return False
        if not self._shape:
            return True
        # A few entries settle most comparisons of unequal patterns.
        step = self._nnz // 16 + 1
        if not _equal(self._columns[-1][::step], other._columns[-1][::step]):
            return False
        if self._is_csr or other._is_csr:
            ours, theirs = self._csr, other._csr
            return _equal(ours.indptr, theirs.indptr) and _equal(ours.indices, theirs.indices)
        return all(map(_equal, self._columns, other._columns))

    def __hash__(self) -> int:
        return hash((self._shape, self._nnz))

    def __reduce__(self) -> tuple[Any, ...]:
        return sparsa.io.pickling.reduce_pattern(self)

    def __copy__(self) -> "Pattern":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pattern":
        return self

    def __repr__(self) -> str:
        return f"Pattern(shape={self._shape}, nnz={self._nnz})"


def _of_stored(stored: list[Array], compressed: bool, shape: Shape, nnz: int) -> Pattern:
    if compressed:
        return Pattern._from_csr(stored[0], stored[1], shape)
    return Pattern._from_sorted_coo(stored, shape, nnz)


def _on_one_device(indices: Sequence[Array]) -> Sequence[Array]:
    device = next(filter(None, map(arrays.device_of, indices)), None)
    return [arrays.to_device(x, device) for x in indices]


def _sealed(indices: Array, stop: int) -> Array:
    """`indices`, which are below `stop`, as a pattern keeps them."""
    if type(indices) is not np.ndarray:
        return arrays.read_only(arrays.narrow(indices, stop - 1))
    if indices.dtype is not dtypes.INT32 or not indices.flags.c_contiguous:
        indices = np.ascontiguousarray(arrays.narrow(indices, stop - 1))
    indices.setflags(False)
    return indices


def _ascending(axes: Any) -> bool:
    axes = list(axes)
    return axes == sorted(axes)


def _equal(x: Array, y: Array) -> bool:
    return not arrays.namespace(x).count_nonzero(x != y)
