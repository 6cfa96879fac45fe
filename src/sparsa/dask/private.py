"""Everything that sparsa uses of Dask's private or undocumented names.

This file is imported together with `dask` itself, so each function imports what it needs.
"""

import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import wrapt

# The modules that call tasks: one for the local schedulers, and one for a cluster.
TASK_RUNNERS = frozenset({"dask.local", "distributed.worker"})


def meta_of(x: Any) -> Any:
    """The empty block that stands for the blocks of `x`, or `x` itself if it is no Dask array."""
    return getattr(x, "_meta", x)


def is_called_by_a_task() -> bool:
    """Whether Dask is running the caller.

    The local schedulers mark none of their threads, and run their callbacks on another thread.
    So only the call stack can tell.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") not in TASK_RUNNERS:
        frame = frame.f_back
    return frame is not None


def worker_memory_limit() -> int | None:
    """The memory limit, in bytes, of the cluster's worker that runs the caller, if there is one."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker().memory_manager.memory_limit
    except ValueError:  # the caller is not a task
        return None


def wrap_p2p_rechunk(shuffle: ModuleType, wrapper: Callable[..., Any]) -> None:
    """Put a `wrapt` wrapper around the peer-to-peer rechunk of the module `distributed.shuffle`."""
    wrapt.wrap_function_wrapper(shuffle, "rechunk_p2p", wrapper)


def wrap_elemwise(array: ModuleType, wrapper: Callable[..., Any]) -> None:
    """Put a `wrapt` wrapper around the function behind the operators and ufuncs of `dask.array`."""
    wrapt.wrap_function_wrapper(array.core, "elemwise", wrapper)


def blockwise_array(
    function: Callable[[Any], Any], arguments: dict[Any, Any], name: str, chunks: Any, meta: Any
) -> Any:
    """A Dask array whose block at each index is `function(arguments[index])`.

    Its graph is one blockwise layer. Dask fuses that with the task that uses a block, so the
    block is never stored.
    """
    from dask.array import Array
    from dask.blockwise import blockwise
    from dask.highlevelgraph import HighLevelGraph
    from dask.layers import ArrayValuesDep

    axes = tuple(range(len(chunks)))
    layer = blockwise(function, name, axes, ArrayValuesDep(chunks, arguments), axes, numblocks={})
    return Array(HighLevelGraph.from_collections(name, layer), name, chunks, meta=meta)
