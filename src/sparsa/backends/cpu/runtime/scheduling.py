"""What a worker asks of Linux when other threads crowd the cores."""

import platform
import sys

from sparsa.backends.cpu.runtime.fields import viewer
from sparsa.backends.cpu.runtime.words import invoke, read_word, stack, write_word

SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}.get(platform.machine())  # libc may not wrap it
CAN_MAKE_WAY = sys.platform == "linux" and SCHED_SETATTR is not None
SHORTEST_SLICE = 100_000  # nanoseconds
REQUEST_BYTES, SET_BYTES = 48, 128  # of a `struct sched_attr` and a `cpu_set_t`
CPU_MASK = 8 * SET_BYTES - 1

# A `struct sched_attr`, in which each pair of 32-bit fields is one word.
_request_at = viewer("sched_attr", size_and_policy=0, nice_and_priority=16, runtime=24)


def make_way(waker: int, _b: int, _c: int) -> None:
    """Arrange for this thread to run as soon as it is woken, and not on the CPU of its `waker`.

    A woken thread displaces a running one only if it has asked for shorter time slices. When no
    core is idle, Linux often puts it beside the thread that woke it, and then tends to leave it.
    """
    request, allowed = _request_at(stack(REQUEST_BYTES)), stack(SET_BYTES)
    for k in range(REQUEST_BYTES // 8):
        write_word(request.address, k, 0)
    request.size_and_policy = REQUEST_BYTES + (invoke("sched_getscheduler", (0,)) << 32)
    request.nice_and_priority = invoke("getpriority", (0, 0)) & 0xFFFFFFFF
    request.runtime = SHORTEST_SLICE
    invoke("syscall", (SCHED_SETATTR, 0, request.address, 0))

    cpu = invoke("sched_getcpu", ()) & CPU_MASK
    if cpu == waker and not invoke("sched_getaffinity", (0, SET_BYTES, allowed)) & 1:
        for _ in range(2):  # leave this CPU, and then allow it again
            write_word(allowed, cpu >> 6, read_word(allowed, cpu >> 6) ^ (1 << (cpu & 63)))
            invoke("sched_setaffinity", (0, SET_BYTES, allowed))
