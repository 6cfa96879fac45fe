"""Rechunking on a cluster, where Dask may choose a method that works only for dense blocks."""

from types import ModuleType
from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dask import private


def register(shuffle: ModuleType) -> None:
    """Make arrays of tensors rechunk by tasks, and never peer to peer.

    The peer-to-peer method takes a `memoryview` of each block. Dask has a setting for the method,
    but that would also affect the program's dense arrays.
    """
    private.wrap_p2p_rechunk(shuffle, _by_tasks)


def _by_tasks(wrapped: Any, _: None, args: Any, kwargs: Any) -> Any:
    if args and isinstance(private.meta_of(args[0]), SparseTensor):
        return args[0].rechunk(*args[1:], **kwargs, method="tasks")
    return wrapped(*args, **kwargs)
