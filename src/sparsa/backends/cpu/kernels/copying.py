"""Moving values without arithmetic. The kernels see them as integers, so few are compiled."""

import itertools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa import tuning
from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.backends.cpu.simd.access import load, move, store
from sparsa.backends.cpu.simd.tiles import transpose_tile
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size
from sparsa.host.memory import ALIGNMENT, empty
from sparsa.primitives.layouts import Layout

WORDS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def gather(values: np.ndarray, positions: np.ndarray, fill: Any = None) -> np.ndarray:
    if len(positions) * values.size < tuning.GATHERED_ELEMENTS * len(values):
        # NumPy's `take` would first make all of `values` contiguous.
        whole = values.flags.c_contiguous
        out = values.take(positions, 0) if whole else np.ascontiguousarray(values[positions])
        if fill is not None:
            out[positions < 0] = fill
        return out
    out = empty((len(positions), *values.shape[1:]), values.dtype)
    if fill is not None and not len(values):
        out[...] = fill
    elif out.size:
        (source, width), (target, _) = as_words(contiguous(values)), as_words(out)
        absent = None if fill is None else as_words(np.full_like(out[:1], fill))[0]
        shape = _shape_of_row(source.dtype, width)
        positions = np.ascontiguousarray(positions)
        work = len(out) * (1 + width // 8)
        _take(len(out), None, work, source, positions, absent, target, width, shape)
    return out


def scatter(values: np.ndarray, positions: np.ndarray, length: int, fill: Any = None) -> np.ndarray:
    shape, dtype = (length, *values.shape[1:]), values.dtype
    return put(values, positions, empty(shape, dtype) if fill is None else full(shape, fill, dtype))


def full(shape: tuple[int, ...], fill: Any, dtype: np.dtype) -> np.ndarray:
    """`np.full`, on all threads."""
    out = empty(shape, dtype)
    if out.nbytes <= tuning.THREADED_COPY_BYTES:
        out[...] = fill
        return out
    line = np.full(ALIGNMENT // dtype.itemsize, fill, dtype).view(WORDS[8])
    flat, lines = out.reshape(-1), out.nbytes // ALIGNMENT
    whole = lines * ALIGNMENT // dtype.itemsize
    _fill(lines, None, 2 * lines, line, flat[:whole].view(line.dtype), shape_for(line.dtype))
    flat[whole:] = fill
    return out


def copy(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """A row-major copy of `x`. If there is an `out`, it has that layout, shape and dtype."""
    if out is None and not x.flags.c_contiguous:
        return contiguous(x)
    out = empty(x.shape, x.dtype) if out is None else out
    if out.nbytes > tuning.THREADED_COPY_BYTES and x.flags.c_contiguous:
        lines = -(-out.nbytes // ALIGNMENT)
        _copy(lines, None, 3 * lines, x.reshape(-1).view(np.int8), out.reshape(-1).view(np.int8))
    else:
        out[...] = x
    return out


def put(values: np.ndarray, positions: np.ndarray, into: np.ndarray) -> np.ndarray:
    into = contiguous(into)
    if values.size < tuning.GATHERED_ELEMENTS:
        into[positions] = values
    else:
        (source, width), (target, _) = as_words(contiguous(values)), as_words(into)
        shape = _shape_of_row(source.dtype, width)
        positions = np.ascontiguousarray(positions)
        work = len(values) * (2 + width // 8)
        _put(len(values), None, work, source, positions, target, width, shape)
    return into


def contiguous(x: np.ndarray) -> np.ndarray:
    if x.flags.c_contiguous:
        return x
    if x.nbytes < tuning.TILED_COPY_BYTES:
        return x.copy()
    out = empty(x.shape, x.dtype)
    if x.itemsize in WORDS:
        # NumPy is slow at the commonest case: a stack of matrices, each of them transposed.
        axes = list(range(x.ndim))
        for i, j in itertools.combinations(axes, 2):
            source = x.transpose(axes[:i] + axes[j:] + axes[i:j])
            if source.flags.c_contiguous:
                word = WORDS[x.itemsize]
                rows, columns = math.prod(x.shape[j:]), math.prod(x.shape[i:j])
                shape = shape_for(word, 8 if x.itemsize < 4 else None)
                tiles = math.prod(x.shape[:i]) * math.prod(
                    -(-n // shape.vector.size) for n in (rows, columns)
                )
                arguments = source.view(word), out.view(word), rows, columns, shape
                _transpose(tiles, None, x.size // 2, *arguments)
                return out
    out[...] = x
    return out


def row_by_row(layout: Layout, values: Any) -> Any:
    """`values` in the order of `layout`, for kernels that read each of them many times."""
    if values is None:
        return None
    return contiguous(values) if layout.order is None else gather(values, layout.order)


def _shape_of_row(word: np.dtype, width: int) -> Shape | None:
    """Masked lanes cost as much as others, so two words, such as a complex number, get two."""
    return None if width == 1 else shape_for(word, 2 if width == 2 else None)


def as_words(x: np.ndarray) -> tuple[np.ndarray, int]:
    """A contiguous `x` as integers, and how many of them make one of its rows."""
    row = x.nbytes // len(x)
    size = min(row & -row, 8)
    return x.reshape(-1).view(WORDS[size]), row // size


@intrinsic
def _copy_bytes(_: Any, source: Buffer, out: Buffer, start: Any, stop: Any) -> Emitted:
    """`out[start:stop] = source[start:stop]` by the C library, which knows the CPU's best way."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        count = builder.sub(args[3], args[2])
        origin, target = (out.address(context, builder, x, args[2], count) for x in args[:2])
        cgutils.raw_memcpy(builder, target, origin, count, I64(1))

    return types.none(source, out, types.int64, types.int64), emit


@kernel
def _copy(first: int, last: int, thread: int, source: Buffer, out: Buffer) -> None:
    stop = last * ALIGNMENT
    _copy_bytes(source, out, first * ALIGNMENT, stop if stop < len(out) else len(out))


@kernel
def _fill(first: int, last: int, thread: int, line: Buffer, out: Buffer, shape: Shape) -> None:
    run = load(line, 0, shape)
    for i in range(first, last):
        store(out, i * size(shape), size(shape), run)


@kernel
def _take(
    first: int,
    last: int,
    thread: int,
    source: Buffer,
    positions: Buffer,
    absent: Buffer | None,
    out: Buffer,
    width: int,
    shape: Shape | None,
) -> None:
    """out[p] = source[positions[p]], or the row `absent` where that position is negative."""
    for p in range(first, last):
        origin, offset = source, positions[p]
        if absent is not None:
            origin = absent if offset < 0 else source
            offset &= ~(offset >> 63)
        if shape is None:
            out[p] = origin[offset]
        else:
            move(origin, offset * width, out, p * width, width, shape)


@inline
def put_word(p: int, q: int, source: Buffer, out: Buffer) -> None:
    """The body of a `for_each` that scatters."""
    out[q] = source[p]


@kernel
def _put(
    first: int,
    last: int,
    thread: int,
    source: Buffer,
    positions: Buffer,
    out: Buffer,
    width: int,
    shape: Shape | None,
) -> None:
    """out[positions[p]] = source[p]. Without a `shape`, a row is a single word."""
    if shape is None:
        for_each(put_word, positions, first, last, (source, out))
    else:
        for p in range(first, last):
            move(source, p * width, out, positions[p] * width, width, shape)


@kernel
def _transpose(
    first: int,
    last: int,
    thread: int,
    x: Buffer,
    out: Buffer,
    rows: int,
    columns: int,
    shape: Shape,
) -> None:
    """out[b] = x[b].T by square tiles, crossing the shorter side first."""
    side = size(shape)
    down, across = (rows + side - 1) // side, (columns + side - 1) // side
    for tile in range(first, last):
        base, within = tile // (down * across) * rows * columns, tile % (down * across)
        i = (within % down if down < across else within // across) * side
        j = (within // down if down < across else within % across) * side
        origin, target = base + i * columns + j, base + j * rows + i
        transpose_tile(x, origin, columns, out, target, rows, rows - i, columns - j, shape)
