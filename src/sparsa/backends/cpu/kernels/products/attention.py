"""Attention and its gradient. Each block of rows goes through all steps while it is in cache."""

import math
from typing import Any, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.precision import (
    in_double,
    needs_double,
)
from sparsa.backends.cpu.kernels.products.locality import aligned_rows, is_distant
from sparsa.backends.cpu.kernels.products.sddmm import SddmmPlan, plan_sddmm, sddmm_rows
from sparsa.backends.cpu.kernels.products.segmented import Segmented
from sparsa.backends.cpu.kernels.products.spmm import SpmmPlan, is_narrow, plan_spmm, spmm_rows
from sparsa.backends.cpu.kernels.reductions.softmax import softmax_grad_rows, softmax_rows
from sparsa.backends.cpu.kernels.structure.long_rows import has_long_sums
from sparsa.backends.cpu.runtime.buffers import Array, Buffer, share
from sparsa.backends.cpu.runtime.kernel import inline, kernel
from sparsa.backends.cpu.simd.access import load_some, store
from sparsa.backends.cpu.simd.arithmetic import add
from sparsa.backends.cpu.simd.comparing import where_equal
from sparsa.backends.cpu.simd.vectors import Shape, shape_for, size, splat
from sparsa.dense.arrays import astype
from sparsa.dense.dtypes import accumulator
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout
from sparsa.tuning import ATTENTION_BLOCK_ENTRIES


class _Inputs(NamedTuple):
    """The operands of some heads."""

    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    bias: np.ndarray | None
    scale: float


class _Gathered(NamedTuple):
    """The keys or the values, whose rows lie `stride` apart, and how SDDMM and SpMM read them."""

    rows: Array
    stride: int
    sddmm: SddmmPlan
    spmm: SpmmPlan


class _Softmax(NamedTuple):
    """The `weights` are the softmax of scale[0] * (q . k) + bias[head % cycle]."""

    q: Array
    scale: Array
    bias: Array
    cycle: int
    heads: int
    weights: Array
    shape: Shape


class _Backward(NamedTuple):
    """The gradients of the result, which is known, and of the products `q . k` and the bias."""

    g: Array
    slopes: Array
    dbias: Array


def attention(
    layout: Layout,
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    bias: np.ndarray | None,
    scale: float,
) -> np.ndarray:
    if needs_double(q.dtype, dot=q.shape[2]):
        return in_double(q.dtype, attention, layout, q, k, v, bias, scale)
    out = empty((len(q), layout.count, v.shape[2]), q.dtype)
    if not (layout.nnz and out.size):
        out.fill(0)
        return out
    bias = None if bias is None else contiguous(bias)
    for heads in _rounds(layout, k, v, bias):
        inputs = _Inputs(q[heads], k[heads], v[heads], _of_heads(bias, heads), scale)
        _attend(layout, inputs, None, out[heads])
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
    if needs_double(q.dtype, terms=sharing, dot=max(q.shape[2], v.shape[2])):
        arguments = layout, g, q, k, v, bias, scale, of_bias
        gradients = in_double(accumulator(q.dtype), attention_grad, *arguments)
        return *(astype(x, q.dtype) for x in gradients[:3]), *gradients[3:]
    dq, dk, dv = results = tuple(empty(x.shape, x.dtype) for x in (q, k, v))
    dbias = np.zeros(bias.shape, bias.dtype) if of_bias and bias is not None else None
    if layout.nnz and g.size:
        bias = None if bias is None else contiguous(bias)
        for heads in _rounds(layout, k, v, bias):
            inputs = _Inputs(
                contiguous(q[heads]), k[heads], v[heads], _of_heads(bias, heads), scale
            )
            slopes = empty((len(inputs.q), layout.nnz), accumulator(q.dtype))
            backward = _Backward(contiguous(g[heads]), slopes, _of_heads(dbias, heads))
            weights = _attend(layout, inputs, backward, dq[heads])
            _weigh(layout.T, slopes, inputs.q, dk[heads])
            _weigh(layout.T, weights, backward.g, dv[heads])
    else:
        for result in results:
            result.fill(0)
    return results if dbias is None else (*results, dbias)


def _rounds(layout: Layout, k: np.ndarray, v: np.ndarray, bias: Any) -> list[slice]:
    """Runs of heads that fit in cache. Each is whole cycles of `bias`, or lies within one."""
    step = tuning.ATTENTION_ROUND_BYTES // (k[0].nbytes + v[0].nbytes + 8 * layout.nnz) or 1
    cycle = 1 if bias is None else len(bias)
    step = step - step % cycle if step >= cycle else math.gcd(step, cycle)
    return [slice(head, head + step) for head in range(0, len(k), step)]


def _of_heads(bias: np.ndarray | None, heads: slice) -> np.ndarray | None:
    return None if bias is None else bias[heads.start % len(bias) :][: heads.stop - heads.start]


def _weigh(layout: Layout, weights: Any, x: np.ndarray, out: np.ndarray) -> None:
    plan_spmm(layout, len(x), x.shape[2], x.dtype, weighing=True)(weights, x, out)


def _attend(
    layout: Layout, inputs: _Inputs, backward: _Backward | None, out: np.ndarray
) -> np.ndarray:
    """Fill `out` with the attention or, going `backward`, with the gradient of `q`.

    Returns the weights.
    """
    q, k, v, bias, scale = inputs
    heads, exact = len(q), accumulator(q.dtype)
    weights, cycle = empty((heads, layout.nnz), exact), 1 if bias is None else len(bias)
    scales, shape = np.array([scale], exact), shape_for(exact)
    softmax = _Softmax(contiguous(q), scales, bias, cycle, heads, weights, shape)
    distant = is_distant(layout, k[0].nbytes + v[0].nbytes)
    keys, values = (_gathered(x, weights.size, distant) for x in (k, v))
    row = (k.shape[2] + v.shape[2]) * q.itemsize
    work = heads * (layout.nnz + 8 * layout.count) * (6 + row // 64)
    # Long rows must be cut into segments, so their last step is left to a separate SpMM.
    a, fused = Segmented(layout.indptr, layout.indices), None if has_long_sums(layout) else out
    _attention(layout.count, layout.indptr, work, a, keys, values, softmax, backward, fused)
    if fused is None:
        factors, x = (weights, v) if backward is None else (backward.slopes, k)
        _weigh(layout, factors, x, out)
    return weights


def _gathered(x: np.ndarray, reads: int, distant: bool) -> _Gathered:
    rows, width = aligned_rows(x, reads), x.shape[2]
    sddmm = plan_sddmm(x.dtype, width, distant)
    interleaved = is_narrow(sddmm.shape) and not distant
    spmm = SpmmPlan(1, width, sddmm.shape, distant, interleaved, uneven=False, weighing=True)
    return _Gathered(rows, rows.shape[2], sddmm, spmm)


@inline
def _logits(
    start: int, stop: int, dots: Buffer, scale: Any, bias: Buffer | None, shape: Shape
) -> None:
    """Turn the `dots` into logits. A bias of minus infinity overrides even an infinite product."""
    zeros = splat(shape, 0)
    for p in range(start, stop, size(shape)):
        logits = load_some(dots, p, stop - p, zeros) * scale
        if bias is not None:
            added = load_some(bias, p, stop - p, zeros)
            logits = where_equal(added, -np.inf, added, add(logits, added))
        store(dots, p, stop - p, logits)


@inline
def _logits_grad(
    start: int, stop: int, slopes: Buffer, scale: Any, dbias: Buffer | None, shape: Shape
) -> None:
    """Turn the `slopes` of the logits into those of the products, and add them to `dbias`."""
    zeros = splat(shape, 0)
    for p in range(start, stop, size(shape)):
        slope = load_some(slopes, p, stop - p, zeros)
        store(slopes, p, stop - p, slope * scale)
        if dbias is not None:
            store(dbias, p, stop - p, add(load_some(dbias, p, stop - p, zeros), slope))


@kernel
def _attention(
    first: int,
    last: int,
    thread: int,
    a: Segmented,
    keys: _Gathered,
    values: _Gathered,
    softmax: _Softmax,
    backward: _Backward | None,
    outs: Buffer | None,
) -> None:
    """Heads that share a bias add to its gradient in turn, so that sum has a fixed order."""
    indptr, heads, cycle, shape = a.indptr, softmax.heads, softmax.cycle, softmax.shape
    for head in range(heads):
        q, weights = share(softmax.q, head, heads), share(softmax.weights, head, heads)
        k, v = share(keys.rows, head, heads), share(values.rows, head, heads)
        bias, out = share(softmax.bias, head % cycle, cycle), share(outs, head, heads)
        end = first
        while end < last:
            begin, end = end, end + 1
            while end < last and indptr[end] - indptr[begin] < ATTENTION_BLOCK_ENTRIES:
                end += 1
            sddmm_rows(begin, end, 0, a, q, k, keys.stride, weights, keys.sddmm)
            _logits(indptr[begin], indptr[end], weights, softmax.scale[0], bias, shape)
            softmax_rows(begin, end, 0, indptr, weights, weights, 1, shape)
            if backward is not None:
                g, slopes = share(backward.g, head, heads), share(backward.slopes, head, heads)
                dbias = share(backward.dbias, head % cycle, cycle)
                sddmm_rows(begin, end, 0, a, g, v, values.stride, slopes, values.sddmm)
                softmax_grad_rows(begin, end, 0, indptr, weights, slopes, slopes, shape)
                _logits_grad(indptr[begin], indptr[end], slopes, softmax.scale[0], dbias, shape)
                if outs is not None:
                    spmm_rows(begin, end, 0, a, slopes, k, keys.stride, out, None, keys.spmm)
            elif outs is not None:
                spmm_rows(begin, end, 0, a, weights, v, values.stride, out, None, values.spmm)
