"""The memory through which the threads of the team talk to each other.

It is one block: a `Team`, and then a `Line` for each thread. The caller is thread 0.
"""

import ctypes
from typing import Any

from sparsa.backends.cpu.runtime.fields import viewer_of
from sparsa.backends.cpu.runtime.private import inline

LINE_BYTES = 128  # for the team and for each line, because cache lines are fetched in pairs
IDLE, ASLEEP, RUNNING = 0, 1, 2  # what a worker's mailbox holds when that is not a job's address

_WORD = ctypes.c_int64


class Team(ctypes.Structure):
    """What every launch reads, and only Python writes."""

    _fields_ = (
        ("array_type", _WORD),  # the addresses of `np.ndarray`, `int` and None
        ("int_type", _WORD),
        ("none", _WORD),
        ("limit", _WORD),  # the address of the thread count, which is 0 while that is unknown
        ("lender", _WORD),  # the address of `host.threads.lender`
        ("ready", _WORD),  # how many threads there are, the caller included
        ("main_thread", _WORD),  # on which Python handles signals
        ("run_pieces", _WORD),  # the entry points of these functions
        ("join", _WORD),
        ("attend", _WORD),
        ("make_way", _WORD),
    )


class Line(ctypes.Structure):
    """The state of one thread."""

    _fields_ = (
        ("mailbox", _WORD),  # the caller's holds the job that has the team, or IDLE
        ("cursor", _WORD),  # how many of the pieces dealt to this thread have been claimed
        ("team", _WORD),
        ("thread", _WORD),
        ("bell", _WORD),  # the lock that it sleeps on
        ("naps", _WORD),  # how many more jobs it is to sleep after
        ("waker", _WORD),  # the CPU of the caller, if that woke it for its latest job, else -1
    )


class Job(ctypes.Structure):
    """One launch of a kernel. It lies on the caller's stack."""

    _fields_ = (
        ("entry", _WORD),  # the kernel's entry point and its arguments, as `compiler` describes
        ("words", _WORD),
        ("items", _WORD),
        ("weights", _WORD),  # the address of the running total of the items' costs, or 0
        ("weights_are_int64", _WORD),
        ("pieces", _WORD),
        ("begin", _WORD),  # the range of pieces in this round
        ("end", _WORD),
        ("threads", _WORD),
        ("team", _WORD),  # whose lines hold the cursors
        ("joined", _WORD),  # how many of OpenMP's threads have taken a number
        ("failed", _WORD),
    )


JOB_BYTES = ctypes.sizeof(Job)
team_at, line_at, job_at = map(viewer_of, (Team, Line, Job))


@inline
def line_of(team: int, thread: int) -> Any:
    """The `Line` of a thread in the team at this address."""
    return line_at(team + LINE_BYTES * (thread + 1))
