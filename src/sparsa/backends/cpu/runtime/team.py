"""The worker threads of this process, and the built-in functions that launch work on them."""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from sparsa.backends.cpu.runtime import compiler, launcher, objects, scheduling
from sparsa.host import threads
from sparsa.host.limits import unpinned
from sparsa.host.loading import building

SYMBOL = "sparsa_team"  # by which kernels find the team
_METH_FASTCALL_WITH_KEYWORDS = 0x82


def _c(name: str, *args: int, result: Any = ctypes.c_ssize_t) -> Any:
    prototype = ctypes.PYFUNCTYPE(result, *[ctypes.c_ssize_t] * len(args))
    return prototype((name, ctypes.pythonapi))(*args)


def _poke(address: int, value: int) -> None:
    ctypes.c_int64.from_address(address).value = value


objects.check()
# Never freed, because workers may be looking at it while the interpreter shuts down.
_block = _c("PyMem_RawCalloc", threads.MAX_THREADS + 2, launcher.LINE)
_team = (_block // launcher.LINE + 2) * launcher.LINE
_poke(_team + launcher.ARRAY_TYPE, id(np.ndarray))
_poke(_team + launcher.INT_TYPE, id(int))
_poke(_team + launcher.NONE, id(None))
_poke(_team + launcher.LIMIT, ctypes.addressof(threads.in_force))
_poke(_team + launcher.LENDER, ctypes.addressof(threads.lender))
_poke(_team + launcher.MAIN, threading.main_thread().ident or 0)
llvm.add_symbol(SYMBOL, _team)
_ready = ctypes.c_int64.from_address(_team + launcher.READY)  # threads, the caller included
# A PyMethodDef, likewise never freed: name, function, flags, docstring, and then the name's text.
_method = _c("PyMem_RawCalloc", 5, 8)
ctypes.memmove(_method + 32, b"kernel", 6)
_poke(_method, _method + 32)
_poke(_method + 8, compiler.address(launcher.launch, [compiler.RAW]))
_poke(_method + 16, _METH_FASTCALL_WITH_KEYWORDS)


def builtin(
    entries: dict[bytes, int], specialise: Callable[..., int], fail: Callable[[], None]
) -> Callable[..., None]:
    """`launcher.launch` for one kernel. A Python wrapper would cost more than a small product."""
    state = (_team, entries, specialise, _start, fail)
    return _c("PyCFunction_NewEx", _method, id(state), 0, result=ctypes.py_object)


def _start(wanted: int) -> int:
    """Start workers until there are `wanted` threads; returns how many of these there can be."""
    wanted = min(wanted, threads.get_num_threads())
    if wanted <= _ready.value:  # every launch comes here if the count depends on the caller
        return wanted
    # Ctrl-C between starting a worker and counting it would put two workers on one line.
    with building(), unpinned():
        _poke(_team + launcher.JOIN, compiler.address(launcher.join))
        _poke(_team + launcher.ATTEND, compiler.address(launcher.attend))
        while (thread := _ready.value) < wanted:
            line = _team + launcher.LINE * thread
            _poke(line + launcher.SHARE, compiler.address(launcher.share))
            if thread and not _start_worker(line, thread):
                break
            _ready.value += 1
    return min(wanted, _ready.value)


def _start_worker(line: int, thread: int) -> bool:
    bell = _c("PyThread_allocate_lock")
    _c("PyThread_acquire_lock", bell, 1)
    _poke(line + launcher.BELL, bell)
    _poke(line + launcher.THREAD, thread)
    _poke(line + launcher.MAILBOX, launcher.IDLE)
    _poke(line + launcher.NAPS, 0)
    if scheduling.POSSIBLE:
        _poke(line + launcher.MAKE_WAY, compiler.address(scheduling.make_way))
    serve = compiler.address(launcher.serve)
    return bool(_c("PyThread_start_new_thread", serve, line, result=ctypes.c_long) != -1)


def _forget_workers() -> None:
    _ready.value = 0
    _poke(_team + launcher.TAKEN, 0)
    _poke(_team + launcher.MAIN, threading.get_ident())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
