"""Implementations of the primitives, one folder per device. They see arrays and layouts only."""

# Their own fork hooks take locks that importing Numba needs. Registered first, they run after ours.
import concurrent.futures.thread  # noqa: F401
import importlib
import logging  # noqa: F401
import os
import threading
from typing import Any

loading = threading.RLock()
"""Held while code is imported or compiled, so that a fork never copies that half done."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release
    )

_cpu: Any = None


def of(array: Any) -> Any:
    """The module that implements the primitives where `array` lives. It is loaded on first use."""
    global _cpu
    if _cpu is None:
        with loading:
            _cpu = importlib.import_module("sparsa.backends.cpu.kernels")
    return _cpu
