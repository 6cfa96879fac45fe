"""Sorting entries by their coordinates, with a radix sort.

The coordinates of an entry become the bit fields of one *key*. A first pass partitions the keys
into buckets by their most significant bits. Each bucket fits in cache, and is then sorted from its
least significant digit up. What moves is a 64-bit *word*: the rest of the key, above the position
of its entry.

Where entries are few, NumPy sorts the words. Keys too wide for a word are sorted in several rounds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous, gather, put_word
from sparsa.backends.cpu.kernels.structure.index_arithmetic import divided, scaled
from sparsa.backends.cpu.kernels.structure.nonzero import select
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, prefetch, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.runtime.loops import for_each
from sparsa.dense.dtypes import INT64, index_dtype
from sparsa.host.memory import empty, scratch
from sparsa.tuning import RADIX_BUCKET_BITS, RADIX_CHUNK

Sorted = tuple[list[np.ndarray], np.ndarray | None, np.ndarray | None]


class _Keys(NamedTuple):
    """Keys as two fields: `minor` is the last coordinate, and `major` joins all the others."""

    major: Array
    minor: Array
    minor_bits: int  # 0 if there is only one coordinate


class _Words(NamedTuple):
    """Each word has the low `key_bits` of an entry's key, above its position."""

    array: Array
    key_bits: int
    position_bits: int


class _Scratch(NamedTuple):
    """The space in which buckets are sorted."""

    copies: Array  # for each thread, room for the words of a bucket
    spill: Array  # room for the words of all buckets, if any is too long for `copies`
    counts: Array  # for each thread, a counter for each value of a digit
    places: Array  # for each word, where it goes within its bucket
    threads: int


def sort_coords(coords: Sequence[np.ndarray], lengths: Sequence[int]) -> Sorted:
    nnz = len(coords[0])
    if nnz < 2:
        return list(coords), None, None
    position_bits, top_bits = (nnz - 1).bit_length(), 0
    if nnz >= tuning.RADIX_ENTRIES:
        top_bits = min(position_bits - RADIX_BUCKET_BITS, tuning.RADIX_TOP_BITS)
    room, widths = 62 + top_bits - position_bits, [(length - 1).bit_length() for length in lengths]
    if sum(widths) > room:
        widths = [column.item(column.argmax()).bit_length() for column in coords]
        if sum(widths) > room:
            return _sort_wide(coords, widths, room)
    major, bits = contiguous(coords[0]), sum(widths)
    minor_bits = widths[-1] if len(coords) > 1 else 0
    if len(coords) > 2:
        joined = empty((nnz,), index_dtype((1 << bits - minor_bits) - 1))
        for column, width in zip(coords[1:-1], widths[1:], strict=False):
            major = scaled(major, 1 << width, column, joined)
    keys, faults = _Keys(major, contiguous(coords[-1]), minor_bits), np.zeros(2, np.int8)
    _check_order(nnz - 1, None, nnz, keys, faults)
    if faults.tobytes() == b"\0\0":
        return list(coords), None, None
    if not faults.item(0):
        return _without_repeats(coords, None)
    major, minor, order, indptr = _sort_keys(keys, bits, min(top_bits, bits), position_bits)
    columns = [minor] if len(coords) > 1 else []
    for k in range(len(coords) - 2, 0, -1):
        major, column = divided(major, 1 << sum(widths[:k]), 1 << widths[k])
        columns.append(column)
    return [major, *reversed(columns)], order, indptr


def _without_repeats(columns: Sequence[np.ndarray], order: np.ndarray | None) -> Sorted:
    """The result of `sort_coords`, given the `columns` as `order` has sorted them."""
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
    """Sort by the first `room` bits of the coordinates, and then the ties by the remaining bits."""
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
        # The number of a run of ties replaces all the bits sorted so far, so each round has fewer.
        rest[:1] = np.arange(len(sizes)).repeat(sizes), rest[0] & ((1 << cut) - 1)
        lengths = [len(sizes), 1 << cut, *(1 << width for width in widths[k + 1 :])]
        _, moves, _ = sort_coords(rest, lengths)
        if moves is not None:
            order[tied] = gather(entries, moves)
        elif (order[1:] > order[:-1]).all():
            order = None
    columns = list(coords) if order is None else [gather(column, order) for column in coords]
    return (columns, order, None) if runs is None else _without_repeats(columns, order)


def _sort_keys(
    keys: _Keys, bits: int, top_bits: int, position_bits: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """The two fields of the distinct keys in order, and the `order` and `indptr` of their runs.

    Keys have `bits` bits, of which the first `top_bits` choose the bucket.
    """
    nnz, minor_bits = len(keys.major), keys.minor_bits
    words = _Words(empty((nnz,), INT64), bits - top_bits, position_bits)
    order = empty((nnz,), index_dtype(nnz))
    if nnz < tuning.RADIX_ENTRIES:
        # NumPy's vectorised sort is not stable, but the positions make all words differ.
        _pack(nnz, None, nnz // 2, keys, words)
        words.array.sort()
        starts, distinct, count, edges = np.array([0, nnz]), np.zeros(2, INT64), nnz, nnz + 1
    else:
        starts, distinct = _radix_sort(keys, top_bits, words, order)
        count = distinct.item(-1)
        edges = count + 1 if count < nnz else 0
    major, minor = (
        empty((count,), index_dtype((1 << n) - 1)) for n in (bits - minor_bits, minor_bits)
    )
    indptr, out = empty((edges,), order.dtype), _Keys(major, minor, minor_bits)
    _unpack(1 << top_bits, starts, nnz, starts, distinct, words, out, order, indptr)
    if (count := distinct.item(-1)) == nnz:
        return major, minor, order, None
    return major[:count], minor[:count], order, indptr[: count + 1]


def _radix_sort(
    keys: _Keys, top_bits: int, words: _Words, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the `keys` into `words`, with `places` as scratch space.

    Returns how many keys come before each bucket, and how many distinct ones.
    """
    nnz, buckets = len(places), 1 << top_bits
    threads = threads_for(4 * nnz)
    cursors = scratch(threads, buckets, places.dtype, zeroed=True)
    arguments = threads, keys, cursors, scratch(threads, 2 * RADIX_CHUNK, places.dtype), words
    _partition(threads, None, 2 * nnz, *arguments, 0)
    sizes = cursors[:, :buckets].T
    ends = sizes.cumsum().reshape(buckets, threads)
    sizes[...] = ends - sizes
    _partition(threads, None, 3 * nnz, *arguments, 1)

    starts, distinct = np.append(0, ends[:, -1]), np.zeros(buckets + 1, INT64)
    passes = -(-words.key_bits // tuning.RADIX_DIGIT_BITS)
    digit_bits = -(-words.key_bits // (passes or 1))
    room = tuning.RADIX_ROOM * min(nnz >> top_bits, 4 << RADIX_BUCKET_BITS)
    copies = scratch(threads, room, INT64)
    spill = empty((nnz if np.diff(starts).max() > copies.shape[1] else 0,), INT64)
    counts = scratch(threads, 1 << tuning.RADIX_DIGIT_BITS, places.dtype)
    space, work = _Scratch(copies, spill, counts, places, threads), nnz * (1 + 2 * passes)
    _sort_buckets(
        buckets, starts, work, starts, words, passes, digit_bits, space, distinct, threads=threads
    )
    return starts, distinct.cumsum(out=distinct)


@inline
def _key(keys: _Keys, p: int) -> int:
    return keys.major[p] << keys.minor_bits | keys.minor[p] & ((1 << keys.minor_bits) - 1)


@inline
def _key_in(words: _Words, word: int) -> int:
    return word >> words.position_bits & ((1 << words.key_bits) - 1)


@kernel
def _check_order(first: int, last: int, thread: int, keys: _Keys, faults: Buffer) -> None:
    """Set `faults[0]` if a key is above the next, or else `faults[1]` if one equals the next."""
    key, repeats = _key(keys, first), False
    for p in range(first, last):
        previous, key = key, _key(keys, p + 1)
        if key < previous:
            faults[0] = 1
            return
        repeats |= key == previous
    if repeats:
        faults[1] = 1


@kernel
def _pack(first: int, last: int, thread: int, keys: _Keys, words: _Words) -> None:
    for p in range(first, last):
        words.array[p] = _key(keys, p) << words.position_bits | p


@inline
def _reserve(t: int, bucket: int, cursors: Buffer, places: Buffer) -> None:
    places[t] = q = cursors[bucket]
    cursors[bucket] = q + 1


@inline
def _pack_at(t: int, q: int, start: int, keys: _Keys, words: _Words) -> None:
    words.array[q] = _key(keys, start + t) << words.position_bits | start + t
    prefetch(words.array, q + 8)


@kernel
def _partition(
    first: int,
    last: int,
    thread: int,
    blocks: int,
    keys: _Keys,
    all_cursors: Buffer,
    chunks: Buffer,
    words: _Words,
    moving: int,
) -> None:
    """Advance each block's cursor for the bucket of each of its keys.

    From cursors of 0 this counts the keys. If `moving`, it writes their words where cursors point.
    """
    nnz = len(words.array)
    for block in range(first, last):
        cursors, buckets = share(all_cursors, block, blocks), share(chunks, block, blocks)
        places, stop = tail(buckets, RADIX_CHUNK), nnz * (block + 1) // blocks
        for start in range(nnz * block // blocks, stop, RADIX_CHUNK):
            n = min(RADIX_CHUNK, stop - start)
            for t in range(n):
                buckets[t] = _key(keys, start + t) >> words.key_bits
            allow_interrupt(n)
            for_each(_reserve, buckets, 0, n, (cursors, places))
            if moving:
                for_each(_pack_at, places, 0, n, (start, keys, words))


@inline
def _count_digit(p: int, word: int, shift: int, mask: int, counts: Buffer, places: Buffer) -> None:
    """Count the digit of `word`, and note in `places` how many earlier words have the same."""
    places[p] = earlier = counts[word >> shift & mask]
    counts[word >> shift & mask] = earlier + 1


@kernel
def _sort_buckets(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    words: _Words,
    passes: int,
    digit_bits: int,
    space: _Scratch,
    distinct: Buffer,
) -> None:
    """Sort each bucket in place, by a counting sort per digit, and count its `distinct` keys."""
    counts, mask = share(space.counts, thread, space.threads), (1 << digit_bits) - 1
    copy = share(space.copies, thread, space.threads)
    for i in range(first, last):
        start, n = starts[i], starts[i + 1] - starts[i]
        bucket, places = tail(words.array, start), tail(space.places, start)
        source, out = bucket, tail(space.spill, start) if n > len(copy) else copy
        for step in range(passes if n > 1 else 0):
            shift = words.position_bits + step * digit_bits
            for digit in range(mask + 1):
                counts[digit] = 0
            for_each(_count_digit, source, 0, n, (shift, mask, counts, places))
            total = 0
            for digit in range(mask + 1):
                counts[digit], total = total, total + counts[digit]
            for p in range(n):
                places[p] += counts[source[p] >> shift & mask]
            for_each(put_word, places, 0, n, (source, out))
            source, out = out, source
        count, previous = 0, -1
        for p in range(n):
            bucket[p] = word = source[p]
            key = _key_in(words, word)
            count, previous = count + (key != previous), key
        distinct[i + 1] = count


@kernel
def _unpack(
    first: int,
    last: int,
    thread: int,
    starts: Buffer,
    distinct: Buffer,
    words: _Words,
    out: _Keys,
    order: Buffer,
    indptr: Buffer,
) -> None:
    """Split the sorted `words` into the distinct keys `out`, and the `order` of the entries.

    `indptr` gets the runs of equal keys. It may be empty if no key repeats.
    """
    if first == 0 and len(indptr):
        indptr[0] = 0
    for i in range(first, last):
        r, previous = distinct[i] - 1, -1
        for p in range(starts[i], starts[i + 1]):
            word = words.array[p]
            key = i << words.key_bits | _key_in(words, word)
            r, previous = r + (key != previous), key
            order[p] = word & ((1 << words.position_bits) - 1)
            out.major[r], out.minor[r] = key >> out.minor_bits, key & ((1 << out.minor_bits) - 1)
            if len(indptr):
                indptr[r + 1] = p + 1
        if len(distinct) == 2:  # the keys of a single bucket may not have been counted yet
            distinct[1] = r + 1
