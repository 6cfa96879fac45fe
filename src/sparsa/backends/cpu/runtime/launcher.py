"""The compiled half of a kernel call: unpack Python's arguments and share the pieces out.

A product on a mid-sized matrix takes microseconds, less than it takes to wake a thread or to
hand the GIL over. So the workers are native threads that never touch Python, watch a mailbox for
a while after each job, and only then sleep. The caller works too and takes over any piece that is
not yet started, so it never waits for a worker to wake. Which thread runs a piece has no effect on
the result.

A worker that offers its core to a thread which never offers it back, as NumPy's BLAS threads do not
while they wait, is gone for a whole time slice. One that sleeps is let in as soon as it is woken.
So a worker that has missed a long job while awake sleeps straight after each of the next few.

The team is one block of memory with a line per thread. Line 0 is the caller's.
"""

import os

from sparsa.backends.cpu.runtime.float_mode import enter_default_mode, restore_mode
from sparsa.backends.cpu.runtime.objects import (
    ARRAY_DATA,
    ARRAY_DTYPE,
    ARRAY_FLAGS,
    ARRAY_RANK,
    ARRAY_SHAPE,
    C_CONTIGUOUS,
    DTYPE_IDENTITY,
    DTYPE_ITEMSIZE,
    IS_TUPLE,
    OBJECT_TYPE,
    TUPLE_ITEMS,
    TUPLE_LENGTH,
)
from sparsa.backends.cpu.runtime.scheduling import CPU_MASK, POSSIBLE
from sparsa.backends.cpu.runtime.words import (
    invoke,
    pause,
    peek,
    peek32,
    poke,
    replace,
    stack,
    update,
)
from sparsa.tuning import LONGEST_PIECE, PIECE_WORK, THREAD_WORK

LINE = 128  # bytes: cache lines are fetched in pairs
# Fields of a worker's line. A mailbox holds one of the states below, or the address of a job.
# WAKER is the CPU of the caller if that had to wake the worker for its latest job, else -1.
MAILBOX, CURSOR, BELL, THREAD, SHARE, MAKE_WAY, NAPS, WAKER = range(0, 64, 8)
IDLE, ASLEEP, RUNNING = 0, 1, 2
# Fields of the lines before the caller's. LIMIT points to the thread count, or 0 if it is unknown.
# TAKEN is the job that has the team, or 0. MAIN names the thread on which Python handles signals.
TAKEN, MAIN = -LINE, -LINE + 8
ARRAY_TYPE, INT_TYPE, NONE, LIMIT, READY, LENDER, JOIN, ATTEND = range(-LINE + 64, 0, 8)
# Fields of a job.
ENTRY, ITEMS, PIECES, THREADS, BEGIN, END, FAILED, WEIGHTS, WIDE, TEAM, TICKET = range(0, 88, 8)
WORDS = 88
MAX_ARGUMENTS = 96  # records and their fields included
JOB_BYTES = WORDS + 16 * MAX_ARGUMENTS
KEY_BYTES = 8 * MAX_ARGUMENTS + 8

UNATTENDED = 2 * LONGEST_PIECE  # within one item, between two checks for Ctrl-C
PIECES_PER_THREAD = 8  # evens out threads that start late or run slowly

SPINS = 128  # looks at a mailbox between two offers to give up the core
PATIENCE = 128 * SPINS  # looks before sleeping: about half a millisecond
NAPS_PER_MISS = 16  # jobs to sleep after, for each one missed
NAP_WORK = 100_000  # for each thread: pays for waking it
NAP_PATIENCE = 4 * SPINS  # bridges the gap between two kernels of one operation
VIGIL = 256 * SPINS  # looks at a busy worker between two checks for Ctrl-C
ROUND = 16  # pieces per thread between two checks for Ctrl-C
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def launch(kernel: int, argv: int, argc: int, keywords: int) -> int:
    """`kernel(items, weights, work, *arguments, threads=None)`, as a built-in Python function.

    `kernel` is a tuple: the team's address, a dict from the arguments' types to an entry point,
    and the Python functions `specialise(key, *arguments)`, `start(threads)` and `fail()`.
    Returns a new reference, or 0 with an exception set.
    """
    team = invoke("PyLong_AsLongLong", (peek(kernel + TUPLE_ITEMS),))
    table = peek(kernel + TUPLE_ITEMS + 8)
    job = stack(JOB_BYTES)
    codes = stack(KEY_BYTES)
    # Records are unpacked breadth first: their fields join the end of the queue of arguments.
    queue, count, k = stack(KEY_BYTES), argc - 3, 0
    for position in range(count):
        poke(queue + 8 * position, peek(argv + 8 * (position + 3)))
    while k < count:
        argument = peek(queue + 8 * k)
        code = peek(argument + OBJECT_TYPE)
        if code == peek(team + ARRAY_TYPE):
            size = 1
            for axis in range(peek32(argument + ARRAY_RANK)):
                size *= peek(peek(argument + ARRAY_SHAPE) + 8 * axis)
            poke(job + WORDS + 16 * k, peek(argument + ARRAY_DATA))
            poke(job + WORDS + 16 * k + 8, size)
            identity = peek(peek(argument + ARRAY_DTYPE) + DTYPE_IDENTITY)
            code = identity * (peek32(argument + ARRAY_FLAGS) & C_CONTIGUOUS)
        elif code == peek(team + INT_TYPE):
            poke(job + WORDS + 16 * k, invoke("PyLong_AsLongLong", (argument,)))
        elif invoke("PyType_GetFlags", (code,)) & IS_TUPLE:
            for field in range(min(peek(argument + TUPLE_LENGTH), MAX_ARGUMENTS - count)):
                poke(queue + 8 * count, peek(argument + TUPLE_ITEMS + 8 * field))
                count += 1
        else:
            code = argument
        poke(codes + 8 * k, code)
        k += 1
    key = invoke("PyBytes_FromStringAndSize", (codes, 8 * count))
    if key == 0:
        return 0
    entry = invoke("PyDict_GetItem", (table, key))
    if entry == 0:
        poke(codes, key)
        for k in range(argc - 3):
            poke(codes + 8 * (k + 1), peek(argv + 8 * (k + 3)))
        entry = invoke("PyObject_Vectorcall", (peek(kernel + TUPLE_ITEMS + 16), codes, argc - 2, 0))
        invoke("Py_DecRef", (entry,))  # the table holds it
    invoke("Py_DecRef", (key,))
    if entry == 0:
        return 0

    poke(job + ENTRY, invoke("PyLong_AsLongLong", (entry,)))
    poke(job + ITEMS, invoke("PyLong_AsLongLong", (peek(argv),)))
    poke(job + FAILED, 0)
    weights = peek(argv + 8)
    work = invoke("PyLong_AsLongLong", (peek(argv + 16),))
    threads, pieces = work // THREAD_WORK, 0
    if threads < 2:
        # Too short to be worth letting go of the GIL.
        mode = enter_default_mode()
        poke(job + FAILED, invoke(peek(job + ENTRY), (0, peek(job + ITEMS), 0, job + WORDS)))
        restore_mode(mode)
    else:
        limit = peek(peek(team + LIMIT))
        if keywords and peek(argv + 8 * argc) != peek(team + NONE):
            limit = invoke("PyLong_AsLongLong", (peek(argv + 8 * argc),))
        threads = limit if 0 < limit < threads else threads
        if limit == 0 or threads > peek(team + READY):
            wanted = invoke("PyLong_FromLongLong", (threads,))
            granted = invoke("PyObject_CallOneArg", (peek(kernel + TUPLE_ITEMS + 24), wanted))
            invoke("Py_DecRef", (wanted,))
            if granted == 0:
                return 0
            threads = invoke("PyLong_AsLongLong", (granted,))
            invoke("Py_DecRef", (granted,))
        each = work // (threads * PIECE_WORK) + 1 if threads > 1 else 1
        each = each if each < PIECES_PER_THREAD else PIECES_PER_THREAD
        pieces = threads * (each + work // (threads * LONGEST_PIECE))
    poke(job + PIECES, pieces)
    poke(job + WEIGHTS, 0)
    if peek(weights + OBJECT_TYPE) == peek(team + ARRAY_TYPE):
        poke(job + WEIGHTS, peek(weights + ARRAY_DATA))
        poke(job + WIDE, peek(peek(weights + ARRAY_DTYPE) + DTYPE_ITEMSIZE) // 8)

    begin = 0
    while begin < pieces and not peek(job + FAILED):
        poke(job + BEGIN, begin)
        begin += ROUND * threads
        poke(job + END, begin if begin < pieces else pieces)
        state = invoke("PyEval_SaveThread", ())
        # While one Python thread has the team, the others each work alone.
        if threads > 1 and replace(team + TAKEN, 0, job):
            poke(job + THREADS, threads)
            for thread in range(threads):
                poke(team + LINE * thread + CURSOR, 0)
            # OpenMP would keep the caller waiting for a long item without a look at signals.
            lender = 0 if work > peek(job + ITEMS) * UNATTENDED else peek(peek(team + LENDER))
            end = team + LINE * (1 if lender else threads)
            for line in range(team + LINE, end, LINE):
                poke(line + WAKER, -1)
                if update("xchg", line + MAILBOX, job) == ASLEEP:
                    poke(line + WAKER, invoke("sched_getcpu", ()) & CPU_MASK if POSSIBLE else 0)
                    invoke("PyThread_release_lock", (peek(line + BELL),))
            if lender:
                poke(job + TEAM, team)
                poke(job + TICKET, 0)
                invoke(lender, (peek(team + JOIN), job, 0, 0))
            else:
                invoke(peek(team + SHARE), (team, job, 0))
            for line in range(team + LINE, end, LINE):
                missed = replace(line + MAILBOX, job, IDLE)
                if missed and work > threads * NAP_WORK and peek(line + WAKER) < 0:
                    update("add", line + NAPS, NAPS_PER_MISS)
                looks = 0
                while peek(line + MAILBOX) == RUNNING:
                    looks += 1
                    pause()
                    if looks % SPINS == 0:
                        invoke(YIELD, ())
                    due = looks % VIGIL == 0 and not peek(job + FAILED)
                    if due and invoke(peek(team + ATTEND), (team, 0, 0)):
                        poke(job + FAILED, -1)
            poke(team + TAKEN, 0)
        else:
            poke(job + THREADS, 1)
            poke(codes + CURSOR, 0)
            invoke(peek(team + SHARE), (codes, job, 0))
        invoke("PyEval_RestoreThread", (state,))
        if invoke("PyErr_Occurred", ()) or invoke("PyErr_CheckSignals", ()) & 1:
            return 0
    if peek(job + FAILED):
        return invoke("PyObject_CallNoArgs", (peek(kernel + TUPLE_ITEMS + 32),))
    invoke("Py_IncRef", (peek(team + NONE),))
    return peek(team + NONE)


def serve(line: int, _b: int, _c: int) -> None:
    """A worker's whole life."""
    looks = 0
    while True:
        job, napping = peek(line + MAILBOX), peek(line + NAPS) > 0
        patience = NAP_PATIENCE if napping else PATIENCE
        looks += 1
        if job > RUNNING and replace(line + MAILBOX, job, RUNNING):
            thread = peek(line + THREAD)
            invoke(peek(line + SHARE), (line - LINE * thread, job, thread))
            poke(line + MAILBOX, IDLE)
            looks = 0
        elif looks > patience and replace(line + MAILBOX, IDLE, ASLEEP):
            update("add", line + NAPS, -1 if napping else 0)
            invoke("PyThread_acquire_lock", (peek(line + BELL), 1))
            if napping and POSSIBLE:
                invoke(peek(line + MAKE_WAY), (peek(line + WAKER), 0, 0))
            looks = 0
        elif looks % SPINS == 0 and not napping:
            invoke(YIELD, ())
        pause()


def attend(team: int, _b: int, _c: int) -> int:
    """Run Python's signal handlers, if this thread may. Returns whether to give up its job."""
    if invoke("PyThread_get_thread_ident", ()) == peek(team + MAIN):
        held = invoke("PyGILState_Ensure", ())
        raised = invoke("PyErr_CheckSignals", ()) & 1
        invoke("PyGILState_Release", (held,))
        return raised
    job, worker = peek(team + TAKEN), invoke("PyGILState_GetThisThreadState", ()) == 0
    return peek(job + FAILED) if job and worker else 0


def join(job: int, _b: int, _c: int) -> None:
    """What each thread of a borrowed OpenMP team does."""
    team, thread = peek(job + TEAM), update("add", job + TICKET, 1)
    if thread < peek(job + THREADS):
        invoke(peek(team + SHARE), (team, job, thread))


def share(team: int, job: int, thread: int) -> None:
    """Run this thread's own pieces, which its cache may hold from last time, then the others'."""
    threads, begin, weights = peek(job + THREADS), peek(job + BEGIN), peek(job + WEIGHTS)
    count, items, wide = peek(job + END) - begin, peek(job + ITEMS), peek(job + WIDE)
    pieces = peek(job + PIECES)
    total = items
    if weights:
        total += peek(weights + 8 * items) if wide else peek32(weights + 4 * items)
    mode = enter_default_mode()
    for turn in range(threads):
        owner = (thread + turn) % threads
        while True:
            piece = begin + count * owner // threads
            piece += update("add", team + LINE * owner + CURSOR, 1)
            if piece >= begin + count * (owner + 1) // threads or peek(job + FAILED):
                break
            # A piece ends at the first item by which its part of the total weight is reached.
            first = last = 0
            for edge in range(piece, piece + 2):
                goal = total // pieces * edge + total % pieces * edge // pieces
                first, high = last, items
                while last < high:
                    middle = (last + high) >> 1
                    reached = middle
                    if weights:
                        reached += (
                            peek(weights + 8 * middle) if wide else peek32(weights + 4 * middle)
                        )
                    if reached < goal:
                        last = middle + 1
                    else:
                        high = middle
            if first < last and invoke(peek(job + ENTRY), (first, last, thread, job + WORDS)):
                poke(job + FAILED, -1)
    restore_mode(mode)
