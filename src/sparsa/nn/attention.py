"""Scaled dot-product attention at the entries of a mask."""

import math
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Axes, Shape, broadcast_shapes, broadcasts_to, with_rank
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.dense.arrays import Array
from sparsa.nn.operands import as_dense, as_floats
from sparsa.ops.align.patterns import broadcast_pattern
from sparsa.ops.align.sampling import sample
from sparsa.ops.convert import resplit
from sparsa.ops.operands import as_operand, values_of
from sparsa.ops.shape.transposing import transpose
from sparsa.primitives.declaration import Spec, fusion

ADDITIVE = (
    "a mask selects its nonzero entries. For an additive mask m, of 0 and minus infinity, "
    "pass from_dense(m == 0), or add it to the scores with bias="
)


def attention(
    q: Any, k: Any, v: Any, mask: Any, *, bias: Any = None, scale: float | None = None
) -> Array:
    """Compute scaled dot-product attention at the entries of a sparse mask.

    The result is `softmax(scale * q @ k.mT + bias) @ v`, where the scores that `mask` leaves out
    count as minus infinity. Time and memory are proportional to the entries of the mask, for the
    gradient too.

    Parameters
    ----------
    q : array, shape (..., heads, queries, width)
        The queries. `q`, `k` and `v` must have one real dtype. Their leading axes broadcast, and
        may be absent.
    k : array, shape (..., heads, keys, width)
        The keys.
    v : array, shape (..., heads, keys, value_width)
        The values.
    mask : SparseTensor or Pattern
        A tensor of any dtype selects its nonzero entries, and a pattern all of its positions. It
        broadcasts to the scores, of shape (..., heads, queries, keys), so the shape (batch, 1,
        queries, keys) gives each sample a mask of its own. An additive mask, of 0 and minus
        infinity, is refused: pass that as `bias`.
    bias : SparseTensor or array, optional
        It broadcasts to the scores, and is read only at the entries of the mask.
        `mask.with_values(b)` gives one number for each entry or, if `b` has the shape (nnz, heads),
        one for each head on each entry.
    scale : float, optional
        By default `1 / sqrt(width)`.

    Returns
    -------
    array, shape (..., heads, queries, value_width)
        A query that sees no key, or only scores of minus infinity, gets zeros and a zero gradient.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> q = k = np.zeros((3, 4))
    >>> v = np.array([[2.0], [4.0], [9.0]])
    >>> sparsa.nn.attention(q, k, v, sparsa.nn.causal_mask(3))
    array([[2.],
           [3.],
           [5.]])
    """
    q, k, v = _operands(q, k, v)
    leading = _leading_shape(tuple(q.shape), tuple(k.shape), tuple(v.shape))
    scores = (*leading, q.shape[-2], k.shape[-2])
    scale = _scale(scale, q.shape[-1])
    mask_pattern, selects = _selection(mask, q, scores)
    mask_pattern = mask_pattern._on_device(arrays.device_of(q))
    pattern, origin = broadcast_pattern(mask_pattern, (*mask_pattern.shape[:-2], *scores[-2:]))
    # The leading axes along which the mask varies count as samples, and the others as heads. The
    # masks of the samples form one block diagonal matrix, which all heads share.
    lengths = with_rank(pattern.shape, len(scores))
    samples = tuple(axis for axis in range(len(leading)) if lengths[axis] != 1)
    heads = tuple(axis for axis in range(len(leading)) if lengths[axis] == 1)
    *batch, rows, columns = range(pattern.ndim)
    layout = pattern._layout((*batch, rows), (*batch, columns))

    if bias is not None:
        bias = as_operand(bias, "attention")
        arrays.require_one_device([q, values_of(bias)], "attention, q and the bias")
        bias = _at_entries(bias, mask_pattern, pattern, origin, scores, heads)
    q, k, v, bias, selects = arrays.unify(q, k, v, bias, selects, operation="attention")
    xp, exact = arrays.namespace(q), dtypes.accumulator(arrays.dtype_of(q))
    bias = None if bias is None else arrays.astype(bias, exact)
    if selects is not None:
        kept, dropped = (arrays.full((1, 1), x, exact, q) for x in (0, -np.inf))
        bias = xp.where(primitives.take(selects, origin), kept if bias is None else bias, dropped)
    if not q.shape[-1]:
        q, k = (
            xp.concat([x, arrays.full((*x.shape[:-1], 1), 0, arrays.dtype_of(x), x)], axis=-1)
            for x in (q, k)
        )

    order = (*heads, *samples, len(leading), len(leading) + 1)
    counts = [math.prod(leading[axis] for axis in axes) for axes in (heads, samples)]

    # Even a view that changes nothing costs a framework microseconds, forward and backward.
    mixed = [*order] != sorted(order)

    def stacked(x: Array) -> Array:
        length, width = x.shape[-2:]
        x = x if x.shape[:-2] == leading else xp.broadcast_to(x, (*leading, length, width))
        x = xp.permute_dims(x, order) if mixed else x
        return _reshaped(x, (counts[0], counts[1] * length, width))

    out = primitives.attention(layout, stacked(q), stacked(k), stacked(v), bias, scale)
    out = _reshaped(out, (*(scores[axis] for axis in order[:-1]), v.shape[-1]))
    return xp.permute_dims(out, tuple(map(order.index, range(len(order))))) if mixed else out


def _reshaped(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else x.reshape(shape)


def _operands(*qkv: Any) -> list[Array]:
    """`q`, `k` and `v` as dense arrays of one library and one floating dtype."""
    operands = [as_dense(x, name, "attention") for name, x in zip("qkv", qkv, strict=True)]
    for name, x in zip("qkv", operands, strict=True):
        if arrays.dtype_of(x).kind == "c":
            raise TypeError(f"attention: {name} has dtype {x.dtype}, but must be real")
    arrays.require_one_device(operands, "attention")
    # Promoting an operand with itself applies autocast.
    operands = [arrays.promote(x, x)[0] for x in arrays.unify(*operands, operation="attention")]
    dtype = arrays.dtype_of(operands[0])
    for name, x in zip("kv", operands[1:], strict=True):
        if arrays.dtype_of(x) != dtype:
            raise TypeError(
                f"attention: q has dtype {dtype}, but {name} has dtype {arrays.dtype_of(x)}; "
                "cast them to one"
            )
    return [*map(as_floats, operands)]


def _leading_shape(q: Shape, k: Shape, v: Shape) -> Shape:
    shapes = f"q of shape {q}, k of shape {k} and v of shape {v}"
    if min(len(q), len(k), len(v)) < 2:
        raise ValueError(f"attention: {shapes} must each end in (length, width)")
    if q[-1] != k[-1]:
        raise ValueError(f"attention: q of shape {q} and k of shape {k} differ in width")
    if k[-2] != v[-2]:
        raise ValueError(f"attention: k of shape {k} and v of shape {v} differ in length")
    return broadcast_shapes([q[:-2], k[:-2], v[:-2]], f"attention of {shapes}, leading axes")


def _scale(scale: Any, width: int) -> float:
    if scale is None:
        return 1 / math.sqrt(width or 1)
    if not arrays.is_number(scale) or np.iscomplexobj(scale):
        raise TypeError(
            f"attention: scale is {scale!r}, but must be a plain real number; "
            "to learn a scale, multiply q by it"
        )
    return float(scale)


def _check_broadcasts(name: str, shape: Shape, scores: Shape) -> None:
    if not broadcasts_to(shape, scores):
        raise ValueError(
            f"attention: a {name} of shape {shape} does not broadcast to {scores}, "
            "the shape of q @ k.mT"
        )


def _selection(mask: Any, q: Array, scores: Shape) -> tuple[Pattern, Array | None]:
    """The pattern of `mask` over all of its axes, and which entries are nonzero, or None if all."""
    if isinstance(mask, Pattern):
        _check_broadcasts("mask", mask.shape, scores)
        return mask, None
    if not isinstance(mask := as_operand(mask, "attention"), SparseTensor):
        raise TypeError(
            f"attention: mask must be a sparse tensor or a pattern, which from_dense makes; "
            f"{ADDITIVE}"
        )
    if mask.fill_value != 0:
        raise ValueError(
            f"attention: the mask's fill value is {mask.fill_value}, but must be 0; {ADDITIVE}"
        )
    _check_broadcasts("mask", mask.shape, scores)
    arrays.require_one_device([q, mask._storage.values], "attention, q and the mask's values")
    pattern, values = resplit(mask, mask.ndim)._parts()
    if not pattern.nnz:
        return pattern, None
    if arrays.dtype_of(values).kind == "b":
        return pattern, None if not traits.in_framework(values) and values.all() else values
    if arrays.is_traced(values):  # they are then checked when the compiled function runs
        return pattern, _selected_by_mask(arrays.detached(values))
    values = arrays.as_plain(values, "attention")
    if values.dtype.kind != "c" and values.min() > 0 and values.max() < np.inf:
        return pattern, None
    return pattern, _selected_by_mask(values)


@fusion(operands=("values",), results=lambda values: Spec(values.shape, dtypes.BOOL))
def _selected_by_mask(values: Array) -> Array:
    """Which of a mask's `values` are nonzero. Values that suggest an additive mask are refused."""
    real = values.real if values.dtype.kind == "c" else values
    if (wrong := (real < 0) | (abs(values) == np.inf)).any():
        raise ValueError(f"attention: the mask holds {values[wrong][0]}, but {ADDITIVE}")
    return values != 0


def _at_entries(
    bias: Any,
    mask_pattern: Pattern,
    pattern: Pattern,
    origin: Array | None,
    scores: Shape,
    heads: Axes,
) -> Array:
    """`bias` at the entries of `pattern`, shaped (heads, nnz) as `primitives.attention` takes it.

    `pattern` is `mask_pattern` after broadcasting, and `origin` tells where its entries come from.
    """
    if arrays.dtype_of(bias).kind in "bc":
        raise TypeError(
            f"attention: bias has dtype {bias.dtype}, but must hold real numbers; "
            "booleans belong in the mask"
        )
    ndim, sparse = len(scores), isinstance(bias, SparseTensor)
    if sparse and len(bias.dense_shape) == 1 and bias.pattern == mask_pattern:
        if ndim - 3 not in heads or bias.shape[-1] not in (1, scores[-3]):
            raise ValueError(
                f"attention: a bias of shape {bias.shape} needs {bias.shape[-1]} heads that share "
                f"the mask, but the mask has shape {mask_pattern.shape} and q @ k.mT has {scores}"
            )
        values = primitives.take(bias.values, origin)
        varying = (*(1,) * (len(heads) - 1), bias.shape[-1])
    else:
        _check_broadcasts("bias", tuple(bias.shape), scores)
        shape = with_rank(bias.shape, ndim)
        varying = tuple(shape[axis] for axis in heads)
        # The axes of the heads go last, where sampling leaves them dense.
        moved = tuple(axis for axis in heads if shape[axis] != 1)
        if moved:
            order = (*(axis for axis in range(ndim) if axis not in moved), *moved)
            bias = bias.reshape(shape)
            bias = (
                transpose(bias, order)
                if sparse
                else arrays.namespace(bias).permute_dims(bias, order)
            )
        front = tuple(1 if axis in heads else shape[axis] for axis in range(ndim))[-pattern.ndim :]
        target = (*front, *(shape[axis] for axis in moved))
        bias = bias if tuple(bias.shape) == target else bias.reshape(target)
        values = sample(bias, pattern, len(target))
    xp = arrays.namespace(values)
    cycle = next((k for k, length in enumerate(varying) if length != 1), len(varying))
    full = (*varying[:cycle], *(scores[axis] for axis in heads[cycle:]))
    values = xp.broadcast_to(xp.reshape(values, (pattern.nnz, *varying)), (pattern.nnz, *full))
    return xp.reshape(values, (pattern.nnz, math.prod(full))).T
