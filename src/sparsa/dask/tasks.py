"""Tensors in any Dask graph: their sizes and tokens, and the threads and memory of a task."""

import multiprocessing
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.host import memory, threads

# The modules that call tasks: for the schedulers of one machine, and for a cluster.
RUNNERS = frozenset({"dask.local", "distributed.worker"})
IDLE_SHARE = 8  # a worker cannot spill recycled memory, so that gets one part in this many


def register(dask: ModuleType) -> None:
    """Tell Dask the size and the token of a tensor, and the kernels how to recognise a task."""
    threads.use_one_thread_where(_in_task)
    from dask.base import normalize_token
    from dask.sizeof import sizeof

    @normalize_token.register(SparseTensor)
    def token(a: SparseTensor) -> Any:
        pattern, values, fill, *view = a.storage
        # Dask hashes an array as it lies in memory, and cannot tell bfloat16 from other 2 bytes.
        values = np.ascontiguousarray(values) if isinstance(values, np.ndarray) else values
        return (
            "SparseTensor",
            str(a.dtype),
            fill.tobytes(),
            *normalize_token([pattern, values, view]),
        )

    @normalize_token.register(Pattern)
    def pattern_token(pattern: Pattern) -> Any:
        indices = [pattern.indptr, pattern.indices] if pattern.has_rows else pattern.columns
        return "Pattern", pattern.shape, normalize_token(indices)

    sizeof.register((SparseTensor, Pattern), _size)


def respect_memory_limit() -> None:
    """In a task on a cluster, keep the memory that lies idle well below the worker's limit."""
    if "distributed" not in sys.modules:
        return
    from distributed import get_worker

    try:
        limit = get_worker().memory_manager.memory_limit
    except ValueError:  # not in a task
        return
    if limit and limit // IDLE_SHARE < memory.KEPT_BYTES:
        memory.KEPT_BYTES = limit // IDLE_SHARE
        memory.release_memory()


def _size(x: SparseTensor | Pattern) -> int:
    respect_memory_limit()  # a worker asks this of every result
    return object.__sizeof__(x) + x.nbytes


def _in_task() -> bool:
    """Whether the caller is one of several tasks that Dask runs side by side.

    Dask marks no thread of its local schedulers, and its callbacks run on another, so the stack
    has to tell. A program's main thread runs tasks only one at a time.
    """
    if (
        threading.get_ident() == threading.main_thread().ident
        and not multiprocessing.parent_process()
    ):
        return False
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") not in RUNNERS:
        frame = frame.f_back
    return frame is not None
