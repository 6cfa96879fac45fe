"""Matrix products."""

import functools
import math
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import Shape, broadcast_shapes, broadcasts_to
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import broadcast_pattern
from sparsa.ops.casting import cast
from sparsa.ops.convert import to_dense
from sparsa.ops.elementwise.general import PYTHON_NUMBERS, add, scaled
from sparsa.ops.operands import as_mask, as_operand, is_sparse, together, values_of
from sparsa.ops.outputs import deliver
from sparsa.ops.products import shortcuts
from sparsa.ops.products.contraction import contract, contract_at, contract_patterns
from sparsa.ops.products.factors import Labels

__all__ = ["gemm", "matmul"]


def matmul(
    a: SparseTensor | Array,
    b: SparseTensor | Array,
    *,
    mask: SparseTensor | Pattern | None = None,
    out: SparseTensor | Array | None = None,
) -> SparseTensor | Array:
    """The matrix product `a @ b`, of any mix of sparse and dense operands.

    An absent zero annihilates stored and dense numbers, even inf and NaN.

    Parameters
    ----------
    a : (..., m, k) or (k,) SparseTensor or array
        The left operand.
    b : (..., k, n) or (k,) SparseTensor or array
        The right operand. The batch axes of both are broadcast together.
    mask : SparseTensor or Pattern, optional
        Compute the product only at these entries, and return it on their pattern. The mask
        broadcasts to the shape of the product. A stored False gives 0, and other values are
        ignored.
    out : SparseTensor or array, optional
        Where to write the result. A tensor can take only a sparse result.

    Returns
    -------
    (..., m, n) SparseTensor or array
        Sparse times sparse is sparse, and keeps the entries that cancel. Sparse times dense is
        dense, unless the fill is 0 and only dense axes are summed over.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1, 0], [2, 3]])
    >>> sparsa.matmul(a, np.array([10, 1]))
    array([10, 23])
    >>> sparsa.matmul(a, a).to_dense()
    array([[1, 0],
           [8, 9]])
    >>> x = np.array([[1, 2], [3, 4]])
    >>> sparsa.matmul(x, x.T, mask=sparsa.eye(2)).values
    array([ 5, 25])
    """
    if mask is not None:
        result = shortcuts.sampled(a, b, mask)
    elif type(b) is SparseTensor:
        result = shortcuts.times_sparse(a, b, out)
    else:
        result = shortcuts.times_dense(a._storage, b, out) if type(a) is SparseTensor else None
    if result is None:
        result = _in_general(a, b, mask)
    return result if out is None else deliver(result, out, "matmul", "same_kind")


def _in_general(a: Any, b: Any, mask: Any) -> Any:
    a, b = together([as_operand(a, "matmul"), as_operand(b, "matmul")], "matmul")
    a_labels, b_labels, labels, shape = _labels(tuple(a.shape), tuple(b.shape))
    if mask is not None:
        return _masked(a, a_labels, b, b_labels, labels, shape, mask)
    return traits.as_result(contract(a, a_labels, b, b_labels, labels))


def gemm(
    a: SparseTensor | Array,
    b: SparseTensor | Array,
    c: SparseTensor | Array | None = None,
    *,
    alpha: Any = 1,
    beta: Any = 1,
) -> SparseTensor | Array:
    """`alpha * (a @ b) + beta * c`, as in BLAS.

    Parameters
    ----------
    a : (..., m, k) SparseTensor or array
        The left factor.
    b : (..., k, n) SparseTensor or array
        The right factor.
    c : SparseTensor, array or number, optional
        What to add. It broadcasts with the product, and is not changed.
    alpha : number, default 1
        The factor of the product.
    beta : number, default 1
        The factor of `c`. If it is 0, the values of `c` are not read, so NaN in them has no effect.

    Returns
    -------
    (..., m, n) SparseTensor or array
        It is sparse or dense as the formula written with operators would be.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.from_dense([[1, 0], [2, 3]])
    >>> sparsa.gemm(a, np.eye(2), np.ones((2, 2)), alpha=2, beta=10)
    array([[12., 10.],
           [14., 16.]])
    """
    a, b = as_operand(a, "gemm"), as_operand(b, "gemm")
    c = c if c is None or type(c) in PYTHON_NUMBERS else as_operand(c, "gemm")
    if {arrays.dtype_of(a), arrays.dtype_of(b)} <= dtypes.HALF:
        # Half precision is rounded only at the end, since the product alone may overflow it.
        exact = _gemm(cast(a, dtypes.FLOAT32), cast(b, dtypes.FLOAT32), c, alpha, beta)
        blank = [x if x is None or type(x) in PYTHON_NUMBERS else _blank(x) for x in (a, b, c)]
        return cast(exact, arrays.dtype_of(_gemm(blank[0], blank[1], blank[2], alpha, beta)))
    return _gemm(a, b, c, alpha, beta)


def _gemm(a: Any, b: Any, c: Any, alpha: Any, beta: Any) -> Any:
    product = matmul(a, b)
    if c is None:
        return scaled(product, alpha)
    if type(c) in PYTHON_NUMBERS:
        return add(product, beta * (type(c)() if beta == 0 else c), alpha=alpha)
    if product.shape != c.shape:
        broadcast_shapes([tuple(product.shape), tuple(c.shape)], "gemm, the product and c")
    if arrays.is_number(beta) and beta == 0:
        like = values_of(c)
        zero = arrays.full((), 0, arrays.dtype_of(c), like)
        zeros = arrays.namespace(like).broadcast_to(zero * beta, tuple(like.shape))
        c, beta = SparseTensor._from_parts(c.pattern, zeros) if like is not c else zeros, 1
    return add(product, c, alpha=alpha, beta=beta)


def _blank(x: Any) -> Any:
    """A 1 by 1 zero that promotes as `x` does."""
    return arrays.full((1, 1), 0, arrays.dtype_of(x), values_of(x))


def pattern_product(a: Pattern, b: Pattern) -> Pattern:
    """`Pattern.__matmul__`: the positions that the product of tensors on `a` and `b` stores."""
    a_labels, b_labels, labels, _ = _labels(a.shape, b.shape)
    return contract_patterns(a, a_labels, b, b_labels, labels)


@functools.lru_cache(maxsize=256)
def _labels(a: Shape, b: Shape) -> tuple[Labels, Labels, Labels, Shape]:
    """`matmul` as a contraction: the labels of both operands and of the result, and its shape."""
    if not a or not b:
        raise ValueError(f"matmul: shapes {a} and {b} must each have an axis; use * to scale")
    if a[-1] != b[-2:][0]:
        raise ValueError(f"matmul: shapes {a} and {b} do not match: {a[-1]} is not {b[-2:][0]}")
    batch = broadcast_shapes([a[:-2], b[:-2]], f"matmul of {a} and {b}, batch axes")
    # An axis that is broadcast gets a label of its own, so that it is never expanded.
    left, right = (
        tuple(k if lengths[k] == batch[k] else (side, k) for k in range(-len(lengths), 0))
        for side, lengths in enumerate((a[:-2], b[:-2]))
    )
    rows, columns = ("row",)[: len(a) - 1], ("column",)[: len(b) - 1]
    labels = (*range(-len(batch), 0), *rows, *columns)
    shape = batch + a[-2:-1] + b[-1:][: len(columns)]
    return (*left, *rows, "inner"), (*right, "inner", *columns), labels, shape


def _masked(
    a: Any, a_labels: Labels, b: Any, b_labels: Labels, labels: Labels, shape: Shape, mask: Any
) -> SparseTensor:
    """The product at the entries of `mask`, broadcast to `shape`."""
    selects = None
    if not isinstance(mask, Pattern):
        mask = as_mask(mask, "matmul")
        selects = mask.values if arrays.dtype_of(mask).kind == "b" else None
    if not broadcasts_to(mask.shape, shape):
        raise ValueError(f"matmul: a mask of shape {mask.shape} does not broadcast to {shape}")
    pattern = mask if isinstance(mask, Pattern) else mask.pattern
    pattern = pattern._on_device(arrays.device_of(values_of(a)))
    sparse_ndim = len(shape) - (len(mask.shape) - pattern.ndim)
    pattern, origin = broadcast_pattern(
        pattern, shape[:sparse_ndim], payload=arrays.dtype_of(a).itemsize
    )
    elements, _ = broadcast_pattern(pattern, shape, leading=0)
    if any(isinstance(x, SparseTensor) and x.fill_value != 0 for x in (a, b)):
        values = _entry_by_entry(a, a_labels, b, b_labels, elements, labels)
    else:
        values = contract_at(a, a_labels, b, b_labels, elements, labels)
    xp = arrays.namespace(values)
    values = xp.reshape(values, (pattern.nnz, *shape[sparse_ndim:]))
    if selects is not None:
        zero = arrays.full((), 0, arrays.dtype_of(values), values)
        values = arrays.apply(np.where, primitives.take(selects, origin), values, zero)
    return SparseTensor._from_parts(pattern, values)


def _entry_by_entry(
    a: Any, a_labels: Labels, b: Any, b_labels: Labels, mask: Pattern, labels: Labels
) -> Array:
    """`contract_at` for any fills: it gathers a row and a column for each entry of `mask`."""
    if b.ndim > 1:
        b, b_labels = b.mT, (*b_labels[:-2], b_labels[-1], b_labels[-2])
    occupied = sum(
        x.nnz * math.prod(x.dense_shape) if is_sparse(x) else x.shape[-1] for x in (a, b)
    )
    step = tuning.TEMPORARY_ELEMENTS // (min(a.shape[-1], occupied) + 1) + 1
    parts = []
    for start in range(0, mask.nnz, step):
        entries = np.zeros(min(step, mask.nnz - start), np.int64)
        at = {
            k: entries + column[start : start + step]
            for k, column in zip(labels, mask._coordinates, strict=True)
        }
        x, y = (
            z[None][(entries, *(at.get(k, entries) for k in z_labels[:-1]))]
            for z, z_labels in ((a, a_labels), (b, b_labels))
        )
        parts.append(to_dense(contract(x, (0, 1), y, (0, 1), (0,))))
    if not parts:
        return matmul(_blank(a), _blank(b))[0, :0]
    return arrays.namespace(parts[0]).concat(parts)
