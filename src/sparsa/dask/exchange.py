"""A Dask array as an operand of one of sparsa's functions."""

from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dask import private


def read(x: Any, share: bool) -> None:
    """Refuse a Dask array of tensors, which may not fit in memory. Any other counts as dense."""
    if isinstance(private.meta_of(x), SparseTensor):
        raise TypeError(
            f"a Dask array of tensors, of shape {x.shape}, is not gathered by accident; use Dask's "
            "or NumPy's function, sparsa.dask or x.map_blocks, or call x.compute() first"
        )
