"""What a worker asks of Linux when other threads crowd the cores."""

import platform
import sys

from sparsa.backends.cpu.runtime.words import invoke, peek, poke, stack

SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}.get(platform.machine())  # libc may not wrap it
POSSIBLE = sys.platform == "linux" and SCHED_SETATTR is not None
SHORTEST_SLICE = 100_000  # nanoseconds
REQUEST_BYTES, SET_BYTES = 48, 128  # of a `struct sched_attr` and a `cpu_set_t`
CPU_MASK = 8 * SET_BYTES - 1


def make_way(waker: int, _b: int, _c: int) -> None:
    """Arrange to run as soon as this thread is woken, and not on the CPU of its `waker`.

    A woken thread displaces a running one only if it has asked for shorter time slices. With no
    core idle, it is often put beside the thread that woke it, and then tends to stay there.
    """
    request, allowed = stack(REQUEST_BYTES), stack(SET_BYTES)
    for field in range(0, REQUEST_BYTES, 8):
        poke(request + field, 0)
    poke(request, REQUEST_BYTES + (invoke("sched_getscheduler", (0,)) << 32))
    poke(request + 16, invoke("getpriority", (0, 0)) & 0xFFFFFFFF)
    poke(request + 24, SHORTEST_SLICE)
    invoke("syscall", (SCHED_SETATTR, 0, request, 0))

    cpu = invoke("sched_getcpu", ()) & CPU_MASK
    if cpu == waker and not invoke("sched_getaffinity", (0, SET_BYTES, allowed)) & 1:
        word = allowed + 8 * (cpu >> 6)
        for _ in range(2):  # leave this CPU, then allow it again
            poke(word, peek(word) ^ (1 << (cpu & 63)))
            invoke("sched_setaffinity", (0, SET_BYTES, allowed))
