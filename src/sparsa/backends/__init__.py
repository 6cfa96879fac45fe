"""Implementations of the primitives, one folder per device. They see arrays and layouts only."""

import functools
import os
from typing import Any

import numpy as np

from sparsa import extras
from sparsa.host.loading import load

EMULATED = os.environ.get("SPARSA_EMULATE_CUDA") == "1"
"""For tests: PyTorch's CPU tensors count as being on a GPU, under Triton's interpreter."""

PLAIN: set[type] = {np.ndarray}
"""The types of array that a back end takes as they are."""

ON_DEVICE: set[type] = set()
"""Those of them that live on a GPU: none until one is used, so that a check for them is free."""

_cpu: Any = None


def of(*arrays: Any) -> Any:
    """The module that implements the primitives for these plain arrays, loaded on first use."""
    global _cpu
    if ON_DEVICE and not ON_DEVICE.isdisjoint(map(type, arrays)):
        return of_cuda("kernels")
    if _cpu is None:
        _cpu = load("sparsa.backends.cpu.kernels")
    return _cpu


@functools.cache
def of_cuda(module: str) -> Any:
    """That module of the CUDA back end."""
    with extras.needed("cuda", "the CUDA back end"):
        return load(f"sparsa.backends.cuda.{module}")
