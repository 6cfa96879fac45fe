"""Attention at the entries of a `layout`, which has no `order` and which all heads share.

`q` is (heads, rows, width), `k` is (heads, columns, width) and `v` is (heads, columns, any width),
all of one real floating dtype, and the width of `q` is at least 1. `bias` is None, or else
(cycle, nnz) in the dtype that theirs accumulates in, where `cycle` divides `heads`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.primitives.declaration import Derivative, Keeps, Spec, fusion
from sparsa.primitives.layouts import Layout
from sparsa.primitives.products import sddmm, spmm
from sparsa.primitives.softmax import segment_softmax, segment_softmax_grad
from sparsa.primitives.values import segment_sum


def _reverse(needed: Sequence[bool], g: Array, y: None, layout: Layout, *rest: Any) -> Any:
    q, k, v, bias, scale = rest
    return attention_grad(layout, g, q, k, v, bias, scale, any(needed[3:]))


def _forward(t: Sequence[Array], y: Array, layout: Layout, *rest: Any) -> Array:
    """A rule of its own leaves the result to the kernel, which skips the entries of weight 0."""
    *operands, bias, scale = rest
    (q, k, v), (dq, dk, dv) = map(_by_rows, operands), map(_by_rows, t[:3])
    weights, xp = _weights(layout, q, k, bias, scale), arrays.namespace(q)
    slopes = scale * (sddmm(layout, dq, k) + sddmm(layout, q, dk))
    if bias is not None:
        slopes = xp.reshape(_in_cycles(slopes, bias) + t[3].T[:, None], slopes.shape)
    v, dv = (_where_seen(layout.T, weights, x) for x in (v, dv))
    by_weights = spmm(layout, segment_softmax_grad(layout, weights, slopes), v)
    return _by_heads(by_weights + spmm(layout, weights, dv), y)


@fusion(
    operands=("q", "k", "v", "bias"),
    results=lambda layout, q, k, v, *_: Spec((q.shape[0], layout.count, v.shape[2]), q.dtype),
    derivative=Derivative(Keeps.OPERANDS, _reverse, _forward),
)
def attention(
    layout: Layout, q: Array, k: Array, v: Array, bias: Array | None, scale: float
) -> Array:
    """out[h, i] = the sum of weights[h, p] * v[h, j] over the entries p = (i, j).

    The weights are the softmax within each row of scale * q[h, i] . k[h, j] + bias[h % cycle, p].
    That is minus infinity wherever the bias is. A kernel skips the entries of weight 0, here and in
    the gradient, so that an infinite or NaN `v` does not show through them.
    """
    weights = _weights(layout, _by_rows(q), _by_rows(k), bias, scale)
    return _by_heads(spmm(layout, weights, _where_seen(layout.T, weights, _by_rows(v))), q)


@fusion(
    operands=("g", "q", "k", "v", "bias"),
    several=True,
    results=lambda layout, g, q, k, v, bias, scale, of_bias: [q, k, v, bias][: 3 + of_bias],
)
def attention_grad(
    layout: Layout,
    g: Array,
    q: Array,
    k: Array,
    v: Array,
    bias: Array | None,
    scale: float,
    of_bias: bool,
) -> tuple[Array, ...]:
    """The gradients of `q`, `k`, `v` and, if `of_bias`, `bias`, given that of the result, `g`.

    The weights are computed anew, so nothing of their size is held between the two passes.
    """
    like, (g, q, k, v) = q, map(_by_rows, (g, q, k, v))
    weights = _weights(layout, q, k, bias, scale)
    g, q = (_where_seen(layout, weights, x) for x in (g, q))
    k, v = (_where_seen(layout.T, weights, x) for x in (k, v))
    of_logits = segment_softmax_grad(layout, weights, sddmm(layout, g, v))
    gradients = (
        _by_heads(scale * spmm(layout, of_logits, k), like),
        _by_heads(scale * spmm(layout.T, of_logits, q), like),
        _by_heads(spmm(layout.T, weights, g), like),
    )
    if not of_bias:
        return gradients
    return *gradients, arrays.namespace(q).sum(_in_cycles(of_logits, bias), axis=1).T


def _weights(layout: Layout, q: Array, k: Array, bias: Array | None, scale: float) -> Array:
    logits = scale * sddmm(layout, q, k)
    if bias is not None:
        xp, offsets = arrays.namespace(q), bias.T[:, None]
        biased = xp.where(offsets == -np.inf, offsets, _in_cycles(logits, bias) + offsets)
        logits = xp.reshape(biased, logits.shape)
    return segment_softmax(layout, logits)


def _where_seen(rows: Layout, weights: Array, x: Array) -> Array:
    """`x`, with zeros in the `rows` that have no weight. Padding there may be infinite or NaN."""
    seen = segment_sum(rows, arrays.detached(weights)) != 0
    return arrays.apply(np.where, seen[:, :, None], x, 0)


def _in_cycles(x: Array, bias: Array) -> Array:
    """(nnz, heads) as (nnz, repeats, cycle)."""
    cycle = len(bias)
    return arrays.namespace(x).reshape(x, (len(x), x.shape[1] // (cycle or 1), cycle))


def _by_rows(x: Array) -> Array:
    """(heads, rows, width) as (rows, heads, width), in the dtype that it accumulates in."""
    swapped = arrays.namespace(x).permute_dims(x, (1, 0, 2))
    return arrays.astype(swapped, dtypes.accumulator(arrays.dtype_of(x)))


def _by_heads(x: Array, like: Array) -> Array:
    """The reverse of `_by_rows`, to the dtype of `like`."""
    return arrays.astype(arrays.namespace(x).permute_dims(x, (1, 0, 2)), arrays.dtype_of(like))
