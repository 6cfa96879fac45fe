"""Cutting a tensor into pieces along an axis, or cutting pieces out."""

import itertools
from typing import Any

import numpy as np

from sparsa.core.axes import as_axis, as_integer, as_integers
from sparsa.core.pattern import is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.ops.convert import asarray, to_dense
from sparsa.ops.create import zeros
from sparsa.ops.indexing.getitem import getitem
from sparsa.ops.indexing.keys import as_items
from sparsa.ops.shape.reshaping import ravel
from sparsa.ops.shape.transposing import moveaxis
from sparsa.ops.views import as_iterated

__all__ = ["split"]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[SparseTensor]:
    """Cut a tensor into pieces along an axis.

    Parameters
    ----------
    ary : SparseTensor or array_like
        The tensor to cut.
    indices_or_sections : int or sequence of int
        A number of equal pieces, which must divide the axis, or the indices before which to cut.
    axis : int, default 0
        The axis to cut along.

    Returns
    -------
    list of SparseTensor
        The pieces. They are views, and may share values with `ary`.

    Examples
    --------
    >>> import sparsa
    >>> [piece.shape for piece in sparsa.split(sparsa.eye(4), [1, 3])]
    [(1, 4), (2, 4), (1, 4)]
    """
    return _pieces(ary, indices_or_sections, axis, "split")


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[SparseTensor]:
    """`split`, where the first pieces are longer by one if their number leaves a remainder."""
    return _pieces(ary, indices_or_sections, axis, "array_split", equal=False)


def hsplit(ary: Any, indices_or_sections: Any) -> list[SparseTensor]:
    """`split` along the second axis, or along the only one of a vector."""
    a = _with_axes(ary, 1, "hsplit")
    return _pieces(a, indices_or_sections, int(a.ndim > 1), "hsplit")


def vsplit(ary: Any, indices_or_sections: Any) -> list[SparseTensor]:
    """`split` along the first of at least two axes."""
    return _pieces(_with_axes(ary, 2, "vsplit"), indices_or_sections, 0, "vsplit")


def dsplit(ary: Any, indices_or_sections: Any) -> list[SparseTensor]:
    """`split` along the third axis."""
    return _pieces(_with_axes(ary, 3, "dsplit"), indices_or_sections, 2, "dsplit")


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    """The slices of `x` at each position of `axis`: the reverse of `stack`."""
    return tuple(moveaxis(_with_axes(x, 1, "unstack"), axis, 0))


def delete(arr: Any, obj: Any, axis: int | None = None) -> SparseTensor:
    """`arr` without the positions of `axis` that `obj` names: a slice, integers or a mask."""
    a = ravel(arr) if axis is None else asarray(arr)
    axis = as_axis(0 if axis is None else axis, a.ndim, "delete")
    length = a.shape[axis]
    (key,) = as_items((obj,), a, "delete")
    if key is None or key is Ellipsis:
        raise IndexError(f"delete: obj is {key}, but it must be a slice, integers or a mask")
    if hasattr(key, "dtype") and arrays.dtype_of(key).kind == "b" and key.shape != (length,):
        raise ValueError(f"delete: the mask has shape {key.shape}, but the axis has {length}")
    kept = ~zeros(length, np.dtype(bool))
    kept[key] = False
    if axis >= a.sparse_ndim or not is_hypersparse(length, a.nnz):
        kept = to_dense(kept)
    return getitem(a, (*[slice(None)] * axis, kept), "delete")


def _with_axes(x: Any, least: int, operation: str) -> SparseTensor:
    if (a := asarray(x)).ndim < least:
        raise ValueError(f"{operation}: shape {a.shape} must have at least {least} axes")
    return a


def _pieces(x: Any, cuts: Any, axis: Any, operation: str, equal: bool = True) -> list[SparseTensor]:
    a = asarray(x)
    axis = as_axis(axis, a.ndim, operation)
    length = a.shape[axis]
    if np.iterable(cuts):
        edges = [0, *as_integers(cuts, "an index", operation), length]
    else:
        if (count := as_integer(cuts, "the number of pieces", operation)) < 1:
            raise ValueError(f"{operation}: there must be at least one piece, not {count}")
        each, longer = divmod(length, count)
        if equal and longer:
            raise ValueError(
                f"{operation}: length {length} has no {count} equal pieces; use np.array_split"
            )
        edges = [k * each + min(k, longer) for k in range(count + 1)]
    before = [slice(None)] * axis
    keys = [(*before, slice(*ends)) for ends in itertools.pairwise(edges)]
    return [as_iterated(getitem(a, key, operation)) for key in keys]
