"""Elements in the order of their values."""

from typing import Any, NamedTuple

import numpy as np

from sparsa import arrays, dtypes, primitives
from sparsa.arrays import Array
from sparsa.axes import as_axis
from sparsa.ops.convert import asarray, resplit
from sparsa.ops.shape.reshaping import ravel
from sparsa.ops.shape.transposing import moveaxis
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor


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
    """`a` sorted along `axis`, or flattened for None, with NaN last in either direction.

    The absent positions of a line come to lie together, where the fill belongs. The sort is always
    stable among stored entries, so `kind` and `stable` have no effect.

    Examples
    --------
    >>> import sparsa
    >>> sort(sparsa.asarray([3, 0, -1, 0])).to_dense()
    array([-1,  0,  0,  3])
    """
    if order is not None:
        raise ValueError(f"sort: order is {order!r}, but a tensor has no fields")
    a = ravel(a) if axis is None else asarray(a)
    axis = as_axis(0 if axis is None else axis, a.ndim, "sort")
    pattern, values = moveaxis(resplit(a, a.ndim), axis, -1).parts()
    keys = _with_fill(arrays.as_plain(values, "sort"), a.fill_value)
    if descending:
        keys = ~keys if a.fill_value.dtype.kind in "biu" else -keys
    by_value = np.argsort(keys, stable=True)
    ranks = primitives.scatter(arrays.arange(len(keys), keys), by_value, len(keys))
    by_value = by_value[by_value != pattern.nnz]
    lines, _ = pattern.groups(tuple(range(a.ndim - 1)))
    i, indptr = lines.ids, arrays.wide(lines.indptr)
    by_line, _ = primitives.group([primitives.take(i, by_value)], (max(lines.count, 1),))
    sources = primitives.take(by_value, by_line)
    absent = a.shape[axis] - (indptr[1:] - indptr[:-1])
    j = arrays.arange(pattern.nnz, keys) - indptr[i] + absent[i] * (ranks[sources] > ranks[-1:])
    moved = Pattern.of_sorted([*pattern.columns[:-1], j], pattern.shape)
    result = SparseTensor.of(moved, primitives.take(values, sources), a.fill_value)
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
) -> Any:
    """The distinct elements in order, as a dense array. They are found on the host."""
    if return_index or return_inverse or axis is not None:
        raise TypeError("unique: return_index, return_inverse and axis need to_dense() first")
    a = asarray(ar)
    values, fill = a.parts()[1], a.fill_value
    keys = _with_fill(arrays.as_numpy(values, "unique"), fill)
    absent = a.size - (len(keys) - 1)
    if not absent:
        keys = keys[:-1]
    elif fill != fill and not equal_nan:
        primitives.require(absent * (keys.itemsize + 8), f"unique: {absent:,} distinct NaNs")
        keys, absent = np.append(keys, np.full(absent - 1, keys[-1])), 1
    found, counts = np.unique(keys, return_counts=True, equal_nan=equal_nan)
    if return_counts and absent > 1:
        if a.size > dtypes.INT64_MAX:
            raise OverflowError(f"unique: the counts of shape {a.shape} do not fit int64")
        counts[found == keys[-1] if fill == fill else found != found] += absent - 1
    found = arrays.beside(found.astype(fill.dtype, copy=False), values)
    return (found, arrays.beside(counts, values)) if return_counts else found


def unique_values(x: Any, /) -> Array:
    """`unique`, where each NaN is distinct."""
    return unique(x, equal_nan=False)


def unique_counts(x: Any, /) -> UniqueCounts:
    """`unique_values`, with how often each occurs."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def _with_fill(values: Array, fill: Any) -> Array:
    """The stored elements and then `fill`. NumPy would misplace the NaNs of bfloat16."""
    keys = np.concatenate([values.reshape(-1), arrays.full((1,), fill, fill.dtype, values)])
    return arrays.astype(keys, np.dtype("f4")) if fill.dtype in dtypes.HALF else keys
