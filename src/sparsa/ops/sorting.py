"""Elements in the order of their values."""

from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import as_axis
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import asarray, resplit
from sparsa.ops.shape.reshaping import ravel
from sparsa.ops.shape.transposing import moveaxis

__all__ = ["sort"]


class UniqueCounts(NamedTuple):
    """Distinct elements, and how often each occurs."""

    values: Array
    counts: Array


def sort(
    a: Any,
    axis: int | None = -1,
    kind: Any = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> SparseTensor:
    """Sort the elements of a tensor along an axis.

    In each line, the absent positions move together to the place of the fill value in the order.
    NaN comes last in either direction.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to sort.
    axis : int or None, default -1
        The axis to sort along. None sorts the flattened tensor.
    kind : str, optional
        Has no effect.
    order : None
        Must be None, because a tensor has no fields.
    stable : bool, optional
        Has no effect: stored entries that are equal always keep their order.
    descending : bool, default False
        Put the greatest element first.

    Returns
    -------
    SparseTensor
        It has the shape of `a`, or one axis if `axis` is None.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.sort(sparsa.asarray([3, 0, -1, 0])).to_dense()
    array([-1,  0,  0,  3])
    """
    if order is not None:
        raise ValueError(f"sort: order is {order!r}, but a tensor has no fields")
    a = ravel(a) if axis is None else asarray(a)
    axis = as_axis(0 if axis is None else axis, a.ndim, "sort")
    pattern, values = moveaxis(resplit(a, a.ndim), axis, -1)._parts()
    keys = _with_fill(arrays.as_plain(values, "sort"), a.fill_value)
    if descending:
        keys = ~keys if a.fill_value.dtype.kind in "biu" else -keys
    ranks, indptr = _ranks(keys), pattern._runs(a.ndim - 1)
    i = primitives.csr_to_coo(indptr, pattern.nnz)
    entry_ranks, top_rank = ranks[:-1], int(ranks.max())
    # Sort by line and then by rank. A coordinate has 63 bits, so a larger rank is split in two.
    digits = (
        [entry_ranks]
        if top_rank <= dtypes.INT64_MAX
        else [entry_ranks >> 32, entry_ranks & 0xFFFFFFFF]
    )
    lengths = [top_rank + 1] if len(digits) == 1 else [1 << 32] * 2
    _, permutation, _ = primitives.sort_coords(
        [i, *map(arrays.wide, digits)], (len(indptr), *lengths)
    )
    starts = arrays.wide(indptr[:-1])
    absent = primitives.take(a.shape[axis] - (indptr[1:] - starts), i)
    j = arrays.arange(pattern.nnz, i) - primitives.take(starts, i)
    # Entries that rank above the fill come after the absent positions of their line.
    j += absent * primitives.take(entry_ranks > ranks[-1:], permutation)
    moved = Pattern._from_sorted_coo([*pattern._coordinates[:-1], j], pattern.shape)
    values = arrays.copy(values) if permutation is None else primitives.take(values, permutation)
    result = SparseTensor._from_parts(moved, values, a.fill_value)
    return resplit(moveaxis(result, -1, axis), a.sparse_ndim)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Array | tuple[Array, Array]:
    """`numpy.unique`: the distinct elements in order, as a dense array. This runs on the host."""
    if return_index or return_inverse or axis is not None:
        raise TypeError("unique: return_index, return_inverse and axis need to_dense() first")
    a = asarray(ar)
    values, fill = a._parts()[1], a.fill_value
    keys = _with_fill(arrays.as_numpy(values, "unique"), fill)
    absent = a.size - (len(keys) - 1)
    if not absent:
        keys = keys[:-1]
    elif fill != fill and not equal_nan:
        memory.require(absent * (keys.itemsize + 8), f"unique: {absent:,} distinct NaNs")
        keys, absent = np.append(keys, np.full(absent - 1, keys[-1])), 1
    if not return_counts:
        return arrays.asarray_like(
            _distinct(keys, equal_nan).astype(fill.dtype, copy=False), values
        )
    distinct, counts = np.unique(keys, return_counts=True, equal_nan=equal_nan)
    if absent > 1:
        if a.size > dtypes.INT64_MAX:
            raise OverflowError(f"unique: the counts of shape {a.shape} do not fit int64")
        counts[distinct == keys[-1] if fill == fill else distinct != distinct] += absent - 1
    distinct = arrays.asarray_like(distinct.astype(fill.dtype, copy=False), values)
    return distinct, arrays.asarray_like(counts, values)


def unique_values(x: Any, /) -> Array:
    """`unique`, where each NaN is distinct."""
    return unique(x, equal_nan=False)


def unique_counts(x: Any, /) -> UniqueCounts:
    """`unique_values`, with how often each occurs."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def _with_fill(values: Array, fill: Any) -> Array:
    """The stored elements followed by `fill`, in a dtype that NumPy sorts correctly.

    NumPy misplaces the NaNs of bfloat16, and orders booleans by their bytes, which may exceed 1.
    """
    keys = np.concatenate([values.reshape(-1), arrays.full((1,), fill, fill.dtype, values)])
    if fill.dtype.kind == "b":
        return arrays.astype(keys, dtypes.BYTE)
    return arrays.astype(keys, np.dtype("f4")) if fill.dtype in dtypes.HALF else keys


def _ranks(keys: Array) -> Array:
    """Nonnegative integers that sort as `keys` do, with NaN last.

    Of two equal keys, the later one never has the lower rank.
    """
    kind = keys.dtype.kind
    if kind == "c" or len(keys) < tuning.RANKED_BY_BITS or arrays.device_of(keys) is not None:
        order = np.argsort(keys, stable=True)
        return primitives.scatter(arrays.arange(len(keys), keys), order, len(keys))
    if kind == "f":
        # Read as a sign and a magnitude, the bits of floats are integers in the same order.
        bits = keys.view(f"i{keys.itemsize}")
        keys = arrays.evaluate(_signed, keys, bits, np.iinfo(bits.dtype).max)
    words = keys if keys.dtype == np.uint64 else arrays.wide(keys)
    return (words - words.min()).view(np.uint64)


def _signed(x: Array, bits: Array, most: int) -> Array:
    magnitude = bits & most
    return np.where(x != x, most, np.where(bits < 0, -magnitude, magnitude))


def _distinct(keys: Array, equal_nan: bool) -> Array:
    # NumPy hashes keys that are not floats, which is slow if many differ. To count them it sorts.
    if keys.dtype.kind != "f" and keys.itemsize > 2:
        return np.unique(keys, return_counts=True, equal_nan=equal_nan)[0]
    return np.unique(keys, equal_nan=equal_nan)
