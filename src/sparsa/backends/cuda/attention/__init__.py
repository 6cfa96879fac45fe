"""Fused attention. Nothing of the size of the scores is written, except a bias's gradient."""

from itertools import zip_longest
from typing import Any

import torch
import triton
from torch import Tensor

from sparsa.backends.cuda import tiles
from sparsa.backends.cuda.attention import blocks, blockwise, entrywise
from sparsa.backends.cuda.elements import TYPES, accumulator
from sparsa.backends.cuda.folding import Terms, fold
from sparsa.backends.cuda.launching import Recording, recorded
from sparsa.backends.cuda.passing import Rows, on_tensors
from sparsa.backends.cuda.segments import Level, levels_of, uncut

NARROWEST = 16  # of a product on the matrix units


@on_tensors
def attention(
    layout: Rows, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float
) -> Tensor:
    return _forward(layout, *_contiguous(q, k, v, bias), scale, q.dtype)[0]


@on_tensors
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
    out, log_sums = _forward(layout, q, k, v, bias, scale, accumulator(q.dtype))
    centres = out.mul_(g).sum(2)
    del out
    found = _backward(layout, g, q, k, v, bias, log_sums, centres, scale, of_bias)
    if bias is None or not of_bias:
        return found
    return *found[:3], found[3].view(len(q) // (len(bias) or 1), *bias.shape).sum(0)


def _contiguous(*given: Any) -> list[Any]:
    return [None if x is None else x.contiguous() for x in given]


@recorded
def _forward(
    run: Recording,
    layout: Rows,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    scale: float,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """The result in `dtype`, and the logarithm of each row's sum of exponentials."""
    heads, width = len(q), v.shape[2]
    out = run.empty((heads, layout.count, width), dtype)
    log_sums = run.empty((heads, layout.count), torch.float64)
    given = _shared(layout, q, v, bias, scale)
    given |= {"q": q, "k": k, "v": v, "out": out, "log_sums": log_sums}
    given |= {"queries": layout.count, "keys": v.shape[1]}
    levels = _by_blocks(run, blockwise.attend, layout, q, v, given)
    given["indices"] = layout.indices
    for level in levels:
        spills = sums = None
        if level.spills:
            spills = run.empty((heads, level.spills, width), accumulator(q.dtype))
            sums = run.empty((heads, level.spills), torch.float64)
        _by_entries(
            run, entrywise.attend, level, q, given | {"spills": spills, "spilled_sums": sums}
        )
        # The segments of a long row are merged by attending to them, with their sums as logits.
        given |= {"indices": None, "q": None, "k": None, "v": spills, "bias": sums}
        given |= {"keys": level.spills, "nnz": level.spills, "cycle": heads}
    return out, log_sums


@recorded
def _backward(
    run: Recording,
    layout: Rows,
    g: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
    log_sums: Tensor,
    centres: Tensor,
    scale: float,
    of_logits: bool,
) -> tuple[Tensor, ...]:
    """The gradients of `q`, `k` and `v`, and if asked of the logits."""
    exact = accumulator(q.dtype)
    found = [run.empty(x.shape, x.dtype) for x in (q, k, v)]
    logits = run.empty((len(q), layout.nnz), exact) if of_logits else None
    # Once by queries and once by keys, so that each gradient is a sum along one row.
    for rows, operands, outs in (
        (layout, (q, g, k, v), found[:1]),
        (layout.T, (k, v, q, g), found[1:]),
    ):
        given = _shared(rows, q, v, bias, scale)
        given.update(zip(("own_a", "own_b", "other_a", "other_b"), operands, strict=True))
        given.update(zip_longest(("out_a", "out_b"), outs))
        given |= {"order": rows.order, "log_sums": log_sums, "centres": centres}
        given |= {"own_count": rows.count, "other_count": rows.columns}
        given["of_logits"] = logits if rows is layout else None
        first, *later = _by_blocks(run, blockwise.pull_back, rows, q, v, given)
        spills = [run.empty((len(x), first.spills, x.shape[2]), exact) for x in outs if later]
        given.update(zip_longest(("spills_a", "spills_b"), spills), indices=rows.indices)
        _by_entries(run, entrywise.pull_back, first, q, given)
        for spill, x in zip(spills, outs, strict=False):
            fold(run, "sum", later, Terms(spill.transpose(0, 1)), x.transpose(0, 1), exact)
    return tuple(found) if logits is None else (*found, logits)


def _shared(
    layout: Rows, q: Tensor, v: Tensor, bias: Tensor | None, scale: float
) -> dict[str, Any]:
    """The arguments that all the kernels take."""
    return {
        "again": None,
        "bias": bias,
        "cycle": 1 if bias is None else len(bias),
        "nnz": layout.nnz,
        "scale": scale,
        "key_width": q.shape[2],
        "value_width": v.shape[2],
        "KEY": triton.next_power_of_2(q.shape[2]),
        "VALUE": triton.next_power_of_2(max(v.shape[2], 1)),
    }


def _by_blocks(
    run: Recording, kernel: Any, layout: Rows, q: Tensor, v: Tensor, given: dict[str, Any]
) -> list[Level]:
    """Launch `kernel` if blocks pay, and give the levels of what is left to do by entries."""
    widths = {name: max(given[name], NARROWEST) for name in ("KEY", "VALUE")}
    found = blocks.blocks_for(layout, max(widths.values()), q.itemsize) if v.shape[2] else None
    if found is None:
        return levels_of(layout)
    given["again"] = run.empty((len(q), layout.count), torch.bool)
    run.launch(
        kernel,
        len(found.bands) * len(q),
        **found._asdict() | given | widths,
        heads=len(q),
        BAND=blocks.BAND,
        SPAN=blocks.SPAN,
    )
    return [uncut(layout)]


def _by_entries(
    run: Recording, kernel: Any, level: Level, q: Tensor, given: dict[str, Any]
) -> None:
    width, gradient = max(given["KEY"], given["VALUE"]), kernel is entrywise.pull_back
    segments = level.tiled(tiles.of_attention(level.places, len(q), width, q.itemsize, gradient))
    run.launch(
        kernel,
        segments["tiles"] * len(q),
        **segments | given,
        spill_count=level.spills,
        EXACT=TYPES[accumulator(q.dtype)],
    )
