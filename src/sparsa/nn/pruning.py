"""Pruning a dense weight to a sparse one.

Each function keeps an exact number of entries, whatever their values. Of equal magnitudes the
earlier is kept, and NaN counts as the largest. Gradients reach the kept entries of the weight.
"""

import functools
import itertools
import math
import numbers
import operator
from typing import Any

import numpy as np

from sparsa import primitives, tuning
from sparsa.core.axes import as_axis, as_integer, as_integers, unravel, with_rank
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.nn.operands import as_dense


def prune_magnitude(weight: Array, sparsity: float) -> SparseTensor:
    """Prune the elements of least magnitude from a dense weight.

    Of equal magnitudes the earlier is kept, and NaN counts as the largest.

    Parameters
    ----------
    weight : array
        The dense weight, with at least one axis.
    sparsity : float
        The fraction to remove, from 0 to 1. Exactly `round(sparsity * weight.size)` elements are
        removed.

    Returns
    -------
    SparseTensor
        The kept elements, in the shape of `weight`. Gradients flow back to them.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.prune_magnitude([[1, -4], [3, 2]], 0.5).to_dense()
    array([[ 0, -4],
           [ 3,  0]])
    """
    weight, magnitudes = _magnitudes(weight, "prune_magnitude")
    return _kept(weight, _all_but(magnitudes, sparsity, "prune_magnitude"))


def prune_n_m(weight: Array, n: int, m: int, *, axis: int = -1) -> SparseTensor:
    """Prune a dense weight to N:M sparsity: keep the `n` largest of every `m` elements.

    Elements are compared by magnitude. Of equal ones the earlier is kept, and NaN counts as the
    largest.

    Parameters
    ----------
    weight : array
        The dense weight, with at least one axis.
    n : int
        How many elements of each group are kept, from 0 to `m`.
    m : int
        The number of consecutive elements in a group. It must divide the length of `axis`.
    axis : int, default -1
        The axis along which the groups lie.

    Returns
    -------
    SparseTensor
        The kept elements, in the shape of `weight`. Gradients flow back to them.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.prune_n_m([1, -4, 3, 2, 5, 6, 7, 8], 2, 4).to_dense()
    array([ 0, -4,  3,  0,  0,  0,  7,  8])
    """
    weight, magnitudes = _magnitudes(weight, "prune_n_m")
    n, m = as_integer(n, "n", "prune_n_m"), as_integer(m, "m", "prune_n_m")
    if not 0 <= n <= m > 0:
        raise ValueError(f"prune_n_m: n is {n} and m is {m}, but they need 0 <= n <= m and m > 0")
    axis = as_axis(axis, magnitudes.ndim, "prune_n_m")
    if magnitudes.shape[axis] % m:
        raise ValueError(
            f"prune_n_m: axis {axis} of shape {magnitudes.shape} is not a multiple of m={m}"
        )
    lines = np.moveaxis(magnitudes, axis, -1)
    chosen = _largest(lines.reshape(-1, m), n).reshape(lines.shape)
    return _kept(weight, np.moveaxis(chosen, -1, axis))


def prune_blocks(weight: Array, block: Any, sparsity: float) -> SparseTensor:
    """Prune the blocks of least Euclidean norm from a dense weight.

    Of equal norms the earlier is kept, and NaN counts as the largest.

    Parameters
    ----------
    weight : array
        The dense weight, with at least one axis.
    block : int or tuple of int
        The lengths of a block on the last axes, which they must divide. One number means square
        blocks on the last two.
    sparsity : float
        The fraction of the blocks to remove, from 0 to 1.

    Returns
    -------
    SparseTensor
        The elements of the kept blocks, in the shape of `weight`. Gradients flow back to them.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.prune_blocks([[1, 1, 3, 0], [0, 1, 2, 2]], (1, 2), 0.5).to_dense()
    array([[0, 0, 3, 0],
           [0, 0, 2, 2]])
    """
    weight, magnitudes = _magnitudes(weight, "prune_blocks")
    shape, sides = magnitudes.shape, as_integers(block, "block", "prune_blocks")
    sides = with_rank(sides if np.iterable(block) else sides * 2, len(shape))
    if len(sides) > len(shape) or any(b < 1 or n % b for n, b in zip(shape, sides, strict=True)):
        raise ValueError(f"prune_blocks: blocks of shape {sides} do not tile shape {shape}")
    tiled = [length for n, b in zip(shape, sides, strict=True) for length in (n // b, b)]
    exponent = 0
    if magnitudes.dtype == dtypes.FLOAT64:
        # Scaling by a power of two is exact, and keeps the squares from overflowing.
        _, exponent = math.frexp(arrays.evaluate(_finite, magnitudes).max(initial=0))
    norms = arrays.evaluate(_square, magnitudes, 2.0 ** -max(exponent, -1000)).reshape(tiled)
    for axis in range(1, len(tiled), 2):
        norms = _summed(norms, axis)
    chosen = _all_but(norms, sparsity, "prune_blocks")
    return _kept(weight, np.broadcast_to(chosen, tiled).reshape(shape))


def _magnitudes(weight: Any, operation: str) -> tuple[Array, Array]:
    weight = as_dense(weight, "weight", operation)
    if not weight.ndim:
        raise ValueError(f"{operation}: weight is a single number, but it must have an axis")
    plain = arrays.as_plain(weight, operation)
    exact = dtypes.accumulator(plain.dtype)
    if exact.kind in "fc":
        return weight, arrays.evaluate(_magnitude, plain, exact)
    # The most negative integer is its own absolute value, unless it is read without a sign.
    return weight, np.abs(plain).astype(f"u{plain.itemsize}")


def _magnitude(x: Array, dtype: np.dtype) -> Array:
    return np.fmin(np.abs(x.astype(dtype)), np.inf)


def _finite(x: Array) -> Array:
    return np.where(x < np.inf, x, 0)


def _square(x: Array, scale: float) -> Array:
    return np.square(x.astype(dtypes.FLOAT64) * scale)


def _summed(x: Array, axis: int) -> Array:
    """The sum along `axis`, which is kept. Along a short axis, adding slices beats NumPy's sum."""
    if x.shape[axis] > tuning.PRUNING_SHORT_AXIS:
        return x.sum(axis=axis, keepdims=True)
    before = (slice(None),) * axis
    return functools.reduce(
        operator.add, (x[(*before, slice(k, k + 1))] for k in range(x.shape[axis]))
    )


def _all_but(scores: Array, sparsity: float, operation: str) -> Array:
    """A mask of all `scores` but the lowest fraction `sparsity` of them."""
    if not isinstance(sparsity, numbers.Real) or not 0 <= sparsity <= 1:
        raise ValueError(f"{operation}: sparsity is {sparsity!r}, but it must be from 0 to 1")
    count = scores.size - round(float(sparsity) * scores.size)
    return _largest(scores.reshape(1, -1), count).reshape(scores.shape)


def _largest(scores: Array, count: int) -> Array:
    """A mask of the `count` largest `scores` in each row. Ties go to the earlier one."""
    if not count:
        return arrays.full(scores.shape, False, np.dtype(bool), scores)
    length = scores.shape[1]
    if length <= tuning.PRUNING_SHORT_AXIS and len(scores) > length**3:
        # Enumeration sort, for all rows at once: an element's rank is how many others beat it.
        columns = primitives.contiguous(scores.T)
        ranks = [arrays.full((len(scores),), k, np.dtype(np.int8), scores) for k in range(length)]
        for earlier, later in itertools.combinations(range(length), 2):
            overtaken = (columns[later] > columns[earlier]).astype(np.int8)
            ranks[earlier] += overtaken
            ranks[later] -= overtaken
        return np.stack([rank < count for rank in ranks], axis=1)
    cutoff = np.partition(scores, -count, axis=1)[:, -count, None]
    chosen = scores >= cutoff
    if np.count_nonzero(chosen) == count * len(scores):
        return chosen
    tied = scores == cutoff
    if len(scores) == 1:
        first_dropped = int(primitives.nonzero(tied[0])[count - int(np.count_nonzero(chosen))])
        return np.concatenate(
            [chosen[:, :first_dropped], scores[:, first_dropped:] > cutoff], axis=1
        )
    room = count - (scores > cutoff).sum(axis=1, keepdims=True)
    return chosen & (~tied | (np.cumsum(tied, axis=1) <= room))


def _kept(weight: Array, chosen: Array) -> SparseTensor:
    positions = primitives.nonzero(chosen.reshape(-1))
    pattern = Pattern._from_sorted_coo(unravel(positions, chosen.shape), chosen.shape)
    flat = arrays.namespace(weight).reshape(weight, (chosen.size,))
    return SparseTensor._from_parts(pattern, primitives.take(flat, positions))
