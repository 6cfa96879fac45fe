"""The `kernel` decorator: one serial function, compiled per dtype on demand, run on all cores."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.extending import intrinsic, models, register_model

from sparsa.backends.cpu.runtime import compiler, dialect, launcher, team
from sparsa.backends.cpu.runtime.buffers import Buffer, Emitted
from sparsa.host.threads import get_num_threads
from sparsa.tuning import THREAD_WORK


class Constant(types.Dummy):
    """A kind of argument that a kernel is specialised on. Instances with one `key` are the same."""

    def __init_subclass__(cls) -> None:
        register_model(cls)(models.OpaqueModel)

    def __init__(self, *key: Any) -> None:
        super().__init__(f"{type(self).__name__}{key}")


def inline(function: Callable[..., Any]) -> Any:
    """Make `function` one that kernels can call. It is compiled into each of them."""
    lowered = functools.cache(lambda kinds: dialect.lower(function, kinds))

    @intrinsic
    def call(_: Any, *given: Any) -> Emitted:
        # Numba passes the arguments one by one at first, and later as the tuple named here.
        packed = len(given) == 1 and isinstance(
            given[0], types.StarArgTuple | types.StarArgUniTuple
        )
        kinds = tuple(types.unliteral(kind) for kind in (given[0] if packed else given))
        result = lowered(kinds)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            context.add_linking_libs([result.library])
            values = cgutils.unpack_tuple(builder, args[0])
            return context.call_internal(builder, result.fndesc, result.signature, values)

        return result.signature.return_type(types.StarArgTuple.from_types(kinds)), emit

    return call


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

    Ctrl-C is answered between items. Where one item can take long, call `allow_interrupt` in it.
    """
    entries: dict[bytes, int] = {}
    signatures = []  # keys name constants and records by address, so their types must stay alive

    def specialise(key: bytes, *arguments: Any) -> int:
        if len(key) >= 8 * launcher.MAX_ARGUMENTS:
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
