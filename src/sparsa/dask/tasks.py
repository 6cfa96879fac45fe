"""Tensors in any Dask graph: their sizes and tokens, and the threads and memory of a task."""

import multiprocessing
import threading
from types import ModuleType
from typing import Any

import numpy as np

from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dask import private
from sparsa.host import memory, threads

# A worker cannot spill the memory that sparsa keeps for reuse, so that gets this much of its limit.
IDLE_FRACTION = 1 / 8


def register(dask: ModuleType) -> None:
    """Tell Dask the size and the token of a tensor, and the kernels how to recognise a task."""
    threads.use_one_thread_where(_in_task)
    from dask.base import normalize_token
    from dask.sizeof import sizeof

    @normalize_token.register(SparseTensor)
    def token(a: SparseTensor) -> Any:
        pattern, values, axes = a._storage.as_stored()
        # Dask's hash depends on an array's strides, and confuses bfloat16 with other 2-byte types.
        values = np.ascontiguousarray(values) if isinstance(values, np.ndarray) else values
        return (
            "SparseTensor",
            str(a.dtype),
            a._storage.fill.tobytes(),
            *normalize_token([pattern, values, axes]),
        )

    @normalize_token.register(Pattern)
    def pattern_token(pattern: Pattern) -> Any:
        indices = [pattern.indptr, pattern.indices] if pattern._has_indptr else pattern._coordinates
        return "Pattern", pattern.shape, normalize_token(indices)

    sizeof.register((SparseTensor, Pattern), _size)


def respect_memory_limit() -> None:
    """In a task on a cluster, keep the memory that lies idle well below the worker's limit."""
    limit = private.worker_memory_limit()
    if limit and (allowed := int(limit * IDLE_FRACTION)) < memory.KEPT_BYTES:
        memory.KEPT_BYTES = allowed
        memory.release_memory()


def _size(x: SparseTensor | Pattern) -> int:
    respect_memory_limit()  # a worker asks for the size of every result, so this runs early
    return object.__sizeof__(x) + x.nbytes


def _in_task() -> bool:
    """Whether the caller is one of several tasks that Dask runs side by side."""
    if (
        threading.get_ident() == threading.main_thread().ident
        and not multiprocessing.parent_process()
    ):
        return False  # a program's main thread runs only one task at a time
    return private.is_called_by_a_task()
