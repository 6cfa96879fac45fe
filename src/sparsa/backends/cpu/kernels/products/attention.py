"""Attention and its gradient. Each block of rows goes through all steps while it is in cache."""

import math
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import in_double, is_single
from sparsa.backends.cpu.kernels.products.locality import aligned_rows, is_distant
from sparsa.backends.cpu.kernels.products.sddmm import sddmm_rows
from sparsa.backends.cpu.kernels.products.spmm import is_narrow, plan_spmm, spmm_rows
from sparsa.backends.cpu.kernels.reductions.softmax import softmax_grad_rows, softmax_rows
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_sums
from sparsa.backends.cpu.runtime.buffers import Buffer, share
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.comparing import where_equal
from sparsa.backends.cpu.simd.vectors import Shape, part_for, shape_for, size, splat, strip_for
from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import accumulator
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout
from sparsa.tuning import ATTENTION_BLOCK_ENTRIES


def attention(
    layout: Layout,
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    bias: np.ndarray | None,
    scale: float,
) -> np.ndarray:
    if q.shape[2] > tuning.LONGEST_DOT and is_single(q.dtype):
        return in_double(q.dtype, attention, layout, q, k, v, bias, scale)
    out = empty((len(q), layout.count, v.shape[2]), q.dtype)
    if not (layout.nnz and out.size):
        out.fill(0)
        return out
    bias = None if bias is None else contiguous(bias)
    for heads in _rounds(layout, k, v, bias):
        operands = q[heads], k[heads], v[heads], _of_heads(bias, heads), scale
        _attend(layout, *operands, None, None, out[heads])
    return out


def attention_grad(
    layout: Layout,
    g: np.ndarray,
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    bias: np.ndarray | None,
    scale: float,
    of_bias: bool,
) -> tuple[np.ndarray, ...]:
    sharing = len(q) // (len(bias) or 1) if of_bias and bias is not None else 0
    long = sharing > tuning.LONGEST_SUM or max(q.shape[2], v.shape[2]) > tuning.LONGEST_DOT
    if long and is_single(q.dtype):
        given = layout, g, q, k, v, bias, scale, of_bias
        found = in_double(accumulator(q.dtype), attention_grad, *given)
        return *(astype(x, q.dtype) for x in found[:3]), *found[3:]
    dq, dk, dv = results = tuple(empty(x.shape, x.dtype) for x in (q, k, v))
    dbias = np.zeros(bias.shape, bias.dtype) if of_bias and bias is not None else None
    if layout.nnz and g.size:
        bias = None if bias is None else contiguous(bias)
        for heads in _rounds(layout, k, v, bias):
            queries, slopes_in = contiguous(q[heads]), contiguous(g[heads])
            operands = queries, k[heads], v[heads], _of_heads(bias, heads), scale, slopes_in
            weights, slopes = _attend(layout, *operands, _of_heads(dbias, heads), dq[heads])
            _weigh(layout.T, slopes, queries, dk[heads])
            _weigh(layout.T, weights, slopes_in, dv[heads])
    else:
        for result in results:
            result.fill(0)
    return results if dbias is None else (*results, dbias)


def _rounds(layout: Layout, k: np.ndarray, v: np.ndarray, bias: Any) -> list[slice]:
    """Runs of heads, each of which is whole cycles of `bias` or lies within one."""
    step = tuning.ATTENTION_ROUND_BYTES // (k[0].nbytes + v[0].nbytes + 8 * layout.nnz) or 1
    cycle = 1 if bias is None else len(bias)
    step = step - step % cycle if step >= cycle else math.gcd(step, cycle)
    return [slice(head, head + step) for head in range(0, len(k), step)]


def _of_heads(bias: np.ndarray | None, heads: slice) -> np.ndarray | None:
    return None if bias is None else bias[heads.start % len(bias) :][: heads.stop - heads.start]


def _weigh(layout: Layout, weights: Any, x: np.ndarray, out: np.ndarray) -> None:
    plan_spmm(layout, len(x), x.shape[2], x.dtype, weighing=True)(weights, x, out)


def _attend(
    layout: Layout,
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    bias: np.ndarray | None,
    scale: float,
    g: np.ndarray | None,
    dbias: np.ndarray | None,
    out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Fill `out` with the attention or, given its gradient `g`, with the gradient of `q`.

    Returns the weights and, given `g`, the gradient of the products of `q` and `k`.
    """
    heads, exact, widths = len(q), accumulator(q.dtype), (k.shape[2], v.shape[2])
    weights = empty((heads, layout.nnz), exact)
    slopes = None if g is None else empty(weights.shape, exact)
    factors, summed = (weights, v) if g is None else (slopes, k)
    fused = not has_long_sums(layout)  # only SpMM's own plan cuts long rows up
    k, v = (aligned_rows(x, weights.size) for x in (k, v))
    k_strip, v_strip = (strip_for(q.dtype, width) for width in widths)
    distant = is_distant(layout, k[0].nbytes + v[0].nbytes)
    _attention(
        layout.count,
        layout.indptr,
        heads * (layout.nnz + 8 * layout.count) * (6 + sum(widths) * q.itemsize // 64),
        *(layout.indptr, layout.indices, heads, contiguous(q), np.array([scale], exact)),
        *(bias, 1 if bias is None else len(bias), g, dbias, weights, slopes),
        *(out if fused else None, distant, shape_for(exact)),
        *_rows(k, widths[0], k_strip, distant),
        *_rows(v, widths[1], v_strip, distant),
    )
    if not fused:
        _weigh(layout, factors, summed, out)
    return weights, slopes


def _rows(x: np.ndarray, width: int, strip: Shape, distant: bool) -> tuple[Any, ...]:
    """What SDDMM and SpMM need to know about an operand whose rows they gather."""
    whole, interleaved = width <= strip.vector.size, is_narrow(strip) and not distant
    return x, width, x.shape[2], whole, interleaved, strip, part_for(x.dtype, width)


@inline
def _dots(block: tuple[Any, ...], own: Buffer, rows: tuple[Any, ...], out: Buffer) -> None:
    first, last, indptr, indices, distant = block
    x, width, stride, whole, _, strip, part = rows
    sddmm_rows(
        first, last, 0, indptr, None, indices, None, own, x, out, width, stride,
        distant, whole, strip, part,
    )  # fmt: skip


@inline
def _sums(block: tuple[Any, ...], weights: Buffer, rows: tuple[Any, ...], out: Buffer) -> None:
    first, last, indptr, indices, distant = block
    x, width, stride, _, interleaved, strip, _ = rows
    spmm_rows(
        first, last, 0, indptr, None, indices, None, weights, x, out, None, 1, width, stride,
        False, distant, False, interleaved, False, False, True, strip,
    )  # fmt: skip


@inline
def _logits(
    start: int, stop: int, dots: Buffer, scale: Any, bias: Buffer | None, shape: Shape
) -> None:
    nothing = splat(shape, 0)
    for p in range(start, stop, size(shape)):
        logits = load_some(dots, p, stop - p, nothing) * scale
        if bias is not None:
            added = load_some(bias, p, stop - p, nothing)
            logits = where_equal(added, -np.inf, added, add(logits, added))
        store(dots, p, stop - p, logits)


@inline
def _logits_grad(
    start: int, stop: int, slopes: Buffer, scale: Any, dbias: Buffer | None, shape: Shape
) -> None:
    """Turn the `slopes` of the logits into those of the dot products, and add up the bias's."""
    nothing = splat(shape, 0)
    for p in range(start, stop, size(shape)):
        found = load_some(slopes, p, stop - p, nothing)
        store(slopes, p, stop - p, found * scale)
        if dbias is not None:
            store(dbias, p, stop - p, add(load_some(dbias, p, stop - p, nothing), found))


@kernel
def _attention(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    heads: int,
    q: Buffer,
    scale: Buffer,
    bias: Buffer | None,
    biases: int,
    g: Buffer | None,
    dbias: Buffer | None,
    all_weights: Buffer,
    all_slopes: Buffer | None,
    out: Buffer | None,
    distant: bool,
    shape: Shape,
    k: Buffer,
    k_width: int,
    k_stride: int,
    k_whole: bool,
    k_interleaved: bool,
    k_strip: Shape,
    k_part: Shape,
    v: Buffer,
    v_width: int,
    v_stride: int,
    v_whole: bool,
    v_interleaved: bool,
    v_strip: Shape,
    v_part: Shape,
) -> None:
    """Heads that share a bias add to its gradient in turn, so the sum has a fixed order."""
    for head in range(heads):
        keys = share(k, head, heads), k_width, k_stride, k_whole, k_interleaved, k_strip, k_part
        values = share(v, head, heads), v_width, v_stride, v_whole, v_interleaved, v_strip, v_part
        weights, slopes = share(all_weights, head, heads), share(all_slopes, head, heads)
        own_bias, own_dbias = (
            share(bias, head % biases, biases),
            share(dbias, head % biases, biases),
        )
        end = first
        while end < last:
            begin, end = end, end + 1
            while end < last and indptr[end] - indptr[begin] < ATTENTION_BLOCK_ENTRIES:
                end += 1
            block = begin, end, indptr, indices, distant
            _dots(block, share(q, head, heads), keys, weights)
            _logits(indptr[begin], indptr[end], weights, scale[0], own_bias, shape)
            softmax_rows(begin, end, 0, indptr, weights, weights, 1, shape)
            if g is not None:
                _dots(block, share(g, head, heads), values, slopes)
                softmax_grad_rows(begin, end, 0, indptr, weights, slopes, slopes, shape)
                _logits_grad(indptr[begin], indptr[end], slopes, scale[0], own_dbias, shape)
                if out is not None:
                    _sums(block, slopes, keys, share(out, head, heads))
            elif out is not None:
                _sums(block, weights, values, share(out, head, heads))
