"""Fused attention. Nothing of the size of the scores is written, except a bias's gradient."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsa.backends.cuda import launching
from sparsa.backends.cuda.folding import Terms, fold
from sparsa.backends.cuda.launching import TYPES, accumulator, tile
from sparsa.backends.cuda.passing import Rows, primitive
from sparsa.backends.cuda.segments import Level, levels_of, segments_in, through
from sparsa.backends.cuda.softmax import INFINITY, finite_or_zero, weights_of


def _shared(
    level: Level, q: Tensor, v: Tensor, bias: Tensor | None, scale: float
) -> tuple[int, dict[str, Any]]:
    """The number of programs, and the arguments that both kernels take."""
    exact = accumulator(q.dtype)
    keyed, valued = (triton.next_power_of_2(max(x.shape[2], 1)) for x in (q, v))
    rows, depth = tile(len(level.rows), level.places, 2 * max(keyed, valued))
    return triton.cdiv(len(level.rows), rows) * len(q), {
        **level.arguments,
        "bias": bias,
        "cycle": 1 if bias is None else len(bias),
        "nnz": level.places,
        # A Python float would reach the kernel as a float32.
        "scale": q.new_full((), scale, dtype=exact),
        "heads": len(q),
        "key_width": q.shape[2],
        "value_width": v.shape[2],
        "EXACT": TYPES[exact],
        "ROWS": rows,
        "DEPTH": depth,
        "KEY": keyed,
        "VALUE": valued,
    }


def _forward(
    layout: Rows, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float, dtype: Any
) -> tuple[Tensor, Tensor]:
    """The result in `dtype`, and the logarithm of each row's sum of exponentials."""
    heads, width = len(q), v.shape[2]
    out = q.new_empty((heads, layout.count, width), dtype=dtype)
    log_sums = q.new_empty((heads, layout.count), dtype=torch.float64)
    operands: dict[str, Any] = {"indices": layout.indices, "q": q, "k": k}
    for level in levels_of(layout):
        spills = q.new_empty((heads, level.spills, width), dtype=accumulator(q.dtype))
        spilled_sums = log_sums.new_empty((heads, level.spills))
        programs, arguments = _shared(level, q, v, bias, scale)
        launching.launch(
            _attend,
            programs,
            **arguments,
            **operands,
            v=v,
            out=out,
            log_sums=log_sums,
            spills=spills if level.spills else None,
            spilled_sums=spilled_sums if level.spills else None,
            queries=layout.count,
            keys=v.shape[1],
            spill_count=level.spills,
        )
        # The segments of a long row are merged by attending to them, with their sums as logits.
        operands, v, bias = dict.fromkeys(operands), spills, spilled_sums
    return out, log_sums


def _contiguous(*given: Any) -> list[Any]:
    return [None if x is None else x.contiguous() for x in given]


@primitive
def attention(
    layout: Rows, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float
) -> Tensor:
    q, k, v, bias = _contiguous(q, k, v, bias)
    return _forward(layout, q, k, v, bias, scale, q.dtype)[0]


@primitive
def attention_grad(
    layout: Rows,
    g: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    scale: float,
    of_bias: bool,
) -> tuple[Tensor, ...]:
    g, q, k, v, bias = _contiguous(g, q, k, v, bias)
    exact = accumulator(q.dtype)
    out, log_sums = _forward(layout, q, k, v, bias, scale, exact)
    centres = out.mul_(g).sum(2)
    del out
    found = [torch.empty_like(x) for x in (q, k, v)]
    logits = q.new_empty((len(q), layout.nnz), dtype=exact) if of_bias else None
    # Once by queries and once by keys, so that each gradient is a sum along one row.
    for rows, own, other, outs in (
        (layout, (q, g), (k, v), found[:1]),
        (layout.T, (k, v), (q, g), found[1:]),
    ):
        first, *later = levels_of(rows)
        spills = [x.new_empty((len(x), first.spills, x.shape[2]), dtype=exact) for x in outs]
        programs, arguments = _shared(first, q, v, bias, scale)
        launching.launch(
            _pull_back,
            programs,
            **arguments,
            **dict(zip(("own_a", "own_b", "other_a", "other_b"), own + other, strict=True)),
            **dict(zip(("out_a", "out_b"), [*outs, None], strict=False)),
            **dict(
                zip(
                    ("spills_a", "spills_b"), [*spills, None] if later else [None] * 2, strict=False
                )
            ),
            indices=rows.indices,
            order=rows.order,
            log_sums=log_sums,
            centres=centres,
            of_logits=logits if rows is layout else None,
            own_count=rows.count,
            other_count=rows.columns,
            spill_count=first.spills,
        )
        for spill, x in zip(spills, outs, strict=True):
            fold("sum", later, Terms(spill.transpose(0, 1)), x.transpose(0, 1), exact)
    if logits is not None and bias is not None:
        found.append(logits.view(len(q) // (len(bias) or 1), *bias.shape).sum(0))
    return tuple(found)


@triton.jit
def _rows(
    x: tl.tensor, i: tl.tensor, on: tl.tensor, width: tl.tensor, LANES: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The addresses of the rows `i` of `x`, on a new last axis, and which of them exist."""
    lanes = tl.arange(0, LANES)
    return x + tl.expand_dims(i, -1) * width + lanes, tl.expand_dims(on, -1) & (lanes < width)


@triton.jit
def _read(
    x: tl.tensor,
    i: tl.tensor,
    on: tl.tensor,
    width: tl.tensor,
    LANES: tl.constexpr,
    EXACT: tl.constexpr,
) -> tl.tensor:
    addresses, inside = _rows(x, i, on, width, LANES)
    return tl.load(addresses, inside, 0).to(EXACT)


@triton.jit
def _write(
    x: tl.tensor,
    i: tl.tensor,
    on: tl.tensor,
    width: tl.tensor,
    LANES: tl.constexpr,
    value: tl.tensor,
) -> None:
    addresses, inside = _rows(x, i, on, width, LANES)
    tl.store(addresses, value.to(x.dtype.element_ty), inside)


@triton.jit
def _biased(logits: tl.tensor, bias: tl.tensor, at: tl.tensor, on: tl.tensor) -> tl.tensor:
    """Minus infinity where not `on`, and wherever the bias is."""
    if bias is not None:
        added = tl.load(bias + at, on, 0)
        logits, on = logits + added, on & (added != -INFINITY)
    return tl.where(on, logits, -INFINITY)


@triton.jit
def _weighed(weights: tl.tensor, x: tl.tensor) -> tl.tensor:
    """The weighted sum over a row's entries, in which one of weight 0 takes no part."""
    return tl.sum(tl.where((weights != 0)[:, :, None], weights[:, :, None] * x, 0), 1)


@launching.launched
def _attend(
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    indices: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    bias: tl.tensor,
    cycle: tl.tensor,
    nnz: tl.tensor,
    scale: tl.tensor,
    out: tl.tensor,
    log_sums: tl.tensor,
    spills: tl.tensor,
    spilled_sums: tl.tensor,
    heads: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    spill_count: tl.tensor,
    key_width: tl.tensor,
    value_width: tl.tensor,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
) -> None:
    """The running sums are rescaled whenever the running maximum rises."""
    program, tiles = tl.program_id(0).to(tl.int64), (count + ROWS - 1) // ROWS
    head = program // tiles
    start, length, row, spill, whole = segments_in(
        program % tiles, starts, lengths, rows, spilled, count, ROWS
    )
    row += head * queries
    if q is not None:
        query = _read(q, row, length > 0, key_width, KEY, EXACT)[:, None, :]
        top = tl.full((ROWS,), -INFINITY, EXACT)
    else:
        top = tl.full((ROWS,), -INFINITY, tl.float64)
    total, sums = tl.zeros((ROWS,), EXACT), tl.zeros((ROWS, VALUE), EXACT)
    done, longest = 0, tl.max(length)
    while done < longest:
        steps = done + tl.arange(0, DEPTH)[None, :]
        p, on = start[:, None] + steps, steps < length[:, None]
        j = head * keys + through(indices, p, on)
        logits = tl.zeros((ROWS, DEPTH), EXACT)
        if q is not None:
            logits = tl.sum(query * _read(k, j, on, key_width, KEY, EXACT), 2) * tl.load(scale)
        logits, earlier = _biased(logits, bias, head % cycle * nnz + p, on), top
        top = tl.maximum(top, tl.max(logits, 1))
        shift = finite_or_zero(top)
        weights = tl.exp(logits - shift[:, None]).to(EXACT)
        kept = tl.exp(earlier - shift).to(EXACT)
        total = total * kept + tl.sum(weights, 1)
        sums = tl.where(kept[:, None] != 0, sums * kept[:, None], 0)
        sums += _weighed(weights, _read(v, j, on, value_width, VALUE, EXACT))
        done += DEPTH
    result = sums / tl.where(total == 0, 1, total)[:, None]
    log_sum = top.to(tl.float64) + tl.log(total).to(tl.float64)
    _write(out, row, whole, value_width, VALUE, result)
    tl.store(log_sums + row, log_sum, whole)
    if spills is not None:
        _write(spills, head * spill_count + spill, spill >= 0, value_width, VALUE, result)
        tl.store(spilled_sums + head * spill_count + spill, log_sum, spill >= 0)


@launching.launched
def _pull_back(
    starts: tl.tensor,
    lengths: tl.tensor,
    rows: tl.tensor,
    spilled: tl.tensor,
    count: tl.tensor,
    indices: tl.tensor,
    order: tl.tensor,
    own_a: tl.tensor,
    own_b: tl.tensor,
    other_a: tl.tensor,
    other_b: tl.tensor,
    bias: tl.tensor,
    cycle: tl.tensor,
    nnz: tl.tensor,
    scale: tl.tensor,
    log_sums: tl.tensor,
    centres: tl.tensor,
    out_a: tl.tensor,
    out_b: tl.tensor,
    spills_a: tl.tensor,
    spills_b: tl.tensor,
    of_logits: tl.tensor,
    heads: tl.tensor,
    own_count: tl.tensor,
    other_count: tl.tensor,
    spill_count: tl.tensor,
    key_width: tl.tensor,
    value_width: tl.tensor,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
) -> None:
    """A row's own `a` and `b` are `q` and `g`, or, where there is an `out_b`, `k` and `v`."""
    program, tiles = tl.program_id(0).to(tl.int64), (count + ROWS - 1) // ROWS
    head = program // tiles
    start, length, row, spill, whole = segments_in(
        program % tiles, starts, lengths, rows, spilled, count, ROWS
    )
    row += head * own_count
    a = _read(own_a, row, length > 0, key_width, KEY, EXACT)[:, None, :]
    b = _read(own_b, row, length > 0, value_width, VALUE, EXACT)[:, None, :]
    sums_a, sums_b = tl.zeros((ROWS, KEY), EXACT), tl.zeros((ROWS, VALUE), EXACT)
    done, longest, factor = 0, tl.max(length), tl.load(scale)
    while done < longest:
        steps = done + tl.arange(0, DEPTH)[None, :]
        p, on = start[:, None] + steps, steps < length[:, None]
        j, entry = head * other_count + through(indices, p, on), through(order, p, on)
        query = j if out_b is not None else tl.broadcast_to(row[:, None], (ROWS, DEPTH))
        met_a = _read(other_a, j, on, key_width, KEY, EXACT)
        met_b = _read(other_b, j, on, value_width, VALUE, EXACT)
        logits = _biased(tl.sum(a * met_a, 2) * factor, bias, head % cycle * nnz + entry, on)
        weights = weights_of(logits, tl.load(log_sums + query, on, 0))
        slopes = tl.sum(b * met_b, 2) - tl.load(centres + query, on, 0)
        slopes = tl.where(weights != 0, weights * slopes, 0)
        sums_a += _weighed(slopes, met_a)
        if out_b is not None:
            sums_b += _weighed(weights, met_b)
        if of_logits is not None:
            tl.store(of_logits + head * nnz + entry, slopes, on)
        done += DEPTH
    aside = head * spill_count + spill
    _write(out_a, row, whole, key_width, KEY, sums_a * factor)
    if spills_a is not None:
        _write(spills_a, aside, spill >= 0, key_width, KEY, sums_a * factor)
    if out_b is not None:
        _write(out_b, row, whole, value_width, VALUE, sums_b)
    if spills_b is not None:
        _write(spills_b, aside, spill >= 0, value_width, VALUE, sums_b)
