"""The Kronecker product."""

import itertools
from typing import Any

import numpy as np

from sparsa import arrays, primitives
from sparsa.arrays import Array
from sparsa.axes import Shape, as_shape, holding, unravel, with_rank
from sparsa.ops.elementwise import call
from sparsa.ops.operands import as_operand, is_sparse, together
from sparsa.ops.shape import reshaped
from sparsa.pattern import Pattern, affordable
from sparsa.tensor import SparseTensor


def kron(a: Any, b: Any) -> Any:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`.

    As with `*`, the result is sparse if both operands are or if a sparse one has fill 0.

    Examples
    --------
    >>> import sparsa
    >>> kron(sparsa.eye(2), [1, 2]).to_dense()
    array([[1., 2., 0., 0.],
           [0., 0., 1., 2.]])
    """
    a, b = together([as_operand(a, "kron"), as_operand(b, "kron")], "kron")
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(with_rank(a.shape, ndim), with_rank(b.shape, ndim), strict=True))
    shape = as_shape([m * n for m, n in pairs], "kron")
    if not (a.ndim and b.ndim):
        return call(np.multiply, a, b)
    if _is_plain_matrix(a) and _is_plain_matrix(b):
        nnz = a.nnz * b.nnz
        if affordable(shape[0] + a.nnz * b.shape[0], nnz):
            primitives.require(nnz * (12 + 2 * b.itemsize), f"kron: {nnz:,} entries")
            return _of_matrices(a, b, shape)
    a, b = _spaced(a, [(m, 1) for m, _ in pairs]), _spaced(b, [(1, n) for _, n in pairs])
    product = call(np.multiply, a, b)
    if not is_sparse(product):
        return product.reshape(shape)
    return reshaped(product, shape, ndim - len(product.dense_shape) // 2)


def _is_plain_matrix(x: Any) -> bool:
    return is_sparse(x) and x.ndim == x.sparse_ndim == 2 and x.fill_value == 0 and x.nnz > 0


def _of_matrices(a: SparseTensor, b: SparseTensor, shape: Shape) -> SparseTensor:
    """Row `(i, k)` holds row `k` of `b` once for each entry in row `i` of `a`, in order."""
    (left, x), (right, y) = a.parts(), b.parts()

    def entries(pattern: Pattern, rows: Array) -> tuple[Array, Array]:
        indptr = pattern.indptr
        starts, counts = (primitives.take(z, rows) for z in (indptr, indptr[1:] - indptr[:-1]))
        del rows
        return primitives.ranges(starts, counts, pattern.nnz)

    # Each array of indices is as long as the result, so none is held beyond its last use.
    i, k = unravel(arrays.arange(shape[0], left.sample), (a.shape[0], b.shape[0]))
    blocks, p = entries(left, i)
    runs, q = entries(right, primitives.take(k, primitives.expand(blocks, len(p))))
    indptr, runs = primitives.take(runs, blocks), primitives.expand(runs, len(q))
    p = primitives.take(p, runs)
    del runs
    indices = primitives.take(holding(left.indices, shape[1]), p)
    indices *= b.shape[1]
    indices += primitives.take(right.indices, q)
    x = primitives.take(x, p)
    del p
    values = primitives.apply_at(np.multiply, x, y, q)
    return SparseTensor.of(Pattern.of_rows(indptr, indices, shape), values)


def _spaced(x: Any, pairs: list[tuple[int, int]]) -> Any:
    """`x` with a pair of axes, one of them of length 1, for each of its own."""
    shape = tuple(itertools.chain.from_iterable(pairs))
    if is_sparse(x):
        return reshaped(x, shape, len(shape) - 2 * len(x.dense_shape))
    return x.reshape(shape)
