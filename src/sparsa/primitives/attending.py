"""Fused attention, on a `layout` without an `order` that all heads share.

`q` is (heads, rows, width), `k` is (heads, columns, width) and `v` is (heads, columns, any width),
all of one real floating dtype, and the width of `q` is at least 1. `bias` is None, or else
(cycle, nnz) in the dtype that theirs accumulates in, where `cycle` divides `heads`.
"""

from collections.abc import Sequence
from typing import Any

from sparsa import arrays, backends, dtypes, frameworks
from sparsa.arrays import Array
from sparsa.layout import Layout
from sparsa.primitives.gradients import run
from sparsa.primitives.heads import head_sddmm, head_spmm
from sparsa.primitives.softmax import segment_softmax, segment_softmax_grad
from sparsa.primitives.values import segment_sum, spread


def attention(
    layout: Layout, scale: float, q: Array, k: Array, v: Array, bias: Array | None = None
) -> Array:
    """out[h, i] = sum of weights[h, p] * v[h, j] over the entries p = (i, j).

    The weights are the softmax within each row of scale * q[h, i] . k[h, j] + bias[h % cycle, p].
    That is minus infinity wherever the bias is. An entry of weight 0 takes no part, here or in a
    gradient.
    """
    if type(q) in backends.PLAIN:
        return backends.of(q).attention(layout, q, k, v, bias, scale)
    operands = (q, k, v) if bias is None else (q, k, v, bias)

    def pullback(gradients: Sequence[Array], needed: Sequence[bool], *kept: Array) -> list[Any]:
        found = attention_grad(layout, scale, any(needed[3:]), gradients[0], *kept)
        return [found[place] if need else None for place, need in enumerate(needed)]

    call = frameworks.Call(
        lambda *given: (attention(layout, scale, *given),),
        [((q.shape[0], layout.count, v.shape[2]), arrays.dtype_of(q))],
        pullback,
        range(len(operands)),
    )
    return run(call, operands)[0]


def attention_grad(
    layout: Layout,
    scale: float,
    of_bias: bool,
    g: Array,
    q: Array,
    k: Array,
    v: Array,
    bias: Array | None = None,
) -> tuple[Array, ...]:
    """The gradients of `q`, `k`, `v` and, if `of_bias`, `bias`, given that of the result, `g`.

    The weights are computed anew, so nothing of their size is held between the two passes.
    """
    if type(q) in backends.PLAIN:
        return backends.of(q).attention_grad(layout, g, q, k, v, bias, scale, of_bias)
    operands = (g, q, k, v) if bias is None else (g, q, k, v, bias)

    def pullback(gradients: Sequence[Array], needed: Sequence[bool], *kept: Array) -> list[Any]:
        found = zip(_second_order(layout, scale, gradients, kept), kept, needed, strict=False)
        return [arrays.astype(d, arrays.dtype_of(x)) if need else None for d, x, need in found]

    call = frameworks.Call(
        lambda *given: attention_grad(layout, scale, of_bias, *given),
        [(tuple(x.shape), arrays.dtype_of(x)) for x in operands[1 : 4 + of_bias]],
        pullback,
        range(len(operands)),
    )
    return run(call, operands)


def _second_order(
    layout: Layout, scale: float, gradients: Sequence[Array], operands: Sequence[Array]
) -> list[Array]:
    """The gradients of the `operands` of `attention_grad`, given those of its results."""
    xp, exact = arrays.namespace(operands[0]), dtypes.accumulator(arrays.dtype_of(operands[0]))

    def swapped(x: Array) -> Array:
        return arrays.astype(xp.permute_dims(x, (1, 0, 2)[: x.ndim]), exact)

    def by_cycle(x: Array, bias: Array) -> Array:
        return xp.reshape(x, (layout.nnz, x.shape[1] // (bias.shape[1] or 1), bias.shape[1]))

    def biased(x: Array, bias: list[Array]) -> Array:
        return xp.reshape(by_cycle(x, *bias) + bias[0][:, None], x.shape) if bias else x

    def centred(x: Array) -> Array:
        return x - spread(layout, segment_sum(layout, weights * x))

    g, q, k, v, *bias = map(swapped, operands)
    for_q, for_k, for_v, *for_bias = map(swapped, gradients)
    weights = segment_softmax(layout, biased(scale * head_sddmm(layout, q, k), bias))
    # With these, the first gradient of the logits is `weights * slopes`, and `pull` is its own.
    slopes = centred(head_sddmm(layout, g, v))
    pull = scale * (head_sddmm(layout, for_q, k) + head_sddmm(layout, q, for_k))
    pull = centred(biased(pull, for_bias))
    first, of_slopes = weights * slopes, weights * pull
    second = segment_softmax_grad(layout, weights, slopes * pull + head_sddmm(layout, g, for_v))
    found = [
        head_spmm(layout, weights, for_v) + head_spmm(layout, of_slopes, v),
        scale * (head_spmm(layout, first, for_k) + head_spmm(layout, second, k)),
        scale * (head_spmm(layout.T, first, for_q) + head_spmm(layout.T, second, q)),
        head_spmm(layout.T, of_slopes, g),
        *(xp.sum(by_cycle(second, x), axis=1) for x in bias),
    ]
    return [swapped(x) for x in found]
