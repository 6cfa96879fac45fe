"""The CPUs and the memory that this process may use."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Callable, Iterator

from sparsa.host import cgroups
from sparsa.host.loading import load

# The settings under which an OpenMP runtime binds the program's own thread to one place.
BINDINGS = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def cpu_count() -> int:
    """How many threads this process can run at once."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return math.ceil(min(len(_allowed_cpus()), cgroups.cpus()))


@contextlib.contextmanager
def unpinned() -> Iterator[None]:
    """Let threads that start in the block run on all CPUs of the process, wherever this one is."""
    with contextlib.ExitStack() as stack:
        if hasattr(os, "sched_setaffinity"):
            pinned, allowed = set(os.sched_getaffinity(0)), _allowed_cpus()
            if pinned != allowed:
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(0, allowed)
                    stack.callback(os.sched_setaffinity, 0, pinned)
        yield


def free_memory() -> float:
    """How many more bytes this process can fill, or infinity if the system will not tell."""
    memory = _ask(lambda: load("psutil").virtual_memory().available, math.inf)
    if memory == math.inf:
        memory = _ask(lambda: os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), math.inf)
    swap = _ask(lambda: load("psutil").swap_memory().free, 0)
    if sys.platform != "linux":
        return memory + swap
    return min(
        _ask(lambda: cgroups.free_memory(memory, swap), memory + swap),
        _ask(lambda: _left_under("RLIMIT_AS", "vms"), math.inf),
        _ask(lambda: _left_under("RLIMIT_DATA", "data"), math.inf),
    )


def _ask(query: Callable[[], float], unknown: float) -> float:
    """The answer, or `unknown` where the system has none: that must not fail a result."""
    try:
        return query()
    except Exception:
        return unknown


def _left_under(limit: str, usage: str) -> float:
    """What `ulimit` leaves, given the names of the limit in `resource` and of its use in psutil."""
    resource = load("resource")
    most, _ = resource.getrlimit(getattr(resource, limit))
    if most == resource.RLIM_INFINITY:
        return math.inf
    return max(0, most - getattr(load("psutil").Process().memory_info(), usage))


def _allowed_cpus() -> set[int]:
    """Those of the calling thread and the main one, as they were before OpenMP bound them."""
    masks = [set(os.sched_getaffinity(thread)) for thread in (0, os.getpid())]
    cpus = set().union(*masks)
    if any(map(os.environ.get, BINDINGS)):
        for openmp in load("threadpoolctl").ThreadpoolController().lib_controllers:
            places = _places(openmp.dynlib) if openmp.user_api == "openmp" else []
            if any(mask in places for mask in masks):
                cpus = cpus.union(*places)
    return cpus


def _places(openmp: ctypes.CDLL) -> list[set[int]]:
    """The sets of CPUs that a runtime binds threads to. It chose them among the process's own."""
    places = []
    for place in range(openmp.omp_get_num_places() if hasattr(openmp, "omp_get_num_places") else 0):
        cpus = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
        openmp.omp_get_place_proc_ids(place, cpus)
        places.append(set(cpus))
    return places
