"""Which back end works on which arrays. A back end is loaded by its name, when it is first used."""

import functools
import os
from typing import Any

import numpy as np

from sparsa.host import extras
from sparsa.host.loading import load

EMULATED = os.environ.get("SPARSA_EMULATE_CUDA") == "1"
"""For tests: PyTorch's CPU tensors count as being on a GPU, under Triton's interpreter."""

PLAIN: set[type] = {np.ndarray}
"""The types of array that a back end takes as they are."""

ON_DEVICE: set[type] = set()
"""Those of them that live on a GPU: none until one is used, so that a check for them is free."""

_cpu: Any = None


def backend(*arrays: Any) -> Any:
    """The module of kernels for these plain arrays: the GPU's if any of them is on one."""
    global _cpu
    if ON_DEVICE and not ON_DEVICE.isdisjoint(map(type, arrays)):
        return cuda("kernels")
    if _cpu is None:
        _cpu = load("sparsa.backends.cpu.kernels")
    return _cpu


@functools.cache
def cuda(module: str) -> Any:
    """That module of the CUDA back end."""
    with extras.needed("cuda", "the CUDA back end"):
        return load(f"sparsa.backends.cuda.{module}")
