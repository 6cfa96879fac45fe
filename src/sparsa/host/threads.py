"""How many threads the kernels use."""

import ctypes
import operator
import os
import threading
from collections.abc import Callable

from sparsa.host.limits import cpu_count

MAX_THREADS = 256


class _Caller(threading.local):
    count = 0  # until this thread has asked from outside a task, which shows it to be the program's


_caller = _Caller()
_chosen: int | None = None
_limit: int | None = None  # from threadpoolctl, in place of any other count
_default = 0  # until it is read
# The count, where the launcher can read it; 0 until it is known, and if it depends on the caller.
in_force = ctypes.c_int64(0)
_in_task: Callable[[], bool] | None = None
_outside_tasks = 0  # the count for other callers, if it depends on the caller
# While it is not 0, the address of a `GOMP_parallel` whose threads run kernels in place of ours.
lender = ctypes.c_int64(0)


def get_num_threads() -> int:
    """The number of threads that one operation may use, the calling one included.

    Unless `set_num_threads` has chosen it, this is `SPARSA_NUM_THREADS` if that is set. Otherwise
    it is the number of CPUs that the process may run on, lowered to its cgroup's CPU quota and to
    `OMP_NUM_THREADS`. These are read on first use, and again in a forked child.

    A Dask task shares the CPUs with other tasks, so there the default is 1.
    `threadpoolctl.threadpool_limits` changes the number for the length of its block.

    Returns
    -------
    int

    Examples
    --------
    >>> import sparsa
    >>> sparsa.get_num_threads() >= 1
    True
    """
    global _outside_tasks
    caller = _caller
    if count := caller.count or in_force.value:
        return count
    if not (count := _outside_tasks):
        chosen = _chosen or _from_own_variable()
        count = min(_limit or chosen or _default_count(), MAX_THREADS)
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
    _forget_count()


def set_num_threads(count: int | None) -> None:
    """Choose how many threads each operation may use from now on.

    Parameters
    ----------
    count : int or None
        At least 1. None goes back to the default, which `get_num_threads` describes.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.set_num_threads(1)
    >>> sparsa.get_num_threads()
    1
    >>> sparsa.set_num_threads(None)
    """
    global _chosen, _limit, _default
    if count is not None and not hasattr(count, "__index__"):
        raise TypeError(f"set_num_threads: count is {count!r}, but it must be an integer")
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"set_num_threads: count is {count}, but it must be at least 1")
    _chosen = None if count is None else min(operator.index(count), MAX_THREADS)
    _limit, _default = None, 0
    _forget_count()


def get_limit() -> int:
    """The count outside Dask's tasks. Other libraries ask, so this never raises."""
    return _limit or _count_without_limit()


def set_limit(count: int) -> None:
    """Use `count` threads until threadpoolctl sets the count that it read before.

    It sets every pool back like that, also those that it did not limit. So the usual count lifts
    the limit, and is not kept as a choice.
    """
    global _limit
    limit = None if count < 1 or count == _count_without_limit() else min(int(count), MAX_THREADS)
    if limit != _limit:
        _limit = limit
        _forget_count()


def _count_without_limit() -> int:
    try:
        return min(_chosen or _from_own_variable() or _default_count(), MAX_THREADS)
    except ValueError:  # sparsa's next operation will name the bad setting
        return 1


def _forget_count() -> None:
    global _outside_tasks, _caller
    in_force.value = _outside_tasks = 0
    _caller = _Caller()


def _from_own_variable() -> int | None:
    if setting := os.environ.get("SPARSA_NUM_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(
                f"SPARSA_NUM_THREADS is {setting!r}, but it must be a positive integer"
            )
        return int(setting)
    return None


def _default_count() -> int:
    global _default
    if not (count := _default):
        count = cpu_count()
        # OpenMP takes one count per level of nesting, and ignores a malformed setting.
        openmp = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        _default = count = min(count, int(openmp)) if openmp.isdecimal() and int(openmp) else count
    return count


def _after_fork() -> None:
    global _default
    lender.value = _default = 0
    _forget_count()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
