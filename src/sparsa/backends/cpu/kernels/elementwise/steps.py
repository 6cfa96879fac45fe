"""Elementwise steps on blocks of memory, and the kernel that runs a list of them on all threads.

A ufunc's step is NumPy's own inner loop, so it gives NumPy's bits. Casts and choices, at which
NumPy is slow, are compiled here.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa.backends.cpu.kernels.copying import WORDS
from sparsa.backends.cpu.kernels.float_errors import FLAGS, clear_flags
from sparsa.backends.cpu.runtime import compiler
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.objects import ARRAY_DATA, TUPLE_ITEMS
from sparsa.backends.cpu.runtime.words import invoke, peek, poke, stack
from sparsa.backends.cpu.simd.access import load, store
from sparsa.backends.cpu.simd.casting import converted
from sparsa.backends.cpu.simd.comparing import choose
from sparsa.backends.cpu.simd.vectors import Shape, Vector, size, splat
from sparsa.dense.dtypes import SUPPORTED
from sparsa.host.memory import ALIGNMENT

# A step is listed as the three words of its `Loop`, its number of operands, and four words for
# each: the number of its array, and in bytes an offset, what a row adds, and what an element does.
HEAD, OPERAND = 4, 4
RESULT, SCRATCH, INPUTS = range(3)
LANES = 32

_CAPSULE = b"numpy_1.24_ufunc_call_info"  # NumPy changes this name whenever it changes the layout
_WORDS = {**WORDS, 16: np.dtype(complex)}


class Loop(NamedTuple):
    """The address of a function, and for one of NumPy's what it is given and what owns that."""

    function: int
    context: int = 0
    extra: int = 0
    owner: Any = None


class _CallInfo(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.c_ssize_t),
        ("context", ctypes.c_ssize_t),
        ("extra", ctypes.c_ssize_t),
        ("needs_python", ctypes.c_bool),
    )


@functools.cache
def ufunc_loop(ufunc: Any, dtypes: tuple[np.dtype, ...]) -> Loop:
    """The loop that takes and gives exactly these `dtypes`, as NumPy lends it to compilers."""
    found, capsule = ufunc._resolve_dtypes_and_context((*dtypes[:-1], None))
    ufunc._get_strided_loop(capsule)
    opening = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.py_object, ctypes.c_char_p)
    info = _CallInfo.from_address(
        opening(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _CAPSULE)
    )
    if found != dtypes or info.needs_python:
        raise TypeError(f"{ufunc.__name__} has no loop for {dtypes} that threads can run")
    return Loop(info.function, info.context, info.extra, capsule)


@functools.cache
def cast_loop(source: np.dtype, target: np.dtype) -> Loop:
    """`out = x`."""
    drops_imaginary = source.kind == "c" and target.kind not in "bc"
    may_wrap = source.kind not in "biu" and target == np.uint64
    if drops_imaginary or may_wrap or target not in SUPPORTED:
        raise TypeError(f"no step casts {source} to {target}")
    return _compiled(_cast, source, target)


@functools.cache
def choice_loop(itemsize: int) -> Loop:
    """`out = where(truth, x, y)`."""
    return _compiled(_choose, np.dtype(bool), *[_WORDS[itemsize]] * 3)


@functools.cache
def stretch_loop(itemsize: int) -> Loop:
    """`out[i, :] = x[i]`."""
    return _compiled(_stretch, *[_WORDS[itemsize]] * 2)


def _compiled(function: Callable[..., None], *dtypes: np.dtype) -> Loop:
    buffers = [Buffer(dtype) for dtype in dtypes]
    shapes = [Shape(Vector(buffer.element, LANES)) for buffer in (buffers[0], buffers[-1])]
    return Loop(compiler.address(function, [*buffers, *shapes]))


def _cast(count: int, width: int, _: int, x: Buffer, out: Buffer, shape: Shape, __: Shape) -> None:
    whole = count & -LANES
    for p in range(0, whole, LANES):
        store(out, p, LANES, converted(load(x, p, shape), out))
    for p in range(whole, count):
        store(out, p, 1, converted(splat(shape, x[p]), out))


def _choose(
    count: int,
    width: int,
    _: int,
    truth: Buffer,
    x: Buffer,
    y: Buffer,
    out: Buffer,
    flags: Shape,
    shape: Shape,
) -> None:
    whole = count & -LANES
    for p in range(0, whole, LANES):
        store(out, p, LANES, choose(load(truth, p, flags), load(x, p, shape), load(y, p, shape)))
    for p in range(whole, count):
        out[p] = x[p] if truth[p] else y[p]


def _stretch(
    count: int, width: int, _: int, x: Buffer, out: Buffer, shape: Shape, __: Shape
) -> None:
    for i in range(count // width):
        run = splat(shape, x[i])
        for k in range(0, width, size(shape)):
            store(out, i * width + k, width - k, run)


@kernel
def run(
    first: int,
    last: int,
    thread: int,
    steps: Buffer,
    arrays: int,
    apart: int,
    block: int,
    rows: int,
    width: int,
    flagged: Buffer,
) -> None:
    """All `steps` on each `block` of rows. `arrays` is the address of a tuple of them.

    Each thread's scratch space lies `apart` from the next. `flagged[f]` is left at the end of a
    block by which the floating-point flags `f` had been raised.
    """
    data, strides, words, length = stack(32), stack(32), stack(64), stack(8)
    clear_flags()
    seen = 0
    for i in range(first * block, last * block, block):
        count = width * (block if i + block < rows else rows - i)
        poke(length, count)
        s = 0
        while s < len(steps):
            for k in range(steps[s + 3]):
                q = s + HEAD + OPERAND * k
                address = peek(peek(arrays + TUPLE_ITEMS + 8 * steps[q]) + ARRAY_DATA)
                if steps[q] == SCRATCH:
                    address = (address + thread * apart + ALIGNMENT - 1) & -ALIGNMENT
                address += steps[q + 1] + i * steps[q + 2]
                poke(data + 8 * k, address)
                poke(strides + 8 * k, steps[q + 3])
                poke(words + 16 * k, address)
                poke(words + 16 * k + 8, count)
            if steps[s + 1]:
                invoke(steps[s], (steps[s + 1], data, length, strides, steps[s + 2]))
            else:
                invoke(steps[s], (count, width, 0, words))
            # After every step, because some loops clear the flags.
            raised = invoke("fetestexcept", (FLAGS,)) & FLAGS
            if raised & ~seen:
                seen |= raised
                flagged[seen] = i + block
            s += HEAD + OPERAND * steps[s + 3]
