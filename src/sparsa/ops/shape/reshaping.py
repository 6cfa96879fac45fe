"""Changing the shape of one tensor."""

import math
from typing import Any

from sparsa import primitives
from sparsa.core.axes import (
    Axes,
    Shape,
    as_axes,
    as_integers,
    as_shape,
    broadcast_shapes,
    broadcasts_to,
)
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.host import memory
from sparsa.ops.align.patterns import broadcast_pattern
from sparsa.ops.convert import asarray
from sparsa.ops.create import nothing_stored
from sparsa.ops.operands import as_operand
from sparsa.ops.shape.transposing import transpose
from sparsa.ops.views import as_view

__all__ = ["broadcast_to", "expand_dims", "ravel", "reshape", "squeeze"]


def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> SparseTensor:
    """Give a tensor another shape of the same size.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to reshape.
    shape : int or tuple of int
        The new shape. One length may be -1, and is then inferred from the size.
    order : {"C", "F", "A"}, default "C"
        Whether the last index ("C" and "A") or the first ("F") changes fastest.
    copy : bool, optional
        If true, the result is a copy. Otherwise it is a view, which shares values where it can.

    Returns
    -------
    SparseTensor
        Its last axes stay dense as far as they fit within one entry of `a`. The other dense axes
        become sparse, which turns each entry into several.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.reshape(sparsa.eye(2, 3), (-1, 2)).to_dense()
    array([[1., 0.],
           [0., 0.],
           [1., 0.]])
    """
    a = asarray(a)
    shape = _new_shape(shape, a.shape)
    if _is_column_major(order, "CFA", "reshape"):
        result = transpose(reshape(transpose(a), shape[::-1]))
    else:
        result = reshaped(a, shape, _split_for(shape, a.dense_shape))
    return result.copy() if copy else as_view(result, a)


def ravel(a: Any, order: str = "C") -> SparseTensor:
    """Flatten a tensor to one axis.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to flatten.
    order : {"C", "F", "A", "K"}, default "C"
        "F" reads the elements in column-major order, and the others in row-major order.

    Returns
    -------
    SparseTensor, shape (a.size,)
        A view of `a`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.ravel(sparsa.asarray([[0, 1], [2, 0]]), "F").to_dense()
    array([0, 2, 1, 0])
    """
    a = asarray(a)
    if _is_column_major(order, "CFAK", "ravel"):
        a = transpose(a)
    return reshape(a, as_shape(a.size, "ravel"))


def squeeze(a: Any, axis: Any = None) -> SparseTensor:
    """Remove axes of length 1.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to squeeze.
    axis : int or tuple of int, optional
        The axes to remove. By default, all that have length 1.

    Returns
    -------
    SparseTensor
        A view of `a`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.squeeze(sparsa.zeros((1, 3, 1))).shape
    (3,)
    """
    a = asarray(a)
    if axis is None:
        dropped = tuple(k for k, length in enumerate(a.shape) if length == 1)
    else:
        dropped = () if not a.ndim and axis in (0, -1) else as_axes(axis, a.ndim, "squeeze")
    if any(a.shape[k] != 1 for k in dropped):
        raise ValueError(f"squeeze: axis {axis} of shape {a.shape} must have length 1")
    shape = tuple(length for k, length in enumerate(a.shape) if k not in dropped)
    return as_view(reshaped(a, shape, a.sparse_ndim - sum(k < a.sparse_ndim for k in dropped)), a)


def expand_dims(a: Any, axis: Any) -> SparseTensor:
    """Insert axes of length 1.

    Parameters
    ----------
    a : SparseTensor or array_like
        The tensor to expand.
    axis : int or tuple of int
        The places of the new axes in the result.

    Returns
    -------
    SparseTensor
        A view of `a`. A new axis is dense if it comes after a dense axis, and sparse otherwise.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.expand_dims(sparsa.eye(3), (0, -1)).shape
    (1, 3, 3, 1)
    """
    a = asarray(a)
    new = as_integers(axis, "axis", "expand_dims")
    ndim = a.ndim + len(new)
    new = as_axes(new, ndim, "expand_dims")
    old = [k for k in range(ndim) if k not in new]
    shape = as_shape([1 if k in new else a.shape[old.index(k)] for k in range(ndim)], "expand_dims")
    return as_view(reshaped(a, shape, old[a.sparse_ndim] if a.dense_shape else ndim), a)


def broadcast_to(array: Any, shape: Any) -> SparseTensor:
    """Broadcast a tensor to a larger shape.

    Parameters
    ----------
    array : SparseTensor or array_like
        It is repeated along new leading axes, and along its axes of length 1.
    shape : int or tuple of int
        The shape of the result.

    Returns
    -------
    SparseTensor
        A view of `array`. Unlike NumPy's, it stores every repetition of an entry.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.broadcast_to(sparsa.asarray([0, 5]), (2, 2)).to_dense()
    array([[0, 5],
           [0, 5]])
    """
    a, shape = asarray(array), as_shape(shape, "broadcast_to")
    if not broadcasts_to(a.shape, shape):
        raise ValueError(f"broadcast_to: shape {a.shape} cannot be broadcast to {shape}")
    pattern, values = a._parts()
    split = len(shape) - len(a.dense_shape)
    payload = math.prod(shape[split:]) * a.itemsize
    pattern, origin = broadcast_pattern(pattern, shape[:split], payload=payload)
    values = primitives.take(values, origin)
    if shape[split:] != a.dense_shape:
        target = (pattern.nnz, *shape[split:])
        memory.require(math.prod(target) * a.dtype.itemsize, f"broadcast_to: shape {shape}")
        values = arrays.copy(arrays.namespace(values).broadcast_to(values, target))
    return as_view(SparseTensor._from_parts(pattern, values, a.fill_value), a)


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    """Each operand broadcast to the shape of them all. Dense ones stay dense."""
    operands = [as_operand(x, "broadcast_arrays") for x in args]
    shape = broadcast_shapes([tuple(x.shape) for x in operands], "broadcast_arrays")
    return tuple(stretched(x, shape) for x in operands)


def stretched(x: Any, shape: Shape) -> Any:
    """`broadcast_to`, which leaves a dense array dense."""
    if isinstance(x, SparseTensor):
        return broadcast_to(x, shape)
    return arrays.namespace(x).broadcast_to(x, shape)


def expanded(x: Any, axes: Axes) -> Any:
    """`expand_dims` at `axes`, counted from the front, which leaves a dense array dense."""
    if isinstance(x, SparseTensor):
        return expand_dims(x, axes)
    lengths = iter(x.shape)
    return x.reshape(tuple(1 if k in axes else next(lengths) for k in range(x.ndim + len(axes))))


def at_least(x: Any, ndim: int) -> Any:
    """`x`, sparse or dense, with leading axes of length 1 until it has `ndim`."""
    return x if x.ndim >= ndim else expanded(x, tuple(range(ndim - x.ndim)))


def with_depth(x: Any) -> Any:
    """`x`, sparse or dense, with at least three axes. A matrix gains the last."""
    return x if x.ndim >= 3 else expanded(at_least(x, 2), (2,))


def reshaped(a: SparseTensor, shape: Shape, split: int) -> SparseTensor:
    """`a` in `shape`, with `split` sparse axes. The new dense size must divide the old one."""
    pattern, values = a._parts()
    old, new = math.prod(a.dense_shape), math.prod(shape[split:])
    if old != new:
        if not old:
            return nothing_stored(a, shape, split, a.fill_value)
        pattern, _ = broadcast_pattern(pattern, (*pattern.shape, old // new), leading=0)
    elif not old and math.prod(shape[:split]) != math.prod(pattern.shape):
        return nothing_stored(a, shape, split, a.fill_value)
    if old != new or shape[split:] != a.dense_shape:
        values = arrays.namespace(values).reshape(values, (pattern.nnz, *shape[split:]))
    return SparseTensor._from_parts(pattern._reshaped(shape[:split]), values, a.fill_value)


def _new_shape(shape: Any, old: Shape) -> Shape:
    """The requested `shape`, checked against the `old` one, and with any -1 resolved."""
    lengths, size = as_integers(shape, "a length", "reshape"), math.prod(old)
    unknown = [k for k, length in enumerate(lengths) if length < 0]
    known = math.prod(length for length in lengths if length >= 0)
    if len(unknown) > 1:
        raise ValueError(f"reshape: shape {lengths} has more than one unknown length")
    if (not known or size % known) if unknown else size != known:
        raise ValueError(f"reshape: shape {old} has {size} elements, which do not fit {lengths}")
    return as_shape([size // known if length < 0 else length for length in lengths], "reshape")


def _split_for(shape: Shape, dense_shape: Shape) -> int:
    """How many axes are sparse after a tensor with `dense_shape` is reshaped to `shape`."""
    split = len(shape) - len(dense_shape)
    if split >= 0 and shape[split:] == dense_shape:
        return split
    entry = math.prod(dense_shape)
    if 0 in shape:
        return len(shape)
    fitting = (k for k, n in enumerate(shape) if n > 1 and entry % math.prod(shape[k:]) == 0)
    return next(fitting, len(shape))


def _is_column_major(order: Any, allowed: str, operation: str) -> bool:
    if order is None:
        return False
    if not isinstance(order, str):
        raise TypeError(f"{operation}: order is {order!r}, but it must be a letter")
    if order.upper() not in tuple(allowed):
        raise ValueError(f"{operation}: order is {order!r}, but it must be in {tuple(allowed)}")
    return order.upper() == "F"
