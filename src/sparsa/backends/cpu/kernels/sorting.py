"""Sorting entries by their coordinates.

The coordinates of an entry become the bit fields of one key. A first pass deals the keys into
buckets by their top bits, and each bucket, which fits in cache, is then sorted from its lowest
digit up. Once dealt, a key has shed its top bits and carries its position in the low ones.
"""

from collections.abc import Sequence

import numpy as np

from sparsa.backends.cpu.memory import empty, scratch
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.dtypes import INT64, index_dtype

FEW = 1 << 14  # entries that NumPy sorts about as fast, with nothing to compile
BUCKET_BITS = 11  # a bucket of this many bits' worth of keys, and its copy, stay in the first cache
TOP_BITS = 11  # dealing to more buckets than this writes to more lines than the second cache holds
DIGIT_BITS = 10
ROOM = 4  # mean buckets in each thread's scratch space; a longer bucket uses memory of its own

Sorted = tuple[list[np.ndarray], np.ndarray | None, np.ndarray | None]


def sort(coords: Sequence[np.ndarray], lengths: Sequence[int]) -> Sorted:
    nnz = len(coords[0])
    if nnz < 2:
        return list(coords), None, None
    widths = [(length - 1).bit_length() for length in lengths]
    bits, spare = sum(widths), (nnz - 1).bit_length()
    top = 0 if nnz < FEW else min(spare - BUCKET_BITS, TOP_BITS, bits)
    if bits > 63 or bits - top + spare > 63:
        return _sort_wide(coords)
    keys = _keys(coords, widths)
    if _ascending(keys[:32]) and _ascending(keys):
        return _without_repeats(coords, None, keys[1:] != keys[:-1])
    if nnz >= FEW:
        keys, order, indptr = _radix_sort(keys, top, bits - top, spare)
        return _fields(keys, widths), order, indptr
    # With its position in the low bits a key sorts stably, and NumPy's sort is vectorised.
    words = keys << spare
    words |= np.arange(nnz)
    words = words.astype(np.int32) if bits + spare < 32 else words
    words.sort()
    order, keys = (words & ((1 << spare) - 1)).astype(np.int32, copy=False), words >> spare
    (keys,), _, indptr = _without_repeats([keys], order, keys[1:] != keys[:-1])
    return _fields(keys, widths), order, indptr


def group(
    coords: Sequence[np.ndarray], lengths: Sequence[int]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    return sort(coords, lengths)[1:]


def _ascending(keys: np.ndarray) -> bool:
    return not np.count_nonzero(keys[1:] < keys[:-1])


def _keys(coords: Sequence[np.ndarray], widths: Sequence[int]) -> np.ndarray:
    nnz = len(coords[0])
    if nnz < FEW:
        keys = coords[0].astype(INT64)
        for column, width in zip(coords[1:], widths[1:], strict=True):
            keys <<= width
            keys |= column
        return keys
    keys = empty((nnz,), INT64)
    for axis, (column, width) in enumerate(zip(coords, widths, strict=True)):
        _pack(nnz, None, nnz // 2, np.ascontiguousarray(column), width, -(axis > 0), keys)
    return keys


def _fields(keys: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    columns: list[np.ndarray] = []
    shift, nnz = sum(widths), len(keys)
    for width in widths:
        shift, mask = shift - width, (1 << width) - 1
        if nnz < FEW:
            field = (keys >> shift if shift else keys).astype(index_dtype(mask), copy=False)
            columns.append(field & mask if columns else field)
        else:
            columns.append(empty((nnz,), index_dtype(mask)))
            _unpack(nnz, None, nnz // 2, keys, shift, mask, columns[-1])
    return columns


def _without_repeats(
    columns: Sequence[np.ndarray], order: np.ndarray | None, differs: np.ndarray
) -> Sorted:
    """The result for sorted `columns`, given which entries differ from the next."""
    if np.count_nonzero(differs) == len(differs):
        return list(columns), order, None
    (indptr,) = np.concatenate(([True], differs, [True])).nonzero()
    distinct = [column.take(indptr[:-1]) for column in columns]
    return distinct, order, indptr.astype(index_dtype(len(differs) + 1))


def _sort_wide(coords: Sequence[np.ndarray]) -> Sorted:
    """For coordinates that no single key holds."""
    ordered = coords[-1][1:] >= coords[-1][:-1]
    for column in reversed(coords[:-1]):
        ordered = (column[1:] > column[:-1]) | ((column[1:] == column[:-1]) & ordered)
    order = None
    if not ordered.all():
        order = _lexsort(coords).astype(index_dtype(len(coords[0])))
        coords = [column.take(order) for column in coords]
    return _without_repeats(coords, order, np.logical_or.reduce([x[1:] != x[:-1] for x in coords]))


def _lexsort(coords: Sequence[np.ndarray]) -> np.ndarray:
    """A stable sort by as many bits at a time as fit beside a position, from the lowest up."""
    nnz = len(coords[0])
    if nnz < FEW:
        return np.lexsort(coords[::-1])
    order, step = np.arange(nnz), 63 - nnz.bit_length()
    for column in reversed(coords):
        bits = int(column.max()).bit_length()
        for shift in range(0, bits, step):
            digits = column.take(order).astype(INT64) >> shift & ((1 << step) - 1)
            moves = sort([digits], [1 << min(step, bits - shift)])[1]
            order = order if moves is None else order.take(moves)
    return order


def _radix_sort(
    keys: np.ndarray, top: int, low: int, spare: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The distinct `keys` in order, which overwrite them, with the `order` and `indptr` of runs."""
    nnz, buckets, threads = len(keys), 1 << top, threads_for(4 * len(keys))
    words, order = empty((nnz,), INT64), empty((nnz,), index_dtype(nnz))
    bounds = np.arange(threads + 1) * nnz // threads
    counts = scratch(threads, buckets, order.dtype, zeroed=True)
    dealing = bounds, keys, low, buckets - 1, spare, counts, order, words
    _deal(threads, None, 2 * nnz, *dealing, 0)
    tallies = counts[:, :buckets].T
    ends = tallies.cumsum().reshape(buckets, threads)
    tallies[...] = ends - tallies
    _deal(threads, None, 3 * nnz, *dealing, 1)

    starts, distinct = np.append(0, ends[:, -1]), np.zeros(buckets + 1, INT64)
    passes = -(-low // DIGIT_BITS)
    digits = spare, low, -(-low // (passes or 1)), passes
    copies = scratch(threads, ROOM * min(nnz >> top, 4 << BUCKET_BITS), INT64)
    room = copies, scratch(threads, 1 << DIGIT_BITS, order.dtype), threads
    work = nnz * (1 + 2 * passes)
    arrays = starts, words, keys, order, distinct
    _sort_buckets(buckets, starts, work, *arrays, *digits, *room, threads=threads)
    count = int(distinct.cumsum(out=distinct)[-1])
    indptr = empty((count + 1 if count < nnz else 0,), order.dtype)
    indptr[-1:] = nnz
    _finish(buckets, starts, nnz, *arrays, spare, low, indptr)
    return keys[:count], order, indptr if count < nnz else None


@kernel
def _pack(
    first: int, last: int, thread: int, column: Buffer, width: int, kept: int, keys: Buffer
) -> None:
    for p in range(first, last):
        keys[p] = (keys[p] & kept) << width | column[p]


@kernel
def _unpack(
    first: int, last: int, thread: int, keys: Buffer, shift: int, mask: int, column: Buffer
) -> None:
    for p in range(first, last):
        column[p] = keys[p] >> shift & mask


@inline
def _rank(p: int, key: int, shift: int, mask: int, counts: Buffer, places: Buffer) -> None:
    """Note how many keys with the same digit came before."""
    places[p] = earlier = counts[key >> shift & mask]
    counts[key >> shift & mask] = earlier + 1


@inline
def _move(p: int, q: int, source: Buffer, out: Buffer) -> None:
    out[q] = source[p]


@inline
def _move_numbered(p: int, q: int, keys: Buffer, spare: int, out: Buffer) -> None:
    out[q] = keys[p] << spare | p


@kernel
def _deal(
    first: int,
    last: int,
    thread: int,
    bounds: Buffer,
    keys: Buffer,
    shift: int,
    mask: int,
    spare: int,
    counts: Buffer,
    places: Buffer,
    words: Buffer,
    moving: int,
) -> None:
    """Count each block's keys by their top bits or, once `counts` are starts, move them."""
    for block in range(first, last):
        own, start, stop = share(counts, block, len(bounds) - 1), bounds[block], bounds[block + 1]
        if moving:
            for p in range(start, stop):
                places[p] += own[keys[p] >> shift & mask]
            for_each(_move_numbered, places, start, stop, (keys, spare, words))
        else:
            for_each(_rank, keys, start, stop, (shift, mask, own, places))


@kernel
def _sort_buckets(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    words: Buffer,
    spill: Buffer,
    order: Buffer,
    distinct: Buffer,
    spare: int,
    low: int,
    digit: int,
    passes: int,
    room: Buffer,
    tallies: Buffer,
    threads: int,
) -> None:
    """Sort each bucket of `words` in place and count its keys. `spill` and `order` are scratch."""
    counts, mask = share(tallies, thread, threads), (1 << digit) - 1
    own = share(room, thread, threads)
    for i in range(first, last):
        n, home, places = starts[i + 1] - starts[i], tail(words, starts[i]), tail(order, starts[i])
        source, out = home, tail(spill, starts[i]) if n > len(own) else own
        for step in range(passes if n > 1 else 0):
            shift = spare + step * digit
            for j in range(mask + 1):
                counts[j] = 0
            for_each(_rank, source, 0, n, (shift, mask, counts, places))
            total = 0
            for j in range(mask + 1):
                counts[j], total = total, total + counts[j]
            for p in range(n):
                places[p] += counts[source[p] >> shift & mask]
            for_each(_move, places, 0, n, (source, out))
            source, out = out, source
        found, before = 0, -1
        for p in range(n):
            home[p] = word = source[p]
            key = word >> spare & ((1 << low) - 1)
            found, before = found + (key != before), key
        distinct[i + 1] = found


@kernel
def _finish(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    words: Buffer,
    keys: Buffer,
    order: Buffer,
    distinct: Buffer,
    spare: int,
    low: int,
    indptr: Buffer,
) -> None:
    """Part the sorted `words` into `order` and whole `keys`; `indptr` is empty if none repeats."""
    for i in range(first, last):
        if len(indptr):
            # Backwards, so that the last write to a run is that of its first entry.
            r, after = distinct[i + 1], -1
            for p in range(starts[i + 1] - 1, starts[i] - 1, -1):
                key = i << low | words[p] >> spare & ((1 << low) - 1)
                r -= key != after
                order[p], keys[r], indptr[r], after = words[p] & ((1 << spare) - 1), key, p, key
        else:
            for p in range(starts[i], starts[i + 1]):
                word = words[p]
                order[p] = word & ((1 << spare) - 1)
                keys[p] = i << low | word >> spare & ((1 << low) - 1)
