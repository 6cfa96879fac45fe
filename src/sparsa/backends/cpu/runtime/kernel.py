"""The `kernel` decorator: one serial function, compiled per dtype on demand, run on all cores."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import types

from sparsa.backends.cpu.runtime import compiler, launcher, team
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.threads import get_num_threads

# Work is counted in simple steps, such as one entry of a matrix-vector product: under 1 ns each.
THREAD_WORK = 6_000  # pays for handing work to one more thread
PIECE_WORK = 24_000  # pays for finding the ends of one more piece
LONGEST_PIECE = 4_000_000  # keeps Ctrl-C prompt
PIECES_PER_THREAD = 8  # evens out threads that start late or run slowly

inline = numba.njit(inline="always")
"""Marks a function that kernels call."""


class Kernel:
    """A function `f(first, last, thread, *arguments)` that does the items from `first` to `last`.

    An argument is a C-contiguous array (seen as a `Buffer`), a Python int, or a constant that the
    code is specialised on: None, a bool or a Numba type, such as a `Vector`. `thread` numbers the
    calling thread within this launch, for its share of any scratch space.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        assert function.__code__.co_argcount <= 3 + launcher.MAX_ARGUMENTS
        self._function = function
        self._entries: dict[bytes, int] = {}
        self._constants: list[Any] = []  # keys name these by address, so they must stay alive
        functools.update_wrapper(self, function)

    def __call__(
        self, items: int, weights: Any, work: int, *arguments: Any, threads: int | None = None
    ) -> None:
        """Do `items` items, which are `work` steps in all.

        `weights`, such as an `indptr`, is the running total of the items' costs, or None if they
        cost the same. `threads`, from `threads_for`, is for callers that size scratch space.
        """
        if work < 2 * THREAD_WORK:
            threads, pieces = 0, 1
        else:
            threads = team.ready(threads or threads_for(work))
            each = min(work // (threads * PIECE_WORK) + 1, PIECES_PER_THREAD) if threads > 1 else 1
            pieces = threads * max(each, work // (threads * LONGEST_PIECE))
        launch = team.launch_function()
        while outcome := launch(self._entries, items, weights, pieces, threads, *arguments):
            if outcome == -1:
                raise IndexError(f"kernel {self._function.__name__} went out of bounds")
            self._constants += [a for a in arguments if isinstance(a, types.Type)]
            self._entries[outcome] = compiler.address(self._function, [*map(_type_of, arguments)])


def kernel(function: Callable[..., None]) -> Kernel:
    """Make `function` a `Kernel`."""
    return Kernel(function)


def threads_for(work: int) -> int:
    """How many threads `work` steps are worth."""
    return max(1, min(get_num_threads(), work // THREAD_WORK))


def _type_of(argument: Any) -> types.Type:
    if type(argument) is np.ndarray and argument.flags.c_contiguous and argument.dtype.isnative:
        return Buffer(argument.dtype)
    if type(argument) is int:
        return types.int64
    if argument is None:
        return types.none
    if isinstance(argument, bool):
        return types.literal(argument)
    if isinstance(argument, types.Type):
        return argument
    raise TypeError(f"a kernel cannot take {argument!r}")
