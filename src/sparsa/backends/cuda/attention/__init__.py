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
    gradients = _backward(layout, g, q, k, v, bias, log_sums, centres, scale, of_bias)
    if bias is None or not of_bias:
        return gradients
    return *gradients[:3], gradients[3].view(len(q) // (len(bias) or 1), *bias.shape).sum(0)


def _contiguous(*tensors: Any) -> list[Any]:
    return [None if x is None else x.contiguous() for x in tensors]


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
    shared = _shared(layout, q, v, bias, scale)
    shared |= {"q": q, "k": k, "v": v, "out": out, "log_sums": log_sums}
    shared |= {"queries": layout.count, "keys": v.shape[1]}
    levels = _by_blocks(run, blockwise.attend, layout, q, v, shared)
    shared["indices"] = layout.indices
    for level in levels:
        spills = sums = None
        if level.spills:
            spills = run.empty((heads, level.spills, width), accumulator(q.dtype))
            sums = run.empty((heads, level.spills), torch.float64)
        _by_entries(
            run, entrywise.attend, level, q, shared | {"spills": spills, "spilled_sums": sums}
        )
        # The segments of a long row are merged by attending to them, with their sums as logits.
        shared |= {"indices": None, "q": None, "k": None, "v": spills, "bias": sums}
        shared |= {"keys": level.spills, "nnz": level.spills, "cycle": heads}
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
    gradients = [run.empty(x.shape, x.dtype) for x in (q, k, v)]
    logits = run.empty((len(q), layout.nnz), exact) if of_logits else None
    # Once by queries and once by keys, so that each gradient is a sum along one row.
    for rows, operands, outs in (
        (layout, (q, g, k, v), gradients[:1]),
        (layout.T, (k, v, q, g), gradients[1:]),
    ):
        shared = _shared(rows, q, v, bias, scale)
        shared.update(zip(("own_a", "own_b", "other_a", "other_b"), operands, strict=True))
        shared.update(zip_longest(("out_a", "out_b"), outs))
        shared |= {"order": rows.order, "log_sums": log_sums, "centres": centres}
        shared |= {"own_count": rows.count, "other_count": rows.columns}
        shared["of_logits"] = logits if rows is layout else None
        first, *later = _by_blocks(run, blockwise.pull_back, rows, q, v, shared)
        spills = [run.empty((len(x), first.spills, x.shape[2]), exact) for x in outs if later]
        shared.update(zip_longest(("spills_a", "spills_b"), spills), indices=rows.indices)
        _by_entries(run, entrywise.pull_back, first, q, shared)
        for spill, x in zip(spills, outs, strict=False):
            fold(run, "sum", later, Terms(spill.transpose(0, 1)), x.transpose(0, 1), exact)
    return tuple(gradients) if logits is None else (*gradients, logits)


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
    run: Recording, kernel: Any, layout: Rows, q: Tensor, v: Tensor, shared: dict[str, Any]
) -> list[Level]:
    """Launch `kernel` if blocks pay, and give the levels of what is left to do by entries."""
    widths = {name: max(shared[name], NARROWEST) for name in ("KEY", "VALUE")}
    blocking = blocks.blocks_for(layout, max(widths.values()), q.itemsize) if v.shape[2] else None
    if blocking is None:
        return levels_of(layout)
    shared["again"] = run.empty((len(q), layout.count), torch.bool)
    run.launch(
        kernel,
        len(blocking.bands) * len(q),
        **blocking._asdict() | shared | widths,
        heads=len(q),
        BAND=blocks.BAND,
        SPAN=blocks.SPAN,
    )
    return [uncut(layout)]


def _by_entries(
    run: Recording, kernel: Any, level: Level, q: Tensor, shared: dict[str, Any]
) -> None:
    width, gradient = max(shared["KEY"], shared["VALUE"]), kernel is entrywise.pull_back
    segments = level.tiled(tiles.of_attention(level.places, len(q), width, q.itemsize, gradient))
    run.launch(
        kernel,
        segments["tiles"] * len(q),
        **segments | shared,
        spill_count=level.spills,
        EXACT=TYPES[accumulator(q.dtype)],
    )
