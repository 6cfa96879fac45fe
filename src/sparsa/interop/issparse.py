"""Making `scipy.sparse.issparse` true of a tensor.

SciPy takes any other object with a product for an abstract operator. Its shift-invert mode then
solves by iteration, which may never converge, where it would have factorised a sparse matrix.
"""

from types import ModuleType

from sparsa.core.tensor import SparseTensor


def register(sparse: ModuleType) -> None:
    """Register with the abstract class that `issparse` tests for, which has no public name."""
    from scipy._lib._sparse import SparseABC

    SparseABC.register(SparseTensor)
