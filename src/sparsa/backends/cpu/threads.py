"""How many threads the kernels use."""

import ctypes
import operator
import os
import threading
from collections.abc import Callable

MAX_THREADS = 256


class _Caller(threading.local):
    count = 0  # until this thread has asked from outside a task, which shows it to be the program's


_caller = _Caller()
_chosen: int | None = None
# The count, where the launcher can read it; 0 until it is known, and if it depends on the caller.
in_force = ctypes.c_int64(0)
_in_task: Callable[[], bool] | None = None
_outside_tasks = 0  # the count for other callers, if it depends on the caller
# While it is not 0, the address of a `GOMP_parallel` whose threads run kernels in place of ours.
lender = ctypes.c_int64(0)
forked = False  # an OpenMP team does not survive `fork`


def get_num_threads() -> int:
    """The number of threads that one operation may use, the calling one included.

    Unless `set_num_threads` has chosen it, this is `SPARSA_NUM_THREADS` if that is set, else the
    number of CPUs that the process may run on, or `OMP_NUM_THREADS` if that is smaller. These are
    read on first use, and again in a forked child. In a Dask task, which shares the CPUs with other
    tasks, it is 1 unless it has been chosen in either of the first two ways.
    """
    global _outside_tasks
    caller = _caller
    if count := caller.count or in_force.value:
        return count
    if not (count := _outside_tasks):
        chosen = _chosen or _from_own_variable()
        count = min(chosen or _default(), MAX_THREADS)
        if chosen or count == 1 or not _in_task:
            in_force.value = count
            return count
        _outside_tasks = count
    if _in_task and _in_task():
        return 1
    caller.count = count  # asking takes a third as long as a small product
    return count


def use_one_thread_where(in_task: Callable[[], bool]) -> None:
    """Make the default 1 for those callers of which `in_task()` is true."""
    global _in_task
    _in_task = in_task
    set_num_threads(_chosen)


def set_num_threads(count: int | None) -> None:
    """Use `count` threads per operation from now on, or with None the default, read anew."""
    global _chosen, _outside_tasks, _caller
    if count is not None and not hasattr(count, "__index__"):
        raise TypeError(f"set_num_threads: count is {count!r}, but it must be an integer")
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"set_num_threads: count is {count}, but it must be at least 1")
    _chosen = None if count is None else min(operator.index(count), MAX_THREADS)
    in_force.value = _outside_tasks = 0
    _caller = _Caller()


def _from_own_variable() -> int | None:
    if own := os.environ.get("SPARSA_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"SPARSA_NUM_THREADS is {own!r}, but it must be a positive integer")
        return int(own)
    return None


def _default() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # OpenMP takes one count per level of nesting, and ignores a malformed setting.
    openmp = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(openmp)) if openmp.isdecimal() and int(openmp) else cpus


def _after_fork() -> None:
    global forked
    forked, lender.value = True, 0
    set_num_threads(_chosen)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
