"""The functions of `np.linalg` that need no factorisation and have no namesake in `np`."""

import itertools
from typing import Any

import numpy as np

from sparsa.core.axes import as_integer
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.ops.diagonals import reading
from sparsa.ops.diagonals.banded import eye
from sparsa.ops.operands import as_operand, values_of
from sparsa.ops.outputs import deliver
from sparsa.ops.products import dots
from sparsa.ops.products.matmul import matmul
from sparsa.ops.products.network import labelled_product
from sparsa.ops.reduce.norms import norm
from sparsa.ops.shape.reshaping import broadcast_to


def matrix_power(a: SparseTensor, n: int) -> SparseTensor:
    """The product of `n` copies of each square matrix in `a`, by repeated squaring."""
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError(f"matrix_power: shape {a.shape} is not of square matrices")
    if (n := as_integer(n, "n", "matrix_power")) < 0:
        raise NotImplementedError(f"matrix_power: n={n} needs an inverse; see scipy's spsolve")
    if not n:
        pattern = eye(a.shape[-1]).pattern
        ones = arrays.full((pattern.nnz,), 1, arrays.dtype_of(a), values_of(a))
        return broadcast_to(SparseTensor._from_parts(pattern, ones), a.shape)
    power = a
    for bit in f"{n:b}"[1:]:
        power = matmul(power, power)
        power = matmul(power, a) if bit == "1" else power
    return a[...] if power is a else power  # a view, where NumPy gives `a` itself


def multi_dot(arrays: Any, *, out: Any = None) -> SparseTensor | Array:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    factors = [as_operand(x, "multi_dot") for x in arrays]
    if len(factors) < 2:
        raise ValueError(f"multi_dot: needs at least two arrays, but got {len(factors)}")
    if len(factors) == 2:
        return dots.dot(factors[0], factors[1], out)
    shapes, last = [tuple(x.shape) for x in factors], len(factors) - 1
    if any(len(s) != 2 and (len(s) != 1 or 0 < k < last) for k, s in enumerate(shapes)):
        raise np.linalg.LinAlgError(f"multi_dot: shapes {shapes} are not those of matrices")
    if any(left[-1] != right[0] for left, right in itertools.pairwise(shapes)):
        raise ValueError(f"multi_dot: shapes {shapes} do not match")
    rows, columns = (0,)[: len(shapes[0]) - 1], (last + 1,)[: len(shapes[-1]) - 1]
    labels = ((*rows, 1), *((k, k + 1) for k in range(1, last)), (last, *columns))
    product = labelled_product(factors, labels, rows + columns, "multi_dot")
    return deliver(product, out, "multi_dot", "no")


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> SparseTensor | Array:
    """`norm` over the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


def diagonal(x: Any, /, *, offset: int = 0) -> SparseTensor:
    """`diagonal` of the last two axes."""
    return reading.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> SparseTensor | Array:
    """`trace` over the last two axes."""
    return reading.trace(x, offset, -2, -1, dtype)


def outer(x1: Any, x2: Any, /) -> SparseTensor | Array:
    """`outer`, of vectors only."""
    x1, x2 = as_operand(x1, "outer"), as_operand(x2, "outer")
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(f"outer: shapes {tuple(x1.shape)} and {tuple(x2.shape)} must be vectors")
    return dots.outer(x1, x2)
