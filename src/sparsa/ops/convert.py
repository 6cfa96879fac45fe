"""Conversions: to and from dense arrays, pruning, moving the sparse axes, and batched CSR."""

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import as_shape, shifted, unravel
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, placement
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.host.memory import UNCHECKED_BYTES
from sparsa.ops.align.patterns import broadcast_pattern, full_pattern
from sparsa.ops.casting import astype
from sparsa.ops.create import as_split
from sparsa.ops.operands import as_fill, as_operand, same_fill, values_of, with_array

__all__ = ["asarray", "from_dense", "to_dense"]

LARGEST_HALF = 65504  # the largest float16, which every floating dtype can hold


class BatchedCSR(NamedTuple):
    """The CSR arrays of TensorFlow and Paddle."""

    batch_pointers: Array
    """Where each batch's entries start."""
    row_pointers: Array
    """The `indptr` of each batch in turn, each starting at 0. Paddle calls this `crows`."""
    col_indices: Array
    values: Array


def asarray(x: Any, dtype: Any = None, *, share: bool = False) -> SparseTensor:
    """Convert a dense array, or another library's sparse array, to a `SparseTensor`.

    Parameters
    ----------
    x : SparseTensor, sparse array or array_like
        Of a dense array, the nonzero elements are stored. A `SparseTensor` of the right dtype is
        returned as it is.
    dtype : dtype, optional
        By default, the dtype of `x`.
    share : bool, default False
        By default, values that the other library could change are copied. With `share`, values that
        are already in row-major order are not. Writes to the tensor then reach `x`, and `x` must
        keep its entries in place.

    Returns
    -------
    SparseTensor
        It has the shape of `x`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.asarray([[0, 3], [4, 0]], float)
    >>> a.coords.tolist(), a.values
    ([[0, 1], [1, 0]], array([3., 4.]))
    """
    x = as_operand(x, "asarray", share)
    if dtype is not None:
        dtypes.supported(dtype, "asarray")
        sparse = isinstance(x, SparseTensor)
        x = astype(x, dtype, copy=False) if sparse else arrays.cast(x, dtype, "asarray")
    return x if isinstance(x, SparseTensor) else from_dense(x)


def from_dense(
    x: Any, *, threshold: float = 0, sparse_ndim: int | None = None, fill_value: Any = 0
) -> SparseTensor:
    """Make a tensor from the elements of `x` that differ from the fill value.

    Parameters
    ----------
    x : array_like or SparseTensor
        The elements.
    threshold : float, default 0
        Only elements that are further than this from `fill_value` are stored. NaN is stored unless
        it is the fill value.
    sparse_ndim : int, optional
        How many leading axes are sparse. A position on them is stored whole if any of its elements
        is stored. By default a sparse `x` keeps its sparse axes, and all axes of a dense one become
        sparse.
    fill_value : number, default 0
        What absent positions read as.

    Returns
    -------
    SparseTensor
        It has the shape and dtype of `x`, and shares no values with it.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.from_dense([[0, 0.1], [2, 0]], threshold=0.5).values
    array([2.])
    >>> sparsa.from_dense([[0, 0], [2, 0]], sparse_ndim=1).values
    array([[2, 0]])
    """
    x = as_operand(x, "from_dense")
    fill = as_fill(fill_value, arrays.dtype_of(x), "from_dense")
    shape = as_shape(tuple(x.shape), "from_dense")
    if isinstance(x, SparseTensor):
        sparse_ndim = x.sparse_ndim if sparse_ndim is None else sparse_ndim
        if same_fill(x.fill_value, fill):
            x = resplit(x, as_split(sparse_ndim, shape, "from_dense"))
            return prune(x, threshold, "from_dense")
        x = to_dense(x)
    split = as_split(sparse_ndim, shape, "from_dense")
    if not arrays.is_row_major(x):  # a broadcast array may be far larger than its memory
        memory.require(math.prod(shape) * fill.itemsize, f"from_dense: shape {shape}")
    entries = arrays.namespace(x).reshape(x, (math.prod(shape[:split]), *shape[split:]))
    chosen, bound = _stored_test(entries, fill, threshold, "from_dense")
    kept, _ = primitives.select(chosen, None, bound)
    size = len(kept) * (4 * split + math.prod(shape[split:]) * fill.itemsize)
    if size > UNCHECKED_BYTES:
        memory.require(size, f"from_dense: {len(kept):,} entries")
    pattern = Pattern._from_sorted_coo(unravel(kept, shape[:split]), shape[:split], len(kept))
    return SparseTensor._from_parts(pattern, primitives.take(entries, kept), fill)


def stored_in_full(x: Array, sparse_ndim: int | None = None, fill: Any = 0) -> SparseTensor:
    """Dense `x` as a tensor that stores every element, zeros too."""
    pattern = full_pattern(tuple(x.shape[:sparse_ndim]), x)
    shape = pattern.nnz, *x.shape[pattern.ndim :]
    values = arrays.namespace(x).reshape(primitives.contiguous(x), shape)
    return SparseTensor._from_parts(pattern, values, fill)


def prune(a: SparseTensor, threshold: float, operation: str = "prune") -> SparseTensor:
    """See `SparseTensor.prune`."""
    pattern, values = a._parts()
    chosen, bound = _stored_test(values, a.fill_value, threshold, operation)
    return SparseTensor._from_parts(*filtered(pattern, values, chosen, bound), a.fill_value)


def filtered(
    pattern: Pattern, values: Array, chosen: Array, threshold: Any = 0
) -> tuple[Pattern, Array]:
    """`Pattern._subset` and the values of its entries, which are a copy even if all are kept."""
    pattern, kept = pattern._subset(chosen, threshold)
    return pattern, arrays.copy(values) if kept is None else primitives.take(values, kept)


def to_dense(x: Any) -> Array:
    """Convert a sparse array to a dense one.

    Parameters
    ----------
    x : SparseTensor, sparse array or array_like
        A dense array is returned without a copy.

    Returns
    -------
    array
        It has the shape and dtype of `x`, and the library and device of its values.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.to_dense(sparsa.coo([[1]], [5], (3,), fill_value=-1))
    array([-1,  5, -1])
    """
    x = as_operand(x, "to_dense")
    if not isinstance(x, SparseTensor):
        return x
    storage = x._storage
    pattern, values, fill, shape = storage.pattern, storage.values, storage.fill, storage.shape
    size = math.prod(shape) * fill.itemsize
    if size > UNCHECKED_BYTES:  # formatting the message takes longer than filling a small array
        memory.require(size, f"to_dense: shape {shape} of {x.dtype}")
    if not size:
        return arrays.depending(arrays.full(shape, fill, arrays.dtype_of(x), values), values)
    if pattern._is_csr and values.ndim == 1 and not storage.is_lazy:
        return primitives.densify(pattern._csr, values, fill).reshape(shape)
    pattern, values, axes = storage.as_stored()
    positions = pattern._flat(axes[: pattern.ndim])
    return primitives.scatter(values, positions, math.prod(pattern.shape), fill).reshape(shape)


def to_device(a: SparseTensor, device: Any) -> SparseTensor:
    """See `SparseTensor.to_device`."""
    values = placement.on_named_device(values_of(a), device)
    stays_on_host = values is values_of(a) and arrays.device_of(values) is None
    return a if stays_on_host else with_array(a, values)


def resplit(a: SparseTensor, sparse_ndim: int) -> SparseTensor:
    """The same tensor with its first `sparse_ndim` axes sparse."""
    if sparse_ndim == a.sparse_ndim:
        return a
    pattern, values = a._parts()
    xp, dense_shape = arrays.namespace(values), a.shape[sparse_ndim:]
    if sparse_ndim > a.sparse_ndim:
        pattern, _ = broadcast_pattern(pattern, a.shape[:sparse_ndim], leading=0)
    else:
        groups, occupied = pattern._groups(tuple(range(sparse_ndim)))
        assert occupied is not None
        block = math.prod(pattern.shape[sparse_ndim:])
        size = occupied.nnz * math.prod(dense_shape) * a.dtype.itemsize
        memory.require(size, f"{occupied.nnz:,} dense blocks of shape {dense_shape}")
        within = pattern._flat(tuple(range(sparse_ndim, pattern.ndim)))
        positions = arrays.wide(groups.ids) * block + within
        values = primitives.scatter(values, positions, occupied.nnz * block, a.fill_value)
        pattern = occupied
    return SparseTensor._from_parts(
        pattern, xp.reshape(values, (pattern.nnz, *dense_shape)), a.fill_value
    )


def nnz_per_batch(pattern: Pattern) -> Array:
    """See `SparseTensor.nnz_per_batch`."""
    batches, _ = pattern._groups(tuple(range(pattern.ndim - 2)), complete=True)
    return (batches.indptr[1:] - batches.indptr[:-1]).reshape(pattern.shape[:-2])


def to_batched_csr(a: SparseTensor) -> BatchedCSR:
    """See `SparseTensor.to_batched_csr`."""
    if a.sparse_ndim < 2:
        raise ValueError(f"to_batched_csr: needs two sparse axes, but there are {a.sparse_ndim}")
    require_zero_fill(a, "to_batched_csr")
    pattern, values = a.copy()._parts()
    indptr, xp = pattern.indptr, arrays.namespace(pattern._sample)
    batches, rows = math.prod(pattern.shape[:-2]), pattern.shape[-2]
    starts = indptr[arrays.wide(arrays.arange(batches + 1, indptr)) * rows]
    ends = xp.reshape(indptr[1:], (batches, rows))
    restarting = xp.concat([starts[:-1, None], ends], axis=1) - starts[:-1, None]
    return BatchedCSR(starts, xp.reshape(restarting, (-1,)), pattern.indices, values)


def require_zero_fill(a: SparseTensor, operation: str) -> None:
    """Refuse to export a tensor to a form that would read its absent positions as 0."""
    if a.fill_value != 0:
        raise ValueError(
            f"{operation}: the fill value is {a.fill_value}, but this form can only have 0; "
            "use to_dense(), or with_values(a.values, fill_value=0) for the stored entries alone"
        )


def with_fill(a: SparseTensor, fill: Any, operation: str) -> SparseTensor:
    """The same elements under another `fill`, which requires storing every position."""
    if same_fill(a.fill_value, fill):
        return a
    if not a.size:
        return SparseTensor._from_parts(*a._parts(), fill)
    size = a.size * a.itemsize + 4 * math.prod(a.shape[: a.sparse_ndim])
    memory.require(size, f"{operation}: storing shape {a.shape}, whose fill is {a.fill_value},")
    pattern = full_pattern(a.shape[: a.sparse_ndim], a._storage.values)
    return SparseTensor._from_parts(
        pattern, to_dense(a).reshape((pattern.nnz, *a.dense_shape)), fill
    )


def _stored_test(entries: Array, fill: Any, threshold: Any, operation: str) -> tuple[Array, Any]:
    """A vector and a threshold from which `primitives.select` finds the `entries` to store.

    An entry is stored if one of its elements is further than `threshold` from `fill`.
    """
    if type(threshold) not in (int, float) and (
        not arrays.is_number(threshold) or np.iscomplexobj(threshold)
    ):
        raise TypeError(f"{operation}: threshold is {threshold!r}, but it must be a real number")
    if not threshold >= 0:
        raise ValueError(f"{operation}: threshold is {threshold}, but it must not be negative")
    entries, dtype = arrays.as_plain(entries, operation), fill.dtype
    if LARGEST_HALF < threshold < math.inf and dtype.kind not in "biu":
        # A finite threshold beyond the range of the dtype would be rounded to infinity.
        threshold = min(threshold, float(ml_dtypes.finfo(dtype).max))
    # `select` can compare these with 0 itself, which saves an array of booleans.
    selectable = dtypes.is_floating(dtype) or (not threshold and dtype.itemsize <= 8)
    if selectable and not fill and entries.size >= tuning.KERNEL_ELEMENTS:
        elements = primitives.contiguous(entries).reshape(-1)
    else:
        with np.errstate(all="ignore"):
            elements, threshold = _differs(entries, fill, threshold).reshape(-1), 0
    if entries.ndim == 1:
        return elements, threshold
    # Treat the elements of each entry as a row, and keep the rows in which any is selected.
    width = math.prod(entries.shape[1:])
    indptr = shifted(arrays.arange(len(entries) + 1, entries), 0, entries.size + 1, width)
    _, indptr = primitives.select(elements, indptr, threshold)
    return indptr[1:] != indptr[:-1], 0


def _differs(entries: Array, fill: Any, threshold: Any) -> Array:
    number, kind = fill.item(), fill.dtype.kind
    if threshold and kind in "biu":
        # Two comparisons, because subtracting the fill could overflow.
        bound = math.floor(min(threshold, 2**64))
        numbers = arrays.astype(entries, np.dtype("u1")) if kind == "b" else entries
        return (numbers > number + bound) | (numbers < number - bound)
    if threshold:
        return arrays.evaluate(_beyond, entries, number, threshold)
    return entries == entries if fill != fill else arrays.evaluate(np.not_equal, entries, number)


def _beyond(entries: Array, fill: Any, threshold: Any) -> Array:
    differs = entries == entries if fill != fill else entries != fill
    return differs & ~(np.abs(entries - fill) <= threshold)
