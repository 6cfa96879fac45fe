"""The matrix products that Dask makes of its blocks, which arrive through `np.matmul`.

Dask may load a block, multiply it once and drop it. Transposing the block would then take longer
than the product, so these products read it as it lies.
"""

from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays


def block_product(a: Any, b: Any) -> np.ndarray | None:
    """`a @ b` of a sparse and a dense matrix if that needs the sparse one transposed; else None."""
    if type(b) is np.ndarray and is_numpy_matrix(a):
        return _without_transposing(a, b)
    if type(a) is np.ndarray and is_numpy_matrix(b):
        product = _without_transposing(b.mT, a.T)
        return None if product is None else product.T
    return None


def is_numpy_matrix(a: Any) -> bool:
    """Whether `a` is a tensor with two axes, both sparse, and NumPy's values."""
    return (
        type(a) is SparseTensor
        and a.ndim == a.sparse_ndim == 2
        and type(a.storage.values) is np.ndarray
    )


def _without_transposing(a: SparseTensor, x: np.ndarray) -> np.ndarray | None:
    if x.ndim != 2 or len(x) != a.shape[1] or not len(x) or x.shape[1] < 2:
        return None
    layout = a.storage.plain_layout()
    if layout is None or layout.source is None:
        return None
    values, x = arrays.promote(a.storage.values, arrays.as_array(x, "matmul"))
    return primitives.spmm_transposed(layout.source, values, x)
