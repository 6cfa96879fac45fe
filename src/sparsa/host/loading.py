"""Importing and compiling on first use, which nothing may cut short or copy half done."""

# The fork hooks of `concurrent.futures` and `logging` take locks that importing Numba needs.
# Registered first, they run after ours.
import builtins
import concurrent.futures.thread  # noqa: F401
import contextlib
import functools
import gc
import importlib
import logging  # noqa: F401
import os
import sys
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from sparsa.host import fenv, signals

loading = threading.RLock()
"""Held while code is imported or compiled, so that a fork never copies that half done."""

_held_over_fork = contextlib.ExitStack()


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Hold `loading`, and shield the block from the state of the program that calls it.

    Ctrl-C waits, because Numba cannot be imported again once its import has been interrupted.
    The floating-point mode is the default, because constants end up in the compile cache.
    The cycle collector is off, because Numba makes many objects that all stay.
    """
    with loading, signals.deferred(), fenv.default(), _numba_before_its_parts():
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()


@functools.cache
def load(module: str) -> ModuleType:
    """Import `module`, under `building` the first time."""
    with building():
        return importlib.import_module(module)


@contextlib.contextmanager
def _numba_before_its_parts() -> Iterator[None]:
    """Make every thread that imports a part of Numba first wait until `numba` itself is complete.

    Python does not wait for a package that another thread has begun. The parts of Numba import
    each other in circles, so both threads would fail, and could leave it broken for good.
    """
    plain = builtins.__import__
    if sys.modules.get("numba"):
        plain("numba")
        yield
        return

    waited: set[int] = set()

    def ordered(name: str, *arguments: Any, **options: Any) -> Any:
        if name.startswith("numba.") and (thread := threading.get_ident()) not in waited:
            waited.add(thread)
            plain("numba")
        return plain(name, *arguments, **options)

    builtins.__import__ = ordered
    try:
        yield
    finally:
        if builtins.__import__ is ordered:
            builtins.__import__ = plain


def _before_fork() -> None:
    """Wait for other threads to finish importing and compiling, for sparsa or for themselves.

    A lock that another thread holds at the fork stays locked in the child for ever.
    """
    with signals.deferred():  # Python forks even if Ctrl-C has ended the wait
        _held_over_fork.enter_context(loading)
        if sys.modules.get("numba"):
            numba = importlib.import_module("numba")
            _held_over_fork.enter_context(numba.core.compiler_lock.global_compiler_lock)
            _held_over_fork.enter_context(sys.modules["llvmlite.binding.ffi"].lib._lock)


def _after_fork() -> None:
    _held_over_fork.pop_all().close()  # emptied first, as another thread may be waiting to fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
