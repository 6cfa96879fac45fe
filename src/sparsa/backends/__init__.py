"""Implementations of the primitives, one folder per device. They see arrays and layouts only."""

# Their own fork hooks take locks that importing Numba needs. Registered first, they run after ours.
import concurrent.futures.thread  # noqa: F401
import contextlib
import functools
import gc
import importlib
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsa import extras

loading = threading.RLock()
"""Held while code is imported or compiled, so that a fork never copies that half done."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release
    )

EMULATED = os.environ.get("SPARSA_EMULATE_CUDA") == "1"
"""For tests: PyTorch's CPU tensors count as being on a GPU, under Triton's interpreter."""

PLAIN: set[type] = {np.ndarray}
"""The types of array that a back end takes as they are."""

ON_DEVICE: set[type] = set()
"""Those of them that live on a GPU: none until one is used, so that a check for them is free."""

_cpu: Any = None


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Hold `loading`, with the cycle collector off: Numba makes many objects that all stay."""
    with loading:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()


def of(*arrays: Any) -> Any:
    """The module that implements the primitives for these plain arrays, loaded on first use."""
    global _cpu
    if ON_DEVICE and not ON_DEVICE.isdisjoint(map(type, arrays)):
        return of_cuda("kernels")
    if _cpu is None:
        with building():
            _cpu = importlib.import_module("sparsa.backends.cpu.kernels")
    return _cpu


@functools.cache
def of_cuda(module: str) -> Any:
    """That module of the CUDA back end."""
    with loading, extras.needed("cuda", "the CUDA back end"):
        return importlib.import_module(f"sparsa.backends.cuda.{module}")
