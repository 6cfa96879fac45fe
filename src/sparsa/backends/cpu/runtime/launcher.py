"""The compiled half of a kernel call: it cuts the items into pieces, and threads run those.

A product on a mid-sized matrix takes microseconds, less than it takes to wake a thread or to hand
the GIL over. So the workers are native threads that never touch Python. After each job they watch
a mailbox for a while, and only then sleep. The caller works too, and steals any piece that has not
been started, so it never waits for a worker to wake. Which thread runs a piece has no effect on
the result.

A waiting worker yields its core. NumPy's BLAS threads spin without yielding, so one of them can
then keep that core for a whole time slice. A sleeping thread, however, runs as soon as it is woken.
So a worker that was awake and still missed a long job naps: it sleeps soon after each of the next
few jobs.
"""

import os
from typing import Any, NamedTuple

from sparsa.backends.cpu.runtime.arguments import WORDS_BYTES, array_at, dtype_at, object_at, unpack
from sparsa.backends.cpu.runtime.fields import compare_and_swap, exchange, fetch_add, viewer
from sparsa.backends.cpu.runtime.float_mode import enter_default_mode, restore_mode
from sparsa.backends.cpu.runtime.mailboxes import (
    ASLEEP,
    IDLE,
    JOB_BYTES,
    LINE_BYTES,
    RUNNING,
    job_at,
    line_at,
    line_of,
    team_at,
)
from sparsa.backends.cpu.runtime.objects import TUPLE_ITEMS
from sparsa.backends.cpu.runtime.private import inline
from sparsa.backends.cpu.runtime.scheduling import CAN_MAKE_WAY, CPU_MASK
from sparsa.backends.cpu.runtime.words import invoke, pause, read_int, read_word, stack
from sparsa.tuning import LONGEST_PIECE, PIECE_WORK, THREAD_WORK

UNATTENDED = 2 * LONGEST_PIECE  # steps within one item between two checks for Ctrl-C
PIECES_PER_THREAD = 8  # so that a thread that starts late or runs slowly can be relieved
ROUND = 16  # pieces for each thread between two checks for Ctrl-C

SPINS = 128  # looks at a mailbox between two yields of the core
PATIENCE = 128 * SPINS  # looks before sleeping: about half a millisecond
VIGIL = 256 * SPINS  # looks at a busy worker between two checks for Ctrl-C
NAPS_PER_MISS = 16  # jobs to sleep after, for each one that was missed
NAP_WORK = 100_000  # steps for each thread, which pay for waking it
NAP_PATIENCE = 4 * SPINS  # looks before a nap, which bridge two kernels of one operation
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"

_LONE_TEAM_BYTES = 2 * LINE_BYTES


class Kernel(NamedTuple):
    """The Python objects that `launch` needs for one kernel."""

    team: Any  # its address
    entries: Any  # a dict from the key of the arguments' types to an entry point
    specialise: Any  # `specialise(key, *arguments)` adds to the entries
    start: Any  # `start(threads)` starts workers, and returns how many threads to use
    fail: Any  # `fail()` raises the error of a kernel that failed


_kernel_at = viewer("Kernel", (), **{f: TUPLE_ITEMS + 8 * k for k, f in enumerate(Kernel._fields)})
_call_at = viewer("call", items=0, weights=8, work=16)  # the first arguments of every launch


def launch(state: int, argv: int, argc: int, keywords: int) -> int:
    """`kernel(items, weights, work, *arguments, threads=None)`, as a built-in Python function.

    `state` is its `Kernel`. Returns a new reference to None, or 0 with an exception set.
    """
    kernel, call, job = _kernel_at(state), _call_at(argv), job_at(stack(JOB_BYTES))
    team = team_at(invoke("PyLong_AsLongLong", (kernel.team,)))
    job.words = stack(WORDS_BYTES)
    job.entry = unpack(team, kernel, argv + 8 * 3, argc - 3, job.words)
    if job.entry == 0:
        return 0
    job.items, job.failed = invoke("PyLong_AsLongLong", (call.items,)), False
    work = invoke("PyLong_AsLongLong", (call.work,))
    if work < 2 * THREAD_WORK:
        # This is over too soon to be worth releasing the GIL.
        mode = enter_default_mode()
        job.failed = invoke(job.entry, (0, job.items, 0, job.words))
        restore_mode(mode)
    else:
        requested = read_word(argv, argc) if keywords else team.none
        threads = _thread_count(team, kernel, work, requested)
        job.weights = 0
        if object_at(call.weights).type == team.array_type:
            weights = array_at(call.weights)
            job.weights = weights.data
            job.weights_are_int64 = dtype_at(weights.dtype).itemsize == 8
        if threads == 0 or not _run_rounds(team, job, work, threads):
            return 0
    if job.failed:
        return invoke("PyObject_CallNoArgs", (kernel.fail,))
    invoke("Py_IncRef", (team.none,))
    return team.none


@inline
def _thread_count(team: Any, kernel: Any, work: int, requested: int) -> int:
    """How many threads to use, which are started if need be. Returns 0 after an exception."""
    threads, limit = work // THREAD_WORK, read_word(team.limit, 0)
    if requested != team.none:
        limit = invoke("PyLong_AsLongLong", (requested,))
    threads = limit if 0 < limit < threads else threads
    if limit and threads <= team.ready:
        return threads
    wanted = invoke("PyLong_FromLongLong", (threads,))
    granted = invoke("PyObject_CallOneArg", (kernel.start, wanted))
    threads = invoke("PyLong_AsLongLong", (granted,)) if granted else 0
    invoke("Py_DecRef", (wanted,))
    invoke("Py_DecRef", (granted,))
    return threads


@inline
def _run_rounds(team: Any, job: Any, work: int, threads: int) -> bool:
    """Run all pieces, and handle signals between rounds. Returns False after an exception."""
    each = min(work // (threads * PIECE_WORK) + 1, PIECES_PER_THREAD) if threads > 1 else 1
    job.pieces, job.end = threads * (each + work // (threads * LONGEST_PIECE)), 0
    caller, lone_team = line_of(team.address, 0), stack(_LONE_TEAM_BYTES)
    while job.end < job.pieces and not job.failed:
        job.begin, job.end = job.end, min(job.end + ROUND * threads, job.pieces)
        state = invoke("PyEval_SaveThread", ())
        # While one Python thread has the team, the others each work alone.
        if threads > 1 and compare_and_swap(caller, "mailbox", IDLE, job.address):
            job.team, job.threads = team.address, threads
            _run_on_team(team, job, work)
            caller.mailbox = IDLE
        else:
            job.team, job.threads = lone_team, 1
            line_of(lone_team, 0).cursor = 0
            invoke(team.run_pieces, (job.address, 0, 0))
        invoke("PyEval_RestoreThread", (state,))
        if invoke("PyErr_Occurred", ()) or invoke("PyErr_CheckSignals", ()) & 1:
            return False
    return True


@inline
def _run_on_team(team: Any, job: Any, work: int) -> None:
    """Run one round on the workers or, where PyTorch lends them, on OpenMP's threads."""
    threads, lender = job.threads, read_word(team.lender, 0)
    for thread in range(threads):
        line_of(team.address, thread).cursor = 0
    # With long items, OpenMP would keep the caller waiting where it cannot handle signals.
    if lender and work <= job.items * UNATTENDED:
        job.joined = 0
        invoke(lender, (team.join, job.address, 0, 0))
        return
    for thread in range(1, threads):
        line = line_of(team.address, thread)
        line.waker = -1
        if exchange(line, "mailbox", job.address) == ASLEEP:
            line.waker = invoke("sched_getcpu", ()) & CPU_MASK if CAN_MAKE_WAY else 0
            invoke("PyThread_release_lock", (line.bell,))
    invoke(team.run_pieces, (job.address, 0, 0))
    for thread in range(1, threads):
        line = line_of(team.address, thread)
        missed = compare_and_swap(line, "mailbox", job.address, IDLE)
        if missed and work > threads * NAP_WORK and line.waker < 0:
            fetch_add(line, "naps", NAPS_PER_MISS)
        looks = 0
        while line.mailbox == RUNNING:
            looks += 1
            pause()
            if looks % SPINS == 0:
                invoke(YIELD, ())
            if looks % VIGIL == 0 and not job.failed and invoke(team.attend, (team.address, 0, 0)):
                job.failed = True


# The functions below are compiled separately, and so take three words like any entry point.


def serve(address: int, _b: int, _c: int) -> None:
    """The whole life of the worker whose line is at `address`."""
    line, looks = line_at(address), 0
    team = team_at(line.team)
    while True:
        job, napping = line.mailbox, line.naps > 0
        patience = NAP_PATIENCE if napping else PATIENCE
        looks += 1
        if job > RUNNING and compare_and_swap(line, "mailbox", job, RUNNING):
            invoke(team.run_pieces, (job, line.thread, 0))
            line.mailbox = IDLE
            looks = 0
        elif looks > patience and compare_and_swap(line, "mailbox", IDLE, ASLEEP):
            fetch_add(line, "naps", -1 if napping else 0)
            invoke("PyThread_acquire_lock", (line.bell, 1))
            if napping and CAN_MAKE_WAY:
                invoke(team.make_way, (line.waker, 0, 0))
            looks = 0
        elif looks % SPINS == 0 and not napping:
            invoke(YIELD, ())
        pause()


def attend(team: int, _b: int, _c: int) -> int:
    """Run Python's signal handlers, if this thread may. Returns whether to give up its job."""
    if invoke("PyThread_get_thread_ident", ()) == team_at(team).main_thread:
        held = invoke("PyGILState_Ensure", ())
        raised = invoke("PyErr_CheckSignals", ()) & 1
        invoke("PyGILState_Release", (held,))
        return raised
    job, is_worker = line_of(team, 0).mailbox, invoke("PyGILState_GetThisThreadState", ()) == 0
    return job_at(job).failed if job and is_worker else 0


def join(address: int, _b: int, _c: int) -> None:
    """What each thread of a borrowed OpenMP team does with the job at `address`."""
    job = job_at(address)
    thread = fetch_add(job, "joined", 1)
    if thread < job.threads:
        invoke(team_at(job.team).run_pieces, (address, thread, 0))


def run_pieces(address: int, thread: int, _c: int) -> None:
    """Run the pieces dealt to this thread, which its cache may still hold, and then steal."""
    job = job_at(address)
    threads, begin, count = job.threads, job.begin, job.end - job.begin
    mode = enter_default_mode()
    for turn in range(threads):
        owner = (thread + turn) % threads
        line = line_of(job.team, owner)
        while True:
            piece = begin + count * owner // threads + fetch_add(line, "cursor", 1)
            if piece >= begin + count * (owner + 1) // threads or job.failed:
                break
            first, last = _first_item(job, piece), _first_item(job, piece + 1)
            if first < last and invoke(job.entry, (first, last, thread, job.words)):
                job.failed = True
    restore_mode(mode)


@inline
def _first_item(job: Any, piece: int) -> int:
    """Where `piece` starts, by bisection. All pieces have about the same cost."""
    low, high, pieces = 0, job.items, job.pieces
    total = _cost_before(job, high)
    goal = total // pieces * piece + total % pieces * piece // pieces
    while low < high:
        middle = (low + high) >> 1
        if _cost_before(job, middle) < goal:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _cost_before(job: Any, item: int) -> int:
    """The cost of all earlier items, each of which costs 1 more than its weight."""
    weights = job.weights
    if weights == 0:
        return item
    return item + (read_word(weights, item) if job.weights_are_int64 else read_int(weights, item))
