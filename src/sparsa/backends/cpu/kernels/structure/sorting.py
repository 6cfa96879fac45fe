"""Sorting entries by their coordinates.

The coordinates of an entry become the bit fields of one key. A first pass deals the keys into
buckets by their top bits, and each bucket, which fits in cache, is then sorted from its lowest
digit up. Once dealt, a key has shed its top bits and carries its position in the low ones.
"""

from collections.abc import Sequence

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, gather, put_word
from sparsa.backends.cpu.kernels.structure.index_arithmetic import divided, scaled
from sparsa.backends.cpu.kernels.structure.nonzero import select
from sparsa.backends.cpu.runtime.buffers import Buffer, prefetch, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.host.memory import empty, scratch
from sparsa.tuning import RADIX_BUCKET_BITS, RADIX_CHUNK

Sorted = tuple[list[np.ndarray], np.ndarray | None, np.ndarray | None]


def sort_coords(coords: Sequence[np.ndarray], lengths: Sequence[int]) -> Sorted:
    nnz = len(coords[0])
    if nnz < 2:
        return list(coords), None, None
    spare = (nnz - 1).bit_length()
    top = 0 if nnz < tuning.RADIX_ENTRIES else min(spare - RADIX_BUCKET_BITS, tuning.RADIX_TOP_BITS)
    room, widths = 62 + top - spare, [(length - 1).bit_length() for length in lengths]
    if sum(widths) > room:
        widths = [column.item(column.argmax()).bit_length() for column in coords]
        if sum(widths) > room:
            return _sort_wide(coords, widths, room)
    # The kernels see two fields: the last coordinate, and all the others together.
    major, minor, bits = contiguous(coords[0]), contiguous(coords[-1]), sum(widths)
    width = widths[-1] if len(coords) > 1 else 0
    if len(coords) > 2:
        joined = empty((nnz,), index_dtype((1 << bits - width) - 1))
        for column, own in zip(coords[1:-1], widths[1:], strict=False):
            major = scaled(major, 1 << own, column, joined)
    faults = np.zeros(2, np.int8)
    _survey(nnz - 1, None, nnz, major, minor, width, faults)
    if faults.tobytes() == b"\0\0":
        return list(coords), None, None
    if not faults.item(0):
        return _without_repeats(coords, None)
    major, minor, order, indptr = _sort_pairs(major, minor, width, bits, min(top, bits), spare)
    columns = [minor] if len(coords) > 1 else []
    for k in range(len(coords) - 2, 0, -1):
        major, column = divided(major, 1 << sum(widths[:k]), 1 << widths[k])
        columns.append(column)
    return [major, *reversed(columns)], order, indptr


def _without_repeats(columns: Sequence[np.ndarray], order: np.ndarray | None) -> Sorted:
    """The result for sorted `columns`."""
    nnz = len(columns[0])
    edges = empty((nnz + 1,), np.dtype(bool))
    edges[::nnz] = True
    np.not_equal(columns[0][1:], columns[0][:-1], out=edges[1:-1])
    for column in columns[1:]:
        edges[1:-1] |= column[1:] != column[:-1]
    if edges.all():
        return list(columns), order, None
    indptr = select(edges, None, 0)[0].astype(index_dtype(nnz), copy=False)
    return [gather(column, indptr[:-1]) for column in columns], order, indptr


def _sort_wide(coords: Sequence[np.ndarray], widths: Sequence[int], room: int) -> Sorted:
    """For coordinates that no key holds: by their first `room` bits, then the ties by the rest."""
    nnz = len(coords[0])
    if nnz < tuning.RADIX_WIDE_ENTRIES:
        places = np.lexsort(coords[::-1]).astype(index_dtype(nnz))
        if (places[1:] > places[:-1]).all():
            return _without_repeats(coords, None)
        return _without_repeats([column.take(places) for column in coords], places)
    k = next(k for k in range(len(widths)) if sum(widths[: k + 1]) > room)
    cut = sum(widths[: k + 1]) - room
    heads = [*coords[:k], coords[k] >> cut]
    _, order, runs = sort_coords(heads, [1 << width for width in (*widths[:k], widths[k] - cut)])
    if runs is not None:
        order = np.arange(nnz, dtype=runs.dtype) if order is None else order
        sizes = np.diff(runs)
        tied, sizes = np.flatnonzero((sizes > 1).repeat(sizes)), sizes[sizes > 1]
        entries = gather(order, tied)
        rest = [gather(column, entries) for column in coords[k:]]
        # The number of a run takes the place of all its sorted bits, so each round needs fewer.
        rest[:1] = np.arange(len(sizes)).repeat(sizes), rest[0] & ((1 << cut) - 1)
        moves = sort_coords(
            rest, [len(sizes), 1 << cut, *(1 << width for width in widths[k + 1 :])]
        )[1]
        if moves is not None:
            order[tied] = gather(entries, moves)
        elif (order[1:] > order[:-1]).all():
            order = None
    columns = list(coords) if order is None else [gather(column, order) for column in coords]
    return (columns, order, None) if runs is None else _without_repeats(columns, order)


def _sort_pairs(
    major: np.ndarray, minor: np.ndarray, width: int, bits: int, top: int, spare: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """The distinct pairs in order, with the `order` and `indptr` of their runs."""
    nnz, buckets, low, fields = len(major), 1 << top, bits - top, (major, minor, width)
    words, order = empty((nnz,), INT64), empty((nnz,), index_dtype(nnz))
    if nnz < tuning.RADIX_ENTRIES:
        # With its position in the low bits a key sorts stably, and NumPy's sort is vectorised.
        _number(nnz, None, nnz // 2, *fields, spare, words)
        words.sort()
        starts, distinct, count, runs = np.array([0, nnz]), np.zeros(2, INT64), nnz, nnz + 1
    else:
        starts, distinct = _radix_sort(fields, top, low, spare, words, order)
        count = distinct.item(-1)
        runs = count + 1 if count < nnz else 0
    major, minor = (empty((count,), index_dtype((1 << n) - 1)) for n in (bits - width, width))
    indptr = empty((runs,), order.dtype)
    results = order, major, minor, indptr
    _finish(buckets, starts, nnz, starts, distinct, words, spare, low, width, *results)
    if (count := distinct.item(-1)) == nnz:
        return major, minor, order, None
    return major[:count], minor[:count], order, indptr[: count + 1]


def _radix_sort(
    fields: tuple, top: int, low: int, spare: int, words: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the keys into `words`. Returns how many, and how many distinct, precede each bucket."""
    nnz, buckets, threads = len(words), 1 << top, threads_for(4 * len(words))
    bounds = np.arange(threads + 1) * nnz // threads
    counts = scratch(threads, buckets, places.dtype, zeroed=True)
    chunks = scratch(threads, 2 * RADIX_CHUNK, places.dtype)
    dealing = bounds, *fields, low, spare, counts, chunks, words
    _deal(threads, None, 2 * nnz, *dealing, 0)
    tallies = counts[:, :buckets].T
    ends = tallies.cumsum().reshape(buckets, threads)
    tallies[...] = ends - tallies
    _deal(threads, None, 3 * nnz, *dealing, 1)

    starts, distinct = np.append(0, ends[:, -1]), np.zeros(buckets + 1, INT64)
    passes = -(-low // tuning.RADIX_DIGIT_BITS)
    digits = spare, low, -(-low // (passes or 1)), passes
    copies = scratch(threads, tuning.RADIX_ROOM * min(nnz >> top, 4 << RADIX_BUCKET_BITS), INT64)
    spill = empty((nnz if np.diff(starts).max() > copies.shape[1] else 0,), INT64)
    room = copies, scratch(threads, 1 << tuning.RADIX_DIGIT_BITS, places.dtype), threads
    arrays = starts, words, spill, places, distinct
    _sort_buckets(buckets, starts, nnz * (1 + 2 * passes), *arrays, *digits, *room, threads=threads)
    return starts, distinct.cumsum(out=distinct)


@inline
def _key(p: int, major: Buffer, minor: Buffer, width: int) -> int:
    return major[p] << width | minor[p] & ((1 << width) - 1)


@kernel
def _survey(
    first: int, last: int, thread: int, major: Buffer, minor: Buffer, width: int, faults: Buffer
) -> None:
    """Set faults[0] if a key is above the next; failing that, faults[1] if one equals the next."""
    key, repeats = _key(first, major, minor, width), False
    for p in range(first, last):
        before, key = key, _key(p + 1, major, minor, width)
        if key < before:
            faults[0] = 1
            return
        repeats |= key == before
    if repeats:
        faults[1] = 1


@kernel
def _number(
    first: int,
    last: int,
    thread: int,
    major: Buffer,
    minor: Buffer,
    width: int,
    spare: int,
    words: Buffer,
) -> None:
    for p in range(first, last):
        words[p] = _key(p, major, minor, width) << spare | p


@inline
def _rank(p: int, key: int, shift: int, mask: int, counts: Buffer, places: Buffer) -> None:
    """Note how many keys with the same digit came before."""
    places[p] = earlier = counts[key >> shift & mask]
    counts[key >> shift & mask] = earlier + 1


@inline
def _reserve(k: int, bucket: int, cursors: Buffer, places: Buffer) -> None:
    places[k] = q = cursors[bucket]
    cursors[bucket] = q + 1


@inline
def _move_numbered(
    k: int, q: int, start: int, major: Buffer, minor: Buffer, width: int, spare: int, out: Buffer
) -> None:
    out[q] = _key(start + k, major, minor, width) << spare | start + k
    prefetch(out, q + 8)


@kernel
def _deal(
    first: int,
    last: int,
    thread: int,
    bounds: Buffer,
    major: Buffer,
    minor: Buffer,
    width: int,
    shift: int,
    spare: int,
    counts: Buffer,
    chunks: Buffer,
    words: Buffer,
    moving: int,
) -> None:
    """Count each block's keys by their top bits or, once `counts` are starts, move them."""
    for block in range(first, last):
        own, end = share(counts, block, len(bounds) - 1), bounds[block + 1]
        buckets = share(chunks, block, len(bounds) - 1)
        mine = tail(buckets, RADIX_CHUNK)
        for start in range(bounds[block], end, RADIX_CHUNK):
            n = RADIX_CHUNK if start + RADIX_CHUNK < end else end - start
            for k in range(n):
                buckets[k] = _key(start + k, major, minor, width) >> shift
            allow_interrupt(n)
            for_each(_reserve, buckets, 0, n, (own, mine))
            if moving:
                for_each(_move_numbered, mine, 0, n, (start, major, minor, width, spare, words))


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
            for_each(put_word, places, 0, n, (source, out))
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
    distinct: Buffer,
    words: Buffer,
    spare: int,
    low: int,
    width: int,
    order: Buffer,
    major: Buffer,
    minor: Buffer,
    indptr: Buffer,
) -> None:
    """Part the sorted `words` into `order` and fields. `indptr` may be empty if none repeats."""
    if first == 0 and len(indptr):
        indptr[0] = 0
    for i in range(first, last):
        r, before = distinct[i] - 1, -1
        for p in range(starts[i], starts[i + 1]):
            key = i << low | words[p] >> spare & ((1 << low) - 1)
            r, before = r + (key != before), key
            order[p] = words[p] & ((1 << spare) - 1)
            major[r], minor[r] = key >> width, key & ((1 << width) - 1)
            if len(indptr):
                indptr[r + 1] = p + 1
        if len(distinct) == 2:  # a single bucket may not have been counted
            distinct[1] = r + 1
