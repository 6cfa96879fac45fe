"""The worker threads of this process, and the built-in functions that launch work on them."""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from sparsa.backends.cpu.runtime import compiler, launcher, objects, scheduling
from sparsa.backends.cpu.runtime.mailboxes import IDLE, LINE_BYTES, Line, Team
from sparsa.host import threads
from sparsa.host.limits import unpinned
from sparsa.host.loading import building

SYMBOL = "sparsa_team"  # by which kernels find the team
_METH_FASTCALL_WITH_KEYWORDS = 0x82


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("docstring", ctypes.c_void_p),
    )


def _python_api(name: str, *args: int, result: Any = ctypes.c_ssize_t) -> Any:
    prototype = ctypes.PYFUNCTYPE(result, *[ctypes.c_ssize_t] * len(args))
    return prototype((name, ctypes.pythonapi))(*args)


def _allocate(size: int) -> int:
    """Aligned zeros. They are never freed, because workers outlive the interpreter."""
    return int(_python_api("PyMem_RawCalloc", 1, size + LINE_BYTES) + LINE_BYTES - 1) & -LINE_BYTES


def _line_of(thread: int) -> Line:
    return Line.from_address(_address + LINE_BYTES * (thread + 1))


objects.check()
_address = _allocate(LINE_BYTES * (threads.MAX_THREADS + 1))
_team = Team.from_address(_address)
_team.array_type, _team.int_type, _team.none = id(np.ndarray), id(int), id(None)
_team.limit, _team.lender = ctypes.addressof(threads.in_force), ctypes.addressof(threads.lender)
_team.main_thread = threading.main_thread().ident or 0
llvm.add_symbol(SYMBOL, _address)

_method = _MethodDef.from_address(_allocate(ctypes.sizeof(_MethodDef)))
_method.name = ctypes.memmove(_allocate(len("kernel") + 1), b"kernel", len("kernel"))
_method.function = compiler.address(launcher.launch, [compiler.RAW])
_method.flags = _METH_FASTCALL_WITH_KEYWORDS


def builtin(
    entries: dict[bytes, int], specialise: Callable[..., int], fail: Callable[[], None]
) -> Callable[..., None]:
    """`launcher.launch` for one kernel. A Python wrapper would cost more than a small product."""
    state = launcher.Kernel(_address, entries, specialise, _start, fail)
    method = ctypes.addressof(_method)
    return _python_api("PyCFunction_NewEx", method, id(state), 0, result=ctypes.py_object)


def _start(wanted: int) -> int:
    """Start workers until there are `wanted` threads, and return how many of those there are."""
    wanted = min(wanted, threads.get_num_threads())
    if wanted <= _team.ready:  # every launch comes here if the count depends on the caller
        return wanted
    # Ctrl-C between starting a worker and counting it would put two workers on one line.
    with building(), unpinned():
        _team.run_pieces = compiler.address(launcher.run_pieces)
        _team.join = compiler.address(launcher.join)
        _team.attend = compiler.address(launcher.attend)
        while _team.ready < wanted and (_team.ready == 0 or _start_worker(_team.ready)):
            _team.ready += 1
    return min(wanted, _team.ready)


def _start_worker(thread: int) -> bool:
    line = _line_of(thread)
    line.team, line.thread, line.mailbox, line.naps = _address, thread, IDLE, 0
    line.bell = _python_api("PyThread_allocate_lock")
    _python_api("PyThread_acquire_lock", line.bell, 1)
    if scheduling.CAN_MAKE_WAY:
        _team.make_way = compiler.address(scheduling.make_way)
    serve, address = compiler.address(launcher.serve), ctypes.addressof(line)
    return bool(
        _python_api("PyThread_start_new_thread", serve, address, result=ctypes.c_long) != -1
    )


def _forget_workers() -> None:
    _team.ready, _team.main_thread = 0, threading.get_ident()
    _line_of(0).mailbox = IDLE


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
