"""Tensors between workers, and on their disks: the arrays as they lie, and no caches."""

from types import ModuleType
from typing import Any

from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor, Storage


def register(protocol: ModuleType) -> None:
    """Plain pickling copies the indices that arrive. Here nobody else holds their buffers."""
    from distributed.protocol.serialize import pickle_dumps, pickle_loads

    # This comes first, so that a failure never leaves Dask writing what it cannot read.
    @protocol.dask_deserialize.register(SparseTensor)
    def loads(header: dict[str, Any], frames: list[Any]) -> SparseTensor:
        (indices, compressed, shape, nnz), rest = pickle_loads(header, frames)
        if compressed:
            pattern = Pattern.of_rows(indices[0], indices[1], shape)
        else:
            pattern = Pattern.of_sorted(indices, shape, nnz)
        return SparseTensor.of_storage(Storage(pattern, *rest))

    @protocol.dask_serialize.register(SparseTensor)
    def dumps(a: SparseTensor) -> Any:
        pattern, *rest = a.storage
        _, parts = pattern.__reduce__()
        return pickle_dumps((parts, rest))
