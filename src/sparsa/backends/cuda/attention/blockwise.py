"""Attention and its gradient as dense products of blocks, on the matrix units.

There an absent entry is a weight of 0, which an infinity or NaN would turn into NaN. So each row
whose result is not finite is marked in `again`, to be computed entry by entry.
"""

import triton
import triton.language as tl

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.attention.operands import biased, read, write
from sparsa.backends.cuda.segments import through
from sparsa.backends.cuda.softmax import INFINITY, rescaling, weights_of


@triton.jit
def _product(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """`x @ y` in float32. Three products in the matrix units' short format keep its precision."""
    return tl.dot(x.to(y.dtype), y, input_precision="tf32x3")


@triton.jit
def _entries(
    bits: tl.tensor, places: tl.tensor, block: tl.tensor, BAND: tl.constexpr, SPAN: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The place of each position of a block, and whether it is stored."""
    at = block.to(tl.int64) * BAND + tl.arange(0, BAND)[:, None]
    on = tl.load(bits + at) & (1 << tl.arange(0, SPAN).to(bits.dtype.element_ty))[None, :] != 0
    return tl.load(places + at).to(tl.int64) + (tl.cumsum(on.to(tl.int32), 1) - 1), on


@triton.jit
def _spoiled(x: tl.tensor) -> tl.tensor:
    """Whether each row holds an infinity or NaN."""
    return tl.sum(x * 0, 1) != 0


@launching.launched
def attend(
    bands: tl.tensor,
    indptr: tl.tensor,
    columns: tl.tensor,
    bits: tl.tensor,
    places: tl.tensor,
    heads: tl.tensor,
    again: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    bias: tl.tensor,
    cycle: tl.tensor,
    nnz: tl.tensor,
    scale: tl.float64,
    out: tl.tensor,
    log_sums: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    key_width: tl.tensor,
    value_width: tl.tensor,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
    BAND: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:
    band, head = tl.load(bands + tl.program_id(0) // heads), (tl.program_id(0) % heads).to(tl.int64)
    i = band * BAND + tl.arange(0, BAND)
    GIVEN: tl.constexpr = q.dtype.element_ty
    row, live = head * queries + i, i < queries
    query = read(q, row[:, None], live[:, None], key_width, KEY, GIVEN)
    top, total = tl.full((BAND,), -INFINITY, tl.float32), tl.zeros((BAND,), tl.float32)
    sums, factor = tl.zeros((BAND, VALUE), tl.float32), tl.full((), scale, tl.float32)
    block, stop = tl.load(indptr + band), tl.load(indptr + band + 1)
    while block < stop:
        j = tl.load(columns + block) * SPAN + tl.arange(0, SPAN)[:, None]
        met = read(k, head * keys + j, j < keys, key_width, KEY, GIVEN)
        values = read(v, head * keys + j, j < keys, value_width, VALUE, GIVEN)
        p, on = _entries(bits, places, block, BAND, SPAN)
        logits = biased(_product(query, tl.trans(met)) * factor, bias, head % cycle * nnz + p, on)
        earlier, top = top, tl.maximum(top, tl.max(logits, 1))
        weights, kept = rescaling(logits, top[:, None]), rescaling(earlier, top)
        total = total * kept + tl.sum(weights, 1)
        sums = sums * kept[:, None] + _product(weights, values)
        block += 1
    write(out, row, live, value_width, VALUE, sums / tl.where(total == 0, 1, total)[:, None])
    tl.store(log_sums + row, top.to(tl.float64) + tl.log(total).to(tl.float64), live)
    tl.store(again + row, _spoiled(sums), live)


@launching.launched
def pull_back(
    bands: tl.tensor,
    indptr: tl.tensor,
    columns: tl.tensor,
    bits: tl.tensor,
    places: tl.tensor,
    heads: tl.tensor,
    again: tl.tensor,
    order: tl.tensor,
    own_a: tl.tensor,
    own_b: tl.tensor,
    other_a: tl.tensor,
    other_b: tl.tensor,
    bias: tl.tensor,
    cycle: tl.tensor,
    nnz: tl.tensor,
    scale: tl.float64,
    log_sums: tl.tensor,
    centres: tl.tensor,
    out_a: tl.tensor,
    out_b: tl.tensor,
    of_logits: tl.tensor,
    own_count: tl.tensor,
    other_count: tl.tensor,
    key_width: tl.tensor,
    value_width: tl.tensor,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
    BAND: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:
    """The operands are those of `entrywise.pull_back`."""
    band, head = tl.load(bands + tl.program_id(0) // heads), (tl.program_id(0) % heads).to(tl.int64)
    i = band * BAND + tl.arange(0, BAND)
    GIVEN: tl.constexpr = own_a.dtype.element_ty
    row, live = head * own_count + i, i < own_count
    a = read(own_a, row[:, None], live[:, None], key_width, KEY, GIVEN)
    b = read(own_b, row[:, None], live[:, None], value_width, VALUE, GIVEN)
    if out_b is None:
        log_sum = tl.load(log_sums + row, live, 0)[:, None]
        centre = tl.load(centres + row, live, 0)[:, None]
    sums_a, sums_b = tl.zeros((BAND, KEY), tl.float32), tl.zeros((BAND, VALUE), tl.float32)
    factor = tl.full((), scale, tl.float32)
    block, stop = tl.load(indptr + band), tl.load(indptr + band + 1)
    while block < stop:
        j = tl.load(columns + block) * SPAN + tl.arange(0, SPAN)
        other, inside = head * other_count + j, j < other_count
        met_a = read(other_a, other[:, None], inside[:, None], key_width, KEY, GIVEN)
        met_b = read(other_b, other[:, None], inside[:, None], value_width, VALUE, GIVEN)
        if out_b is not None:
            log_sum = tl.load(log_sums + other, inside, 0)[None, :]
            centre = tl.load(centres + other, inside, 0)[None, :]
        p, on = _entries(bits, places, block, BAND, SPAN)
        entry = through(order, p, on)
        logits = biased(_product(a, tl.trans(met_a)) * factor, bias, head % cycle * nnz + entry, on)
        weights = weights_of(logits, log_sum)
        slopes = weights * (_product(b, tl.trans(met_b)) - centre)
        sums_a += _product(slopes, met_a)
        if out_b is not None:
            sums_b += _product(weights, met_b)
        if of_logits is not None:
            tl.store(of_logits + head * nnz + entry, slopes, on)
        block += 1
    write(out_a, row, live, key_width, KEY, sums_a * factor)
    if out_b is not None:
        write(out_b, row, live, value_width, VALUE, sums_b)
    tl.store(again + row, _spoiled(sums_a) | _spoiled(sums_b), live)
