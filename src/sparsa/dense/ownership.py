"""Telling whether anything else can see an array's memory, so that a write may happen in place."""

from sys import getrefcount
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsa.host.memory import owns_memory


def is_sole_owner(holder: Any) -> bool:
    """Whether `holder.values` is a writable row-major array that only `holder` can reach.

    Whatever else shares the memory holds a reference to the array or to its base, so this counts
    references. That is why it takes the holder: the caller must have no reference of its own.
    """
    if type(holder.values) is not np.ndarray or not holder.values.flags.carray:
        return False
    if type(holder.values.base) is np.ndarray:
        return _references(holder) == _UNSHARED and owns_memory(holder.values.base)
    return _references(holder)[0] == _UNSHARED[0] and owns_memory(holder.values)


def _references(holder: Any) -> tuple[int, int]:
    return getrefcount(holder.values), getrefcount(holder.values.base)


# How many references the counting itself adds depends on the version of Python.
_UNSHARED = _references(SimpleNamespace(values=np.zeros(1)[:]))
