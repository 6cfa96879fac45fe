"""Remembering what follows from a formula and some numbers alone."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

KEPT = 128
_OF_NUMPY, _OF_PYTHON = (np.generic, np.ndarray), (int, float, complex)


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
