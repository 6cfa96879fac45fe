"""The compiled half of a kernel call: unpack Python's arguments and share the pieces out.

A product on a mid-sized matrix takes microseconds, less than it takes to wake a thread or to
hand the GIL over. So the workers are native threads that never touch Python, watch a mailbox for
a while after each job, and only then sleep. The caller works too and takes over any piece that is
not yet started, so it never waits for a worker to wake. Which thread runs a piece has no effect on
the result.

The team is one block of memory with a line per thread. Line 0 is the caller's.
"""

import os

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

LINE = 128  # bytes: cache lines are fetched in pairs
# Fields of a worker's line. A mailbox holds one of the states below, or the address of a job.
MAILBOX, CURSOR, BELL, THREAD, SHARE = 0, 8, 16, 24, 32
IDLE, ASLEEP, RUNNING = 0, 1, 2
# Fields of the line before the caller's.
TAKEN, ARRAY_TYPE, INT_TYPE = -LINE, -LINE + 64, -LINE + 72
# Fields of a job.
ENTRY, ITEMS, PIECES, THREADS, BEGIN, END, FAILED, WEIGHTS, WIDE = range(0, 72, 8)
WORDS = 72
MAX_ARGUMENTS = 24
JOB_BYTES = WORDS + 16 * MAX_ARGUMENTS
KEY_BYTES = 8 * MAX_ARGUMENTS
# Fields of Python objects, from CPython's object.h and NumPy's ndarraytypes.h.
HEAD = object.__basicsize__
OBJECT_TYPE = HEAD - 8
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE = HEAD, HEAD + 8, HEAD + 16
ARRAY_DTYPE, ARRAY_FLAGS = HEAD + 40, HEAD + 48
DTYPE_IDENTITY = HEAD + 8  # kind, character code, byte order and type number, in one word
C_CONTIGUOUS = 1

SPINS = 128  # looks at a mailbox between two offers to give up the core
PATIENCE = 128 * SPINS  # looks before sleeping: about half a millisecond
ROUND = 16  # pieces per thread between two checks for Ctrl-C
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def launch(team: int, argv: int, argc: int) -> int:
    """`launch(table, items, weights, pieces, threads, *arguments)`, as a METH_FASTCALL function.

    Looks the arguments' types up in `table` and runs that entry point over `items` in `pieces`,
    cut evenly by the running total `weights` (or by count, if it is None). With 0 threads it keeps
    the GIL. Returns 0, or -1 if the kernel raised, or the key if `table` lacks it.
    """
    team = invoke("PyLong_AsLongLong", (team,))
    job = stack(JOB_BYTES)
    codes = stack(KEY_BYTES)
    for k in range(argc - 5):
        argument = peek(argv + 8 * (k + 5))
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
        else:
            code = argument
        poke(codes + 8 * k, code)
    key = invoke("PyBytes_FromStringAndSize", (codes, 8 * (argc - 5)))
    if key == 0:
        return 0
    entry = invoke("PyDict_GetItem", (peek(argv), key))
    if entry == 0:
        return key
    invoke("Py_DecRef", (key,))

    weights = peek(argv + 16)
    pieces = invoke("PyLong_AsLongLong", (peek(argv + 24),))
    threads = invoke("PyLong_AsLongLong", (peek(argv + 32),))
    poke(job + ENTRY, invoke("PyLong_AsLongLong", (entry,)))
    poke(job + ITEMS, invoke("PyLong_AsLongLong", (peek(argv + 8),)))
    if threads == 0:
        failed = invoke(peek(job + ENTRY), (0, peek(job + ITEMS), 0, job + WORDS))
        return invoke("PyLong_FromLongLong", (failed,))
    poke(job + PIECES, pieces)
    poke(job + FAILED, 0)
    poke(job + WEIGHTS, 0)
    if peek(weights + OBJECT_TYPE) == peek(team + ARRAY_TYPE):
        poke(job + WEIGHTS, peek(weights + ARRAY_DATA))
        poke(job + WIDE, peek(peek(weights + ARRAY_DTYPE) + DTYPE_IDENTITY + 16) // 8)

    begin = 0
    while begin < pieces:
        poke(job + BEGIN, begin)
        begin += ROUND * threads
        poke(job + END, begin if begin < pieces else pieces)
        state = invoke("PyEval_SaveThread", ())
        # While one Python thread has the team, the others each work alone.
        if threads > 1 and replace(team + TAKEN, 0, 1):
            poke(job + THREADS, threads)
            for thread in range(threads):
                poke(team + LINE * thread + CURSOR, 0)
            for line in range(team + LINE, team + LINE * threads, LINE):
                if update("xchg", line + MAILBOX, job) == ASLEEP:
                    invoke("PyThread_release_lock", (peek(line + BELL),))
            invoke(peek(team + SHARE), (team, job, 0))
            for line in range(team + LINE, team + LINE * threads, LINE):
                replace(line + MAILBOX, job, IDLE)
                looks = 0
                while peek(line + MAILBOX) == RUNNING:
                    looks += 1
                    pause()
                    if looks % SPINS == 0:
                        invoke(YIELD, ())
            poke(team + TAKEN, 0)
        else:
            poke(job + THREADS, 1)
            poke(codes + CURSOR, 0)
            invoke(peek(team + SHARE), (codes, job, 0))
        invoke("PyEval_RestoreThread", (state,))
        if invoke("PyErr_CheckSignals", ()) & 1:
            return 0
    return invoke("PyLong_FromLongLong", (peek(job + FAILED),))


def serve(line: int, _b: int, _c: int) -> None:
    """A worker's whole life."""
    looks = 0
    while True:
        job = peek(line + MAILBOX)
        looks += 1
        if job > RUNNING and replace(line + MAILBOX, job, RUNNING):
            thread = peek(line + THREAD)
            invoke(peek(line + SHARE), (line - LINE * thread, job, thread))
            poke(line + MAILBOX, IDLE)
            looks = 0
        elif looks > PATIENCE and replace(line + MAILBOX, IDLE, ASLEEP):
            invoke("PyThread_acquire_lock", (peek(line + BELL), 1))
            looks = 0
        elif looks % SPINS == 0:
            invoke(YIELD, ())
        pause()


def share(team: int, job: int, thread: int) -> None:
    """Run this thread's own pieces, which its cache may hold from last time, then the others'."""
    threads, begin, weights = peek(job + THREADS), peek(job + BEGIN), peek(job + WEIGHTS)
    count, items, wide = peek(job + END) - begin, peek(job + ITEMS), peek(job + WIDE)
    pieces = peek(job + PIECES)
    total = items
    if weights:
        total += peek(weights + 8 * items) if wide else peek32(weights + 4 * items)
    for turn in range(threads):
        owner = (thread + turn) % threads
        while True:
            piece = begin + count * owner // threads
            piece += update("add", team + LINE * owner + CURSOR, 1)
            if piece >= begin + count * (owner + 1) // threads:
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
