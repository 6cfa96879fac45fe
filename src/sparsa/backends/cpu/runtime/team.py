"""The worker threads of this process, and the Python function that launches work on them."""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from sparsa.backends.cpu.runtime import compiler, launcher
from sparsa.backends.cpu.threads import MAX_THREADS

_METH_FASTCALL = 0x80


def _c(name: str, *args: int, result: Any = ctypes.c_ssize_t) -> Any:
    prototype = ctypes.PYFUNCTYPE(result, *[ctypes.c_ssize_t] * len(args))
    return prototype((name, ctypes.pythonapi))(*args)


def _poke(address: int, value: int) -> None:
    ctypes.c_int64.from_address(address).value = value


# Never freed, because workers may be looking at it while the interpreter shuts down.
_block = _c("PyMem_RawCalloc", MAX_THREADS + 2, launcher.LINE)
_team = (_block // launcher.LINE + 2) * launcher.LINE
_poke(_team + launcher.ARRAY_TYPE, id(np.ndarray))
_poke(_team + launcher.INT_TYPE, id(int))
_method = (ctypes.c_ssize_t * 4)()  # a PyMethodDef: name, function, flags, docstring
_name = ctypes.create_string_buffer(b"launch")
_size = 0  # threads that are ready, the caller included


@functools.cache
def launch_function() -> Callable[..., Any]:
    """`launcher.launch`, as a built-in function: a ctypes call would cost ten times as much."""
    _method[:3] = ctypes.addressof(_name), compiler.address(launcher.launch), _METH_FASTCALL
    method = ctypes.addressof(_method)
    return _c("PyCFunction_NewEx", method, id(_team), 0, result=ctypes.py_object)


def ready(threads: int) -> int:
    """Start workers until there are `threads` threads; returns how many of these there can be."""
    global _size
    if threads <= _size:
        return threads
    with global_compiler_lock:
        while _size < threads:
            line = _team + launcher.LINE * _size
            _poke(line + launcher.SHARE, compiler.address(launcher.share))
            if _size and not _start_worker(line, _size):
                break
            _size += 1
    return min(threads, _size)


def _start_worker(line: int, thread: int) -> bool:
    bell = _c("PyThread_allocate_lock")
    _c("PyThread_acquire_lock", bell, 1)
    _poke(line + launcher.BELL, bell)
    _poke(line + launcher.THREAD, thread)
    _poke(line + launcher.MAILBOX, launcher.IDLE)
    serve = compiler.address(launcher.serve)
    return bool(_c("PyThread_start_new_thread", serve, line, result=ctypes.c_long) != -1)


def _forget_workers() -> None:
    global _size
    _size = 0
    _poke(_team + launcher.TAKEN, 0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
