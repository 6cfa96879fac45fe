"""Attention masks: boolean tensors shaped `(length, length)`, with a row for each query.

They store only what they select, and combine with `|` and `&`.
"""

from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import as_integer
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.host import memory


def causal_mask(length: int) -> SparseTensor:
    """Each token sees itself and all before it.

    That is half of all positions. `sparsa.tril(mask)` equals `mask & causal_mask(length)`, at a
    cost that follows `mask` alone.

    Examples
    --------
    >>> causal_mask(3).to_dense().astype(int)
    array([[1, 0, 0],
           [1, 1, 0],
           [1, 1, 1]])
    """
    return _window(length, length, 0, 1, "causal_mask")


def sliding_mask(length: int, before: int, after: int | None = None) -> SparseTensor:
    """Each token sees itself, the `before` tokens before it and the `after` tokens after it.

    By default `after` is `before`.

    Examples
    --------
    >>> sliding_mask(3, 1, 0).to_dense().astype(int)
    array([[1, 0, 0],
           [1, 1, 0],
           [0, 1, 1]])
    """
    return _window(length, before, after, 1, "sliding_mask")


def dilated_mask(
    length: int, before: int, after: int | None = None, *, dilation: int
) -> SparseTensor:
    """`sliding_mask`, with the tokens that are seen lying `dilation` apart.

    Examples
    --------
    >>> dilated_mask(9, 2, 1, dilation=3)[7].indices.tolist()
    [1, 4, 7]
    """
    return _window(length, before, after, dilation, "dilated_mask")


def block_mask(length: int, size: int) -> SparseTensor:
    """Each token sees its own block of `size` consecutive tokens. The last block may be shorter.

    Examples
    --------
    >>> block_mask(3, 2).to_dense().astype(int)
    array([[1, 1, 0],
           [1, 1, 0],
           [0, 0, 1]])
    """
    tokens = _tokens(length, "block_mask")
    size = min(_at_least(1, size, "size", "block_mask"), len(tokens) + 1)
    starts = tokens - tokens % size
    counts = np.minimum(len(tokens) - starts, size)
    return _mask(*primitives.ranges(starts, counts, len(tokens)))


def global_mask(length: int, tokens: Any) -> SparseTensor:
    """The tokens at the positions `tokens` see all tokens, and all tokens see them.

    Examples
    --------
    >>> global_mask(3, [0]).to_dense().astype(int)
    array([[1, 1, 1],
           [1, 0, 0],
           [1, 0, 0]])
    """
    every = _tokens(length, "global_mask")
    length, given = len(every), arrays.as_numpy(tokens, "global_mask").ravel()
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"global_mask: tokens must be integer positions, not {given.dtype}")
    if len(outside := given[(given < -length) | (given >= length)]):
        raise IndexError(f"global_mask: token {outside[0]} is outside a length of {length}")
    chosen = np.unique(every[given.astype(np.int64)])
    # A row is one of two runs in this list: all tokens, or the chosen ones.
    columns = arrays.narrow(np.concatenate([every, chosen]), length)
    starts, counts = np.full(length, length), np.full(length, len(chosen))
    starts[chosen], counts[chosen] = 0, length
    indptr, places = primitives.ranges(starts, counts, len(columns))
    return _mask(indptr, primitives.take(columns, places))


def _window(length: Any, before: Any, after: Any, dilation: Any, operation: str) -> SparseTensor:
    tokens = _tokens(length, operation)
    length = len(tokens)
    before = min(_at_least(0, before, "before", operation), length)
    after = before if after is None else min(_at_least(0, after, "after", operation), length)
    dilation = min(_at_least(1, dilation, "dilation", operation), length + 1)
    behind = np.minimum(tokens // dilation, before)
    counts = behind + 1 + np.minimum(tokens[::-1] // dilation, after)
    if dilation == 1:
        return _mask(*primitives.ranges(tokens - behind, counts, length))
    # Sorted by their remainder, the tokens of each row are consecutive.
    columns = np.argsort(tokens % dilation, kind="stable")
    indptr, places = primitives.ranges(np.argsort(columns) - behind, counts, length)
    return _mask(indptr, primitives.take(arrays.narrow(columns, length), places))


def _mask(indptr: np.ndarray, indices: np.ndarray) -> SparseTensor:
    pattern = Pattern.of_rows(indptr, indices, (len(indptr) - 1,) * 2)
    return SparseTensor.of(pattern, np.ones(pattern.nnz, bool))


def _tokens(length: Any, operation: str) -> np.ndarray:
    length = _at_least(0, length, "length", operation)
    memory.require(32 * length, f"{operation}: a length of {length:,}")
    return np.arange(length)


def _at_least(least: int, value: Any, name: str, operation: str) -> int:
    if (number := as_integer(value, name, operation)) < least:
        raise ValueError(f"{operation}: {name} is {number}, but it must be at least {least}")
    return number
