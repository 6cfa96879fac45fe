"""Attention and its gradient one entry at a time, which suits any mask."""

# Kernels grow tuples, and Triton takes no annotation for those.
# mypy: disable-error-code="assignment, misc"

import triton
import triton.language as tl

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.attention.operands import biased, read, write
from sparsa.backends.cuda.segments import lanes_in, results_in, through, to_lanes, top_of, total_of
from sparsa.backends.cuda.softmax import INFINITY, rescaling, weights_of


@triton.jit
def _dots(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.sum(x * y, 1, keep_dims=True)


@triton.jit
def _weighed(weights: tl.tensor, x: tl.tensor) -> tl.tensor:
    """`weights * x`, in which a weight of 0 takes no part."""
    return tl.where(weights != 0, weights * x, 0)


@triton.jit
def _added(sums: tl.tensor, weights: tl.tensor, x: tl.tensor) -> tl.tensor:
    """`sums + _weighed(weights, x)`, in a form that takes one instruction."""
    return tl.where(weights != 0, sums + weights * x, sums)


@triton.jit
def _wanted(again: tl.tensor, row: tl.tensor) -> tl.tensor:
    """Whether each `row` is to be computed: all are, unless `again` marks some."""
    return row >= 0 if again is None else tl.load(again + row) != 0


@launching.launched
def attend(
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    long_count: tl.tensor,
    tiles: tl.tensor,
    again: tl.tensor,
    indices: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    bias: tl.tensor,
    cycle: tl.tensor,
    nnz: tl.tensor,
    scale: tl.float64,
    out: tl.tensor,
    log_sums: tl.tensor,
    spills: tl.tensor,
    spilled_sums: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    spill_count: tl.tensor,
    key_width: tl.tensor,
    value_width: tl.tensor,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    UNROLL: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
) -> None:
    """Each lane's running sums are rescaled whenever its running maximum rises."""
    tile, head = tl.program_id(0) % tiles, (tl.program_id(0) // tiles).to(tl.int64)
    own, start, length, stride = lanes_in(
        tile, starts, lengths, rows, count, long_count, ROWS, DEPTH, UNROLL
    )
    length = tl.where(_wanted(again, head * queries + own), length, 0)
    v += head * keys * value_width
    if q is not None:
        k += head * keys * key_width
        query = read(q, head * queries + own, length > 0, key_width, KEY, EXACT)
        tops = tl.full((ROWS * DEPTH, 1), -INFINITY, EXACT)
    else:
        tops = tl.full((ROWS * DEPTH, 1), -INFINITY, tl.float64)
    totals, sums = tl.zeros((ROWS * DEPTH, 1), EXACT), tl.zeros((ROWS * DEPTH, VALUE), EXACT)
    done, longest, factor = 0, tl.max(length), tl.full((), scale, EXACT)
    while done < longest:
        p, left = start + done, length - done
        columns, met, values, logits, earlier = (), (), (), (), tops
        for u in tl.static_range(UNROLL):
            columns += (through(indices, p + u * DEPTH, u * DEPTH < left),)
        for u in tl.static_range(UNROLL):
            if q is not None:
                met += (read(k, columns[u], u * DEPTH < left, key_width, KEY, EXACT),)
        for u in tl.static_range(UNROLL):
            values += (read(v, columns[u], u * DEPTH < left, value_width, VALUE, EXACT),)
        for u in tl.static_range(UNROLL):
            logit = tl.zeros((ROWS * DEPTH, 1), EXACT)
            if q is not None:
                logit = _dots(query, met[u]) * factor
            logits += (biased(logit, bias, head % cycle * nnz + p + u * DEPTH, u * DEPTH < left),)
            tops = tl.maximum(tops, logits[u])
        kept = rescaling(earlier, tops).to(EXACT)
        totals, sums = totals * kept, _weighed(kept, sums)
        for u in tl.static_range(UNROLL):
            weights = rescaling(logits[u], tops).to(EXACT)
            totals, sums = totals + weights, _added(sums, weights, values[u])
        done += stride
    row, spill, whole = results_in(tile, rows, spilled, count, long_count, ROWS)
    row, shared = head * queries + row, tile < long_count
    whole &= _wanted(again, row)
    top = top_of(tops, shared, ROWS)
    share = rescaling(tops, to_lanes(top, DEPTH)).to(EXACT)
    total = total_of(totals * share, shared, ROWS)
    result = total_of(_weighed(share, sums), shared, ROWS) / tl.where(total == 0, 1, total)
    log_sum = tl.reshape(top.to(tl.float64) + tl.log(total).to(tl.float64), (ROWS,))
    write(out, row, whole, value_width, VALUE, result)
    tl.store(log_sums + row, log_sum, whole)
    if spills is not None:
        write(spills, head * spill_count + spill, spill >= 0, value_width, VALUE, result)
        tl.store(spilled_sums + head * spill_count + spill, log_sum, spill >= 0)


@launching.launched
def pull_back(
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    long_count: tl.tensor,
    tiles: tl.tensor,
    again: tl.tensor,
    indices: tl.tensor,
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
    spills_a: tl.tensor,
    spills_b: tl.tensor,
    of_logits: tl.tensor,
    own_count: tl.tensor,
    other_count: tl.tensor,
    spill_count: tl.tensor,
    key_width: tl.tensor,
    value_width: tl.tensor,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    UNROLL: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
) -> None:
    """A row's own `a` and `b` are `q` and `g`, or, where there is an `out_b`, `k` and `v`."""
    tile, head = tl.program_id(0) % tiles, (tl.program_id(0) // tiles).to(tl.int64)
    own, start, length, stride = lanes_in(
        tile, starts, lengths, rows, count, long_count, ROWS, DEPTH, UNROLL
    )
    own += head * own_count
    length = tl.where(_wanted(again, own), length, 0)
    a = read(own_a, own, length > 0, key_width, KEY, EXACT)
    b = read(own_b, own, length > 0, value_width, VALUE, EXACT)
    other_a += head * other_count * key_width
    other_b += head * other_count * value_width
    if out_b is None:
        log_sum, centre = (
            tl.load(log_sums + own, length > 0, 0),
            tl.load(centres + own, length > 0, 0),
        )
    sums_a, sums_b = tl.zeros((ROWS * DEPTH, KEY), EXACT), tl.zeros((ROWS * DEPTH, VALUE), EXACT)
    done, longest, factor = 0, tl.max(length), tl.full((), scale, EXACT)
    while done < longest:
        p, left = start + done, length - done
        columns, met_a, met_b = (), (), ()
        for u in tl.static_range(UNROLL):
            columns += (through(indices, p + u * DEPTH, u * DEPTH < left),)
        for u in tl.static_range(UNROLL):
            met_a += (read(other_a, columns[u], u * DEPTH < left, key_width, KEY, EXACT),)
            met_b += (read(other_b, columns[u], u * DEPTH < left, value_width, VALUE, EXACT),)
        for u in tl.static_range(UNROLL):
            on = u * DEPTH < left
            entry = through(order, p + u * DEPTH, on)
            if out_b is not None:
                log_sum = tl.load(log_sums + head * other_count + columns[u], on, 0)
                centre = tl.load(centres + head * other_count + columns[u], on, 0)
            logits = biased(_dots(a, met_a[u]) * factor, bias, head % cycle * nnz + entry, on)
            weights = weights_of(logits, log_sum)
            slopes = _weighed(weights, _dots(b, met_b[u]) - centre)
            sums_a = _added(sums_a, slopes, met_a[u])
            if out_b is not None:
                sums_b = _added(sums_b, weights, met_b[u])
            if of_logits is not None:
                tl.store(of_logits + head * nnz + entry, slopes, on)
        done += stride
    row, spill, whole = results_in(tile, rows, spilled, count, long_count, ROWS)
    row, aside, shared = head * own_count + row, head * spill_count + spill, tile < long_count
    whole &= _wanted(again, row)
    total_a = total_of(sums_a, shared, ROWS) * factor
    write(out_a, row, whole, key_width, KEY, total_a)
    if spills_a is not None:
        write(spills_a, aside, spill >= 0, key_width, KEY, total_a)
    if out_b is not None:
        total_b = total_of(sums_b, shared, ROWS)
        write(out_b, row, whole, value_width, VALUE, total_b)
        if spills_b is not None:
            write(spills_b, aside, spill >= 0, value_width, VALUE, total_b)
