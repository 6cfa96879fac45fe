"""The matrix products that Dask makes of its blocks, which arrive through `np.matmul`.

Dask may load a block, multiply it once and drop it. Transposing the block would then take longer
than the product, so these products read it as it lies.
"""

from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.lazy import Storage
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays


def block_product(a: Any, b: Any) -> np.ndarray | None:
    """`a @ b` of a sparse and a dense matrix if that needs the sparse one transposed; else None."""
    if _is_wide_array(b, 1) and is_numpy_matrix(a):
        return _without_transposing(a._storage, b)
    if _is_wide_array(a, 0) and is_numpy_matrix(b):
        product = _without_transposing(b._storage.mT(), a.T)
        return None if product is None else product.T
    return None


def is_numpy_matrix(a: Any) -> bool:
    """Whether `a` is a tensor with two axes, both sparse, and NumPy's values."""
    return (
        type(a) is SparseTensor
        and a.ndim == a.sparse_ndim == 2
        and type(a._storage.values) is np.ndarray
    )


def _is_wide_array(x: Any, axis: int) -> bool:
    """Whether `x` is NumPy's matrix of several vectors along `axis`."""
    return type(x) is np.ndarray and x.ndim == 2 and x.shape[axis] > 1


def _without_transposing(a: Storage, x: np.ndarray) -> np.ndarray | None:
    layout = a.plain_layout() if 0 < len(x) == a.shape[1] else None
    if layout is None or layout.source is None:
        return None
    values, x = arrays.promote(a.values, arrays.as_array(x, "matmul"))
    return primitives.spmm_transposed(layout.source, values, x)
