"""The products in SciPy's conjugate gradients, with its vector updates running between them."""

from functools import partial

import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks.operands import Array, dense
from benchmarks.programs.iterating import Product, versions_of
from benchmarks.programs.matrices import chosen, laplacian

STEPS = 50
PEERS = ("mkl", "torch", "graphblas", "scipy")
INPUTS = chosen(laplacian, "stencil", "grid", "bcsstk16", "wave", "usroads")


def _solve(a: sp.csr_array, product: Product) -> Array:
    operator = LinearOperator(a.shape, product, dtype=a.dtype)
    return cg(operator, dense(a.shape[:1], a.dtype), rtol=0, maxiter=STEPS)[0]


versions = partial(versions_of, _solve, transposed=False)
