"""Implementations of the primitives, one folder per device. They see arrays and layouts only."""

import importlib
from typing import Any

_cpu: Any = None


def of(array: Any) -> Any:
    """The module that implements the primitives where `array` lives. It is loaded on first use."""
    global _cpu
    if _cpu is None:
        _cpu = importlib.import_module("sparsa.backends.cpu.kernels")
    return _cpu
