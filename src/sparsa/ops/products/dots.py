"""`tensordot` and its relatives, each of which only labels the axes of its operands."""

import functools
import math
from typing import Any

import numpy as np

from sparsa.core.axes import Axes, Shape, as_axes, as_axis, as_integer, broadcast_shapes
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.ops.elementwise.general import call
from sparsa.ops.operands import as_operand, together, values_of
from sparsa.ops.outputs import deliver, is_output
from sparsa.ops.products.factors import Labels
from sparsa.ops.products.kronecker import kron
from sparsa.ops.products.network import labelled_product

__all__ = ["dot", "inner", "outer", "tensordot", "vdot"]


def tensordot(
    a: SparseTensor | Array, b: SparseTensor | Array, axes: Any = 2
) -> SparseTensor | Array:
    """The sum of products over some axes of `a` and `b`.

    Parameters
    ----------
    a, b : SparseTensor or array
        The operands.
    axes : int or (sequence of int, sequence of int), default 2
        The axes of `a` and the axes of `b` that are summed over, in matching order. A number stands
        for so many last axes of `a` and first axes of `b`.

    Returns
    -------
    SparseTensor or array
        It has the other axes of `a`, and then those of `b`. It is sparse or dense as for `einsum`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1, 0], [2, 3]])
    >>> sparsa.tensordot(a, np.array([10, 1]), axes=(0, 0))
    array([12,  3])
    """
    a, b = as_operand(a, "tensordot"), as_operand(b, "tensordot")
    if type(axes) is int or not np.iterable(axes):
        count = as_integer(axes, "axes", "tensordot")
        axes = range(-count, 0), range(count)
    if len(axes := tuple(axes)) != 2:
        raise ValueError(f"tensordot: axes is {axes}, but it must be a number or a pair")
    if axes[0] is None or axes[1] is None:
        raise TypeError(f"tensordot: axes is {axes}, but it must hold integers")
    a_axes, b_axes = as_axes(axes[0], a.ndim, "tensordot"), as_axes(axes[1], b.ndim, "tensordot")
    return _summed_over(a, a_axes, b, b_axes, "tensordot")


def dot(
    a: SparseTensor | Array, b: SparseTensor | Array, out: SparseTensor | Array | None = None
) -> SparseTensor | Array:
    """NumPy's `dot`, which for vectors and matrices is the matrix product.

    Parameters
    ----------
    a : (..., k) SparseTensor or array
        Its last axis is summed over.
    b : (..., k, n) or (k,) SparseTensor or array
        Its last axis but one is summed over, or its only axis. If either operand has no axes, it
        scales the other.
    out : SparseTensor or array, optional
        Where to write the result. It must have the result's dtype, and a tensor can take only a
        sparse result.

    Returns
    -------
    SparseTensor or array
        It has the other axes of `a`, and then those of `b`. It is sparse or dense as for `einsum`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1, 0], [2, 3]])
    >>> sparsa.dot(a, np.array([10, 1]))
    array([10, 23])
    """
    a, b = as_operand(a, "dot"), as_operand(b, "dot")
    m, n = a.ndim, b.ndim
    a_axes, b_axes = ((m - 1,), (max(n - 2, 0),)) if m and n else ((), ())
    result = _summed_over(a, a_axes, b, b_axes, "dot")
    if out is None:
        return result
    if is_output(out) and out.dtype != result.dtype:
        raise ValueError(f"dot: out has dtype {out.dtype}, but the product has {result.dtype}")
    return deliver(result, out, "dot", "no")


def inner(a: SparseTensor | Array, b: SparseTensor | Array, /) -> SparseTensor | Array:
    """The sum of products over the last axes of `a` and `b`, with no conjugation.

    Parameters
    ----------
    a, b : (..., k) SparseTensor or array
        The operands. If either has no axes, it scales the other.

    Returns
    -------
    SparseTensor or array
        It has the other axes of `a`, and then those of `b`. It is sparse or dense as for `einsum`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([[1, 0], [2, 3]])
    >>> sparsa.inner(a, a).to_dense()
    array([[ 1,  2],
           [ 2, 13]])
    """
    a, b = as_operand(a, "inner"), as_operand(b, "inner")
    a_axes, b_axes = ((a.ndim - 1,), (b.ndim - 1,)) if a.ndim and b.ndim else ((), ())
    return _summed_over(a, a_axes, b, b_axes, "inner")


def outer(
    a: SparseTensor | Array, b: SparseTensor | Array, out: SparseTensor | Array | None = None
) -> SparseTensor | Array:
    """The product of every element of `a` with every element of `b`.

    Parameters
    ----------
    a, b : SparseTensor or array
        The operands, which are flattened.
    out : SparseTensor or array, optional
        Where to write the result. A tensor can take only a sparse result.

    Returns
    -------
    (a.size, b.size) SparseTensor or array
        It is sparse if both operands are, or if a sparse one has fill 0.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.outer(sparsa.from_dense([1, 0, 2]), [1, 10]).to_dense()
    array([[ 1, 10],
           [ 0,  0],
           [ 2, 20]])
    """
    a, b = together([as_operand(a, "outer"), as_operand(b, "outer")], "outer")
    a, b = arrays.asarray_like(a, values_of(b)), arrays.asarray_like(b, values_of(a))
    a, b = _flat(a), _flat(b)
    if not isinstance(a, SparseTensor) and isinstance(b, SparseTensor) and b.sparse_ndim:
        result = kron(a[:, None], b[None])  # this builds the rows with no sort
    else:
        result = _summed_over(a, (), b, (), "outer")
    return deliver(result, out, "outer", "same_kind")


def vdot(a: SparseTensor | Array, b: SparseTensor | Array, /) -> SparseTensor | Array:
    """The sum of `conj(a) * b` over all elements.

    Parameters
    ----------
    a, b : SparseTensor or array
        Operands of one size, which are flattened.

    Returns
    -------
    SparseTensor or number
        If both operands are tensors, it is a tensor with no axes, which works as a number.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.from_dense([1j, 0, 2])
    >>> complex(sparsa.vdot(a, a))
    (5+0j)
    """
    a, b = as_operand(a, "vdot"), as_operand(b, "vdot")
    if math.prod(a.shape) != math.prod(b.shape):
        raise ValueError(f"vdot: shapes {tuple(a.shape)} and {tuple(b.shape)} differ in size")
    if tuple(a.shape) != tuple(b.shape):
        a, b = _flat(a), _flat(b)
    axes = tuple(range(a.ndim))
    return _summed_over(_conj(a), axes, b, axes, "vdot")


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> SparseTensor | Array:
    """`np.vecdot`: the sum of `conj(x1) * x2` along `axis`. Their other axes are broadcast."""
    operands = as_operand(x1, "vecdot"), as_operand(x2, "vecdot")
    shapes, lengths, labels = [], set(), []
    for x in operands:
        k, shape, others = as_axis(axis, x.ndim, "vecdot"), tuple(x.shape), range(1 - x.ndim, 0)
        shapes.append(shape[:k] + shape[k + 1 :])
        lengths.add(shape[k])
        labels.append((*others[:k], 0, *others[k:]))
    if len(lengths) > 1:
        raise ValueError(f"vecdot: the lengths {sorted(lengths)} of axis {axis} do not match")
    out = tuple(range(-len(broadcast_shapes(shapes, "vecdot")), 0))
    return labelled_product([_conj(operands[0]), operands[1]], tuple(labels), out, "vecdot")


def _conj(x: Any) -> Any:
    return x.conj() if isinstance(x, SparseTensor) else arrays.conj(x)


def _flat(x: Any) -> Any:
    return x if x.ndim == 1 else x.reshape((math.prod(x.shape),))


def _summed_over(a: Any, a_axes: Axes, b: Any, b_axes: Axes, operation: str) -> Any:
    """`tensordot` over these axes, which are counted from the front."""
    if not (a_axes or b_axes) and (arrays.is_number(a) or arrays.is_number(b)):
        return call(np.multiply, a, b)
    labels, out = _labels(tuple(a.shape), a_axes, tuple(b.shape), b_axes, operation)
    return labelled_product((a, b), labels, out, operation)


@functools.lru_cache(maxsize=256)
def _labels(
    a: Shape, a_axes: Axes, b: Shape, b_axes: Axes, operation: str
) -> tuple[tuple[Labels, Labels], Labels]:
    """The labels of two operands of these shapes, and those of their product."""
    if [a[axis] for axis in a_axes] != [b[axis] for axis in b_axes]:
        raise ValueError(
            f"{operation}: axes {a_axes} of shape {a} do not match axes {b_axes} of shape {b}"
        )
    partners = dict(zip(b_axes, a_axes, strict=True))
    left = tuple(range(len(a)))
    right = tuple(partners.get(axis, len(a) + axis) for axis in range(len(b)))
    return (left, right), tuple(label for label in left + right if label not in a_axes)
