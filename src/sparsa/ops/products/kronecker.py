"""The Kronecker product."""

import itertools
import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, as_shape, holding, unravel, with_rank
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import stored_in_full
from sparsa.ops.elementwise.general import call
from sparsa.ops.operands import as_operand, is_sparse, together
from sparsa.ops.shape.reshaping import reshaped

__all__ = ["kron"]


def kron(a: SparseTensor | Array, b: SparseTensor | Array) -> SparseTensor | Array:
    """The Kronecker product, which has a block `a[i, j] * b` for each element of `a`.

    Parameters
    ----------
    a : (..., m, n) SparseTensor or array
        The left operand, of any rank.
    b : (..., p, q) SparseTensor or array
        The right operand. The one with fewer axes gets leading axes of length 1.

    Returns
    -------
    (..., m * p, n * q) SparseTensor or array
        As with `*`, it is sparse if both operands are, or if a sparse one has fill 0.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.kron(sparsa.eye(2), [1, 2]).to_dense()
    array([[1., 2., 0., 0.],
           [0., 0., 1., 2.]])
    """
    a, b = together([as_operand(a, "kron"), as_operand(b, "kron")], "kron")
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(with_rank(a.shape, ndim), with_rank(b.shape, ndim), strict=True))
    shape = as_shape([m * n for m, n in pairs], "kron")
    if not (a.ndim and b.ndim):
        return call(np.multiply, a, b)
    nnz = _entries(a) * _entries(b) if is_sparse(a) or is_sparse(b) else 0
    if nnz and not is_hypersparse(shape[0] + _entries(a) * b.shape[0], nnz):
        memory.require(nnz * (8 + 2 * arrays.dtype_of(b).itemsize), f"kron: {nnz:,} entries")
        a, b = (x if is_sparse(x) else stored_in_full(x) for x in (a, b))
        return _of_matrices(a, b, shape)
    a, b = _spaced(a, [(m, 1) for m, _ in pairs]), _spaced(b, [(1, n) for _, n in pairs])
    product = call(np.multiply, a, b)
    if not is_sparse(product):
        return product.reshape(shape)
    return reshaped(product, shape, ndim - len(product.dense_shape) // 2)


def _entries(x: Any) -> int:
    """How many numbers a dense matrix holds, or a sparse one with fill 0; 0 for anything else."""
    if not is_sparse(x):
        return math.prod(x.shape) if x.ndim == 2 else 0
    return x.nnz if x.ndim == x.sparse_ndim == 2 and x.fill_value == 0 else 0


def _of_matrices(a: SparseTensor, b: SparseTensor, shape: Shape) -> SparseTensor:
    """`kron` of two matrices with fill 0, built row by row with no sort.

    For each entry `p` in row `i` of `a`, row `(i, k)` of the result has a run: row `k` of `b`,
    times that entry. The runs are gathered from the table of all pairs of entries.
    """
    (left, x), (right, y) = a._parts(), b._parts()
    take, nnz = primitives.take, left.nnz * right.nnz
    lengths, heights = (z.indptr[1:] - z.indptr[:-1] for z in (left, right))
    i, k = unravel(arrays.arange(shape[0], left._sample), (a.shape[0], b.shape[0]))
    blocks, p = primitives.ranges(take(left.indptr, i), take(lengths, i), left.nnz)
    k = take(k, primitives.csr_to_coo(blocks, len(p)))
    # These arrays can each be as long as the result, so none is held beyond its last use.
    p = holding(p, nnz)
    p *= right.nnz
    p += take(right.indptr, k)
    k = take(heights, k)
    runs, places = primitives.ranges(p, k, nnz)
    indptr = take(runs, blocks)
    del i, k, p, runs, blocks

    def in_order(ufunc: np.ufunc, u: Array, v: Array) -> Array:
        return take(arrays.apply(ufunc, u[:, None], v[None]).reshape(-1), places)

    indices = in_order(np.add, holding(left.indices, shape[1]) * b.shape[1], right.indices)
    return SparseTensor._from_parts(
        Pattern._from_csr(indptr, indices, shape), in_order(np.multiply, x, y)
    )


def _spaced(x: Any, pairs: list[tuple[int, int]]) -> Any:
    """`x` with a pair of axes, one of them of length 1, for each of its own."""
    shape = tuple(itertools.chain.from_iterable(pairs))
    if is_sparse(x):
        return reshaped(x, shape, len(shape) - 2 * len(x.dense_shape))
    return x.reshape(shape)
