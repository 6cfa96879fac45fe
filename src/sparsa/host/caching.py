"""Remembering what follows from an object, or from a formula and some numbers, alone."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")

KEPT = 128
_OF_NUMPY, _OF_PYTHON = (np.generic, np.ndarray), (int, float, complex)


class cached_property(Generic[T]):
    """That of `functools`, without the lock that it has in Python 3.11.

    All instances share that lock, so a child that is forked while a thread holds it would hang.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self.compute.__name__, self.compute(instance))


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """`function(formula, *arguments)` with a cache that tells 1 from 1.0, and 0.0 from -0.0."""
    known: dict[Hashable, T] = {}

    @functools.wraps(function)
    def recall(formula: Any, *arguments: Any) -> T:
        key = [formula]
        for x in arguments:
            if isinstance(x, _OF_NUMPY):
                key += x.dtype, x.tobytes()
            else:
                key.append(repr(x) if isinstance(x, _OF_PYTHON) else x)
        try:
            return known[tuple(key)]
        except TypeError:  # an argument, such as a list, that cannot be a key
            return function(formula, *arguments)
        except KeyError:
            result = function(formula, *arguments)
        if getattr(formula, "__closure__", None) is None:  # which could keep an operand alive
            if len(known) >= KEPT:
                known.clear()
            known[tuple(key)] = result
        return result

    return recall
