"""Rechunking on a cluster, where Dask may choose a method that only dense blocks survive."""

from types import ModuleType
from typing import Any

import wrapt

from sparsa.core.tensor import SparseTensor


def register(shuffle: ModuleType) -> None:
    """Dask's peer-to-peer method takes a `memoryview` of each block, so tensors go by tasks.

    Its setting for the method would change the program's dense arrays too.
    """
    wrapt.wrap_function_wrapper(shuffle, "rechunk_p2p", _by_tasks)


def _by_tasks(wrapped: Any, _: None, args: Any, kwargs: Any) -> Any:
    if args and isinstance(getattr(args[0], "_meta", None), SparseTensor):
        return args[0].rechunk(*args[1:], **kwargs, method="tasks")
    return wrapped(*args, **kwargs)
