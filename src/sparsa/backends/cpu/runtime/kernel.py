"""The `kernel` decorator: one serial function, compiled per dtype on demand, run on all cores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import models, register_model

from sparsa.backends.cpu.runtime import compiler, team
from sparsa.backends.cpu.runtime.arguments import MAX_ARGUMENTS
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.private import inline
from sparsa.host.threads import get_num_threads
from sparsa.tuning import THREAD_WORK

__all__ = ["Constant", "inline", "kernel", "threads_for"]


class Constant(types.Dummy):
    """An argument that a kernel is specialised on. Instances with equal `key`s are one object."""

    def __init_subclass__(cls) -> None:
        register_model(cls)(models.OpaqueModel)

    def __init__(self, *key: Any) -> None:
        super().__init__(f"{type(self).__name__}{key}")


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Make a kernel of `function(first, last, thread, *arguments)`, which does a range of items.

    An argument is a C-contiguous array (seen as a `Buffer`), a Python int, or a constant that the
    code is specialised on: None, a bool or a `Constant`, such as a `Shape`. It can also be a
    record, which is a `NamedTuple` of such arguments. Reading its fields costs nothing at run time.
    `thread` numbers the calling thread within one launch, for its part of any scratch space.

    The kernel is called as `kernel(items, weights, work, *arguments, threads=None)`. `work` is
    the steps that all `items` take, each about as long as one entry of a matrix-vector product.
    `weights`, such as an `indptr`, is the running total of the items' costs, or None if they cost
    the same. `threads`, from `threads_for`, is for callers that size scratch space.

    Ctrl-C is answered between items. If one item can take long, call `allow_interrupt` in it.
    """
    entries: dict[bytes, int] = {}
    signatures = []  # keys name constants and records by address, so their types must stay alive

    def specialise(key: bytes, *arguments: Any) -> int:
        if len(key) >= 8 * MAX_ARGUMENTS:
            raise TypeError(f"kernel {function.__name__} has too many arguments and fields")
        signature = [_type_of(argument) for argument in arguments]
        signatures.append(signature)
        return entries.setdefault(key, compiler.address(function, signature))

    def fail() -> None:
        raise IndexError(f"kernel {function.__name__} went out of bounds")

    return team.builtin(entries, specialise, fail)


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
    if isinstance(argument, Constant):
        return argument
    if isinstance(argument, tuple) and hasattr(argument, "_fields"):
        return types.NamedTuple([_type_of(field) for field in argument], type(argument))
    raise TypeError(f"a kernel cannot take {argument!r}")
