"""`tensordot` and its relatives, each of which only labels the axes of its operands."""

import math
from typing import Any

import numpy as np

from sparsa.core.axes import as_axes, as_axis, as_integer, broadcast_shapes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.ops.elementwise.general import call
from sparsa.ops.operands import as_operand, together, values_of
from sparsa.ops.outputs import deliver
from sparsa.ops.products import direct
from sparsa.ops.products.kronecker import kron
from sparsa.ops.products.network import labelled_product

__all__ = ["dot", "inner", "outer", "tensordot", "vdot"]


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """The sum of products over some axes of `a` and `b`. The result's type is as for `einsum`.

    Parameters
    ----------
    a, b : SparseTensor or array
    axes : int or (axes of a, axes of b)
        A number stands for that many last axes of `a` and first axes of `b`.

    Examples
    --------
    >>> import sparsa
    >>> tensordot(sparsa.eye(2), np.array([[1, 2], [3, 4]])).item()
    5.0
    """
    a, b = as_operand(a, "tensordot"), as_operand(b, "tensordot")
    if type(axes) is int or not np.iterable(axes):
        count = as_integer(axes, "axes", "tensordot")
        axes = range(-count, 0), range(count)
    if len(axes := tuple(axes)) != 2:
        raise ValueError(f"tensordot: axes is {axes}, but it must be a number or a pair")
    if axes[0] is None or axes[1] is None:
        raise TypeError(f"tensordot: axes is {axes}, but it must hold integers")
    return _over(a, axes[0], b, axes[1], "tensordot")


def dot(a: Any, b: Any, out: Any = None) -> Any:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only one.

    If either has no axes, it scales the other. The result's type is as for `einsum`.
    """
    a, b = as_operand(a, "dot"), as_operand(b, "dot")
    if (result := direct.over(a, -1, b, j := max(b.ndim - 2, 0))) is None:
        left, right = ((-1,), (j,)) if a.ndim and b.ndim else ((), ())
        result = _labelled(a, left, b, right, "dot")
    if out is None:
        return result
    if isinstance(out, np.ndarray | SparseTensor) and out.dtype != result.dtype:
        raise ValueError(f"dot: out has dtype {out.dtype}, but the product has {result.dtype}")
    return deliver(result, out, "dot", "no")


def inner(a: Any, b: Any, /) -> Any:
    """The sum of products over the last axes of `a` and `b`, with no conjugation.

    If either has no axes, it scales the other. The result's type is as for `einsum`.
    """
    a, b = as_operand(a, "inner"), as_operand(b, "inner")
    last = (-1,) if a.ndim and b.ndim else ()
    return _over(a, last, b, last, "inner")


def outer(a: Any, b: Any, out: Any = None) -> Any:
    """The matrix of every element of `a` times every element of `b`. It is sparse if `*` is."""
    a, b = together([as_operand(a, "outer"), as_operand(b, "outer")], "outer")
    a, b = arrays.asarray_like(a, values_of(b)), arrays.asarray_like(b, values_of(a))
    a, b = _flat(a), _flat(b)
    if not isinstance(a, SparseTensor) and isinstance(b, SparseTensor) and b.sparse_ndim:
        result = kron(a[:, None], b[None])  # which builds the rows with no sort
    else:
        result = _over(a, (), b, (), "outer")
    return deliver(result, out, "outer", "same_kind")


def vdot(a: Any, b: Any, /) -> Any:
    """The sum of `conj(a) * b`, with both flattened. Of two tensors it is a tensor with no axes."""
    a, b = as_operand(a, "vdot"), as_operand(b, "vdot")
    if math.prod(a.shape) != math.prod(b.shape):
        raise ValueError(f"vdot: shapes {tuple(a.shape)} and {tuple(b.shape)} differ in size")
    if tuple(a.shape) != tuple(b.shape):
        a, b = _flat(a), _flat(b)
    return _over(_conj(a), range(a.ndim), b, range(b.ndim), "vdot")


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The sum of `conj(x1) * x2` over `axis` of each. Their other axes are broadcast."""
    operands = as_operand(x1, "vecdot"), as_operand(x2, "vecdot")
    if type(axis) is int and operands[0].ndim == 1:
        product = direct.over(_conj(operands[0]), axis, operands[1], axis)
        if product is not None:
            return product
    shapes, lengths, labels = [], set(), []
    for x in operands:
        k, shape, others = as_axis(axis, x.ndim, "vecdot"), tuple(x.shape), range(1 - x.ndim, 0)
        shapes.append(shape[:k] + shape[k + 1 :])
        lengths.add(shape[k])
        labels.append((*others[:k], 0, *others[k:]))
    if len(lengths) > 1:
        raise ValueError(f"vecdot: the lengths {sorted(lengths)} of axis {axis} do not match")
    out = tuple(range(-len(broadcast_shapes(shapes, "vecdot")), 0))
    return labelled_product([_conj(operands[0]), operands[1]], labels, out, "vecdot")


def _conj(x: Any) -> Any:
    return x.conj() if isinstance(x, SparseTensor) else arrays.conj(x)


def _flat(x: Any) -> Any:
    return x if x.ndim == 1 else x.reshape((math.prod(x.shape),))


def _only(axes: Any) -> Any:
    return axes[0] if type(axes) in (tuple, list, range) and len(axes) == 1 else axes


def _over(a: Any, a_axes: Any, b: Any, b_axes: Any, operation: str) -> Any:
    """`tensordot` over these axes."""
    i, j = _only(a_axes), _only(b_axes)
    if type(i) is type(j) is int and (product := direct.over(a, i, b, j)) is not None:
        return product
    return _labelled(a, a_axes, b, b_axes, operation)


def _labelled(a: Any, a_axes: Any, b: Any, b_axes: Any, operation: str) -> Any:
    a_axes, b_axes = as_axes(a_axes, a.ndim, operation), as_axes(b_axes, b.ndim, operation)
    if (arrays.is_number(a) or arrays.is_number(b)) and a_axes == b_axes == ():
        return call(np.multiply, a, b)
    if [a.shape[axis] for axis in a_axes] != [b.shape[axis] for axis in b_axes]:
        raise ValueError(
            f"{operation}: axes {a_axes} of shape {tuple(a.shape)} do not match "
            f"axes {b_axes} of shape {tuple(b.shape)}"
        )
    partners = dict(zip(b_axes, a_axes, strict=True))
    left = tuple(range(a.ndim))
    right = tuple(partners.get(axis, a.ndim + axis) for axis in range(b.ndim))
    out = tuple(label for label in left + right if label not in a_axes)
    return labelled_product([a, b], [left, right], out, operation)
