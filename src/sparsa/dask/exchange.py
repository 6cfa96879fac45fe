"""A Dask array as an operand."""

from typing import Any

from sparsa.core.tensor import SparseTensor


def read(x: Any, share: bool) -> None:
    """A Dask array of dense blocks is dense. One of tensors is never gathered by accident."""
    if isinstance(x._meta, SparseTensor):
        raise TypeError(
            f"a Dask array of tensors, of shape {x.shape}, is not gathered by accident; use Dask's "
            "or NumPy's function, sparsa.dask or x.map_blocks, or call x.compute() first"
        )
