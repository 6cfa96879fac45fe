"""SpGEMM in one pass, where the products of a row fall on few columns that lie near each other.

Counting such rows would take nearly as long as summing them, and copying them takes little. So they
are summed at once, into room shared out by an estimate. Any that find none are summed again.
"""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.spgemm.flags import emit
from sparsa.backends.cpu.kernels.spgemm.product import Product, prefetch_met
from sparsa.backends.cpu.kernels.spgemm.survey import Survey
from sparsa.backends.cpu.runtime.buffers import Buffer, share, tail
from sparsa.backends.cpu.runtime.interrupts import allow_interrupt
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.simd.access import move, store
from sparsa.backends.cpu.simd.arithmetic import fma
from sparsa.backends.cpu.simd.bits import SLACK, list_bits, ones, set_flags
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, splat
from sparsa.dense.dtypes import BYTE, INT64
from sparsa.host.memory import empty, scratch
from sparsa.primitives.layouts import Layout
from sparsa.tuning import NEARBY_STRETCH

WHOLE = 256  # the share of the products that room is given for, when it is given for all


class Nearby:
    """The pass, and the copying."""

    def __init__(self, product: Product, found: Survey) -> None:
        self.product, self.share = product, WHOLE
        if product.total > tuning.NEARBY_ROOMY_PRODUCTS and found.products:
            needed = int(tuning.NEARBY_SPARE * WHOLE * found.entries / found.products) + 1
            self.share = min(needed, WHOLE)

    def count(self, counts: np.ndarray) -> None:
        """Write the length of each output row."""
        p = self.product
        room, lines = p.total * self.share // WHOLE, (p.columns >> 6) + 1
        valued = p.a_values is not None
        self.places = empty((p.a.count,), INT64)
        self.kept = empty((room,), p.index), empty((room,), p.a_values.dtype) if valued else None
        self.operands = (
            *(p.a.count, p.weights, p.work, p.weights, p.a.indptr, p.a.indices, p.a_values),
            *(p.b.indptr, p.b.indices, p.b_values, p.threads),
            scratch(p.threads, p.columns, p.dtype, zeroed=True) if valued else None,
            scratch(p.threads, 64 * lines, BYTE, zeroed=True),
            scratch(p.threads, 2 * lines + 2, INT64),
            scratch(p.threads, p.columns // NEARBY_STRETCH + 1, INT64, zeroed=True),
            scratch(p.threads, min(p.columns, p.heaviest) + SLACK, p.index),
            *(shape_for(BYTE), self.places),
        )
        _sum(*self.operands, counts, *self.kept, self.share, threads=p.threads)

    def fill(self, result: Layout, values: np.ndarray | None, longest: int) -> None:
        """Write the indices of `result`, and its `values`."""
        p, indptr = self.product, result.indptr
        shapes = shape_for(p.index), None if values is None else shape_for(values.dtype)
        work = result.nnz // 2 + result.count
        _move(
            p.a.count,
            indptr,
            work,
            self.places,
            indptr,
            *self.kept,
            result.indices,
            values,
            *shapes,
        )
        if self.share < WHOLE and self.places.min() < 0:
            _sum(*self.operands, indptr, result.indices, values, 0, threads=p.threads)


@kernel
def _sum(
    first: int,
    last: int,
    thread: int,
    weights: Buffer,
    a_indptr: Buffer,
    a_indices: Buffer,
    a_values: Buffer,
    b_indptr: Buffer,
    b_indices: Buffer,
    b_values: Buffer,
    threads: int,
    all_sums: Buffer,
    all_flags: Buffer,
    all_notes: Buffer,
    all_stamps: Buffer,
    lists: Buffer,
    line: Shape,
    places: Buffer,
    counts: Buffer,
    indices: Buffer,
    values: Buffer | None,
    room: int,
) -> None:
    """Rows go one after another into `room` of `WHOLE` places for each product, and their `counts`
    and `places`, or -1, are noted. With no `room`, those at -1 go where the `indptr` `counts` says.
    """
    sums, flags = share(all_sums, thread, threads), share(all_flags, thread, threads)
    notes, found = share(all_notes, thread, threads), share(lists, thread, threads)
    stamps = share(all_stamps, thread, threads)
    place, limit = weights[first] * room // WHOLE, weights[last] * room // WHOLE
    for i in range(first, last):
        if not room:
            if places[i] >= 0:
                continue
            place, limit = counts[i], counts[i + 1]
        low, high, products = len(flags), 0, weights[i + 1] - weights[i]
        for p in range(a_indptr[i], a_indptr[i + 1] if products else 0):
            q, stop = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]
            prefetch_met(p, a_indices, b_indptr, b_indices, b_values)
            allow_interrupt(stop - q)
            if q < stop:
                j = b_indices[q]
                low = min(low, j)
                if values is not None:
                    weight = a_values[p]
                while q < stop:
                    j = b_indices[q]
                    if values is not None:
                        sums[j] = fma(b_values[q], weight, sums[j])
                    flags[j] = 1
                    q += 1
                high = max(high, j)
        n = count = 0
        far, step = high - low > NEARBY_STRETCH * products, len(flags)
        if far:  # the survey missed such rows, so they are few, but each could take very long
            low, step = low & -NEARBY_STRETCH, NEARBY_STRETCH
            for p in range(a_indptr[i], a_indptr[i + 1]):
                for q in range(b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]):
                    stamps[b_indices[q] // NEARBY_STRETCH] = i + 1
        while low <= high:
            if not far or stamps[low // NEARBY_STRETCH] == i + 1:
                for base in range(low & -64, min(low + step, high + 1), 64):
                    bits = set_flags(flags, base)
                    notes[n], notes[n + 1] = bits, base
                    n += 2 * (bits != 0)
            low += step
        for t in range(0, n, 2):
            bits, base = notes[t], notes[t + 1]
            store(flags, base, 64, splat(line, 0))
            list_bits(found, count, bits, base)
            count += ones(bits)
        fits = place + count <= limit
        if room:
            counts[i], places[i] = count, place if fits else -1
        if fits:
            emit(found, count, tail(indices, place), tail(values, place), sums)
            place += count
        elif values is not None:
            for t in range(count):
                sums[found[t]] = 0


@kernel
def _move(
    first: int,
    last: int,
    thread: int,
    places: Buffer,
    indptr: Buffer,
    kept_indices: Buffer,
    kept_values: Buffer,
    indices: Buffer,
    values: Buffer | None,
    shape: Shape,
    value_shape: Shape,
) -> None:
    """Copy the rows from their `places`, as many at a time as lie together."""
    i = first
    while i < last:
        place, start = places[i], indptr[i]
        i += 1
        if place >= 0:
            while i < last and places[i] - place == indptr[i] - start:
                i += 1
            move(kept_indices, place, indices, start, indptr[i] - start, shape)
            if values is not None:
                move(kept_values, place, values, start, indptr[i] - start, value_shape)
