"""The team of threads of an OpenMP runtime, and what a fork does to it.

GNU OpenMP keeps a team for each thread that has run a parallel region. A forked child inherits the
record of the forking thread's team, but none of its threads, and waits for them for ever. So that
team is ended before a fork. Parent and child each start a new one when they next need it.
"""

import ctypes
import multiprocessing
import os
import sys
import threading
from pathlib import Path

PAUSE_SOFT = 1  # omp_pause_soft: end the threads, and keep settings such as their number
FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags that Linux keeps for a process


class Runtime:
    """The OpenMP runtime that a shared library is linked with.

    `parallel` is the address of its `GOMP_parallel` while a region is sure not to hang, else 0.
    """

    def __init__(self, library: str) -> None:
        linked = ctypes.CDLL(library)
        self._pause = getattr(linked, "omp_pause_resource_all", None)
        self._forking = threading.local()
        self.parallel = 0
        if self._pause and hasattr(os, "register_at_fork") and not _began_by_fork():
            entry = getattr(linked, "GOMP_parallel", 0)
            self.parallel = ctypes.cast(entry, ctypes.c_void_p).value or 0
            os.register_at_fork(before=self._end_team, after_in_child=self._check_ended)

    def _end_team(self) -> None:
        # A team that is already dead cannot be ended either: that waits for its threads too.
        self._forking.ended = self.parallel and self._pause and self._pause(PAUSE_SOFT) == 0

    def _check_ended(self) -> None:
        if not vars(self._forking).pop("ended", False):
            self.parallel = 0


def _began_by_fork() -> bool:
    """Whether this process is a copy of another, in which sparsa may not have been imported."""
    if sys.platform != "linux":
        return False  # the runtime there is LLVM's or Intel's, which start anew in a child
    try:
        # The fields after the program's name, which may itself hold spaces and brackets.
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    except (OSError, IndexError, ValueError):
        return True
    # gVisor reports no flags at all.
    return bool(flags & FORKED_WITHOUT_EXEC if flags else multiprocessing.parent_process())
