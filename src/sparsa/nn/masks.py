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
from sparsa.dense.arrays import Array
from sparsa.host import memory


def causal_mask(length: int) -> SparseTensor:
    """Make the attention mask in which each token sees itself and all earlier tokens.

    It stores half of all positions. To make another mask causal, `sparsa.tril(mask)` is therefore
    cheaper than `mask & causal_mask(length)`.

    Parameters
    ----------
    length : int
        The number of tokens.

    Returns
    -------
    SparseTensor of bool, shape (length, length)
        Row `i` stores the keys that query `i` sees.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.causal_mask(3).to_dense().astype(int)
    array([[1, 0, 0],
           [1, 1, 0],
           [1, 1, 1]])
    """
    return _window(length, length, 0, 1, "causal_mask")


def sliding_mask(length: int, before: int, after: int | None = None) -> SparseTensor:
    """Make the attention mask in which each token sees a window of its neighbours.

    Parameters
    ----------
    length : int
        The number of tokens.
    before : int
        How many earlier tokens each one sees, besides itself.
    after : int, optional
        How many later tokens each one sees. By default, `before`.

    Returns
    -------
    SparseTensor of bool, shape (length, length)
        Row `i` stores the keys that query `i` sees.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.sliding_mask(3, 1, 0).to_dense().astype(int)
    array([[1, 0, 0],
           [1, 1, 0],
           [0, 1, 1]])
    """
    return _window(length, before, after, 1, "sliding_mask")


def dilated_mask(
    length: int, before: int, after: int | None = None, *, dilation: int
) -> SparseTensor:
    """Make the attention mask in which each token sees a window of evenly spaced tokens.

    Parameters
    ----------
    length : int
        The number of tokens.
    before : int
        How many earlier tokens each one sees, besides itself.
    after : int, optional
        How many later tokens each one sees. By default, `before`.
    dilation : int
        The distance between the tokens that are seen.

    Returns
    -------
    SparseTensor of bool, shape (length, length)
        Row `i` stores the keys that query `i` sees.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.dilated_mask(9, 2, 1, dilation=3)[7].indices.tolist()
    [1, 4, 7]
    """
    return _window(length, before, after, dilation, "dilated_mask")


def block_mask(length: int, size: int) -> SparseTensor:
    """Make the attention mask in which each token sees the block of tokens that it is in.

    Parameters
    ----------
    length : int
        The number of tokens.
    size : int
        The number of consecutive tokens in a block. The last block may be shorter.

    Returns
    -------
    SparseTensor of bool, shape (length, length)
        Row `i` stores the keys that query `i` sees.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.block_mask(3, 2).to_dense().astype(int)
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
    """Make the attention mask in which some tokens see all tokens, and are seen by all.

    Parameters
    ----------
    length : int
        The number of tokens.
    tokens : array_like of int
        The positions of the global tokens. Negative ones count from the end.

    Returns
    -------
    SparseTensor of bool, shape (length, length)
        Row `i` stores the keys that query `i` sees.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.global_mask(3, [0]).to_dense().astype(int)
    array([[1, 1, 1],
           [1, 0, 0],
           [1, 0, 0]])
    """
    every = _tokens(length, "global_mask")
    length, positions = len(every), arrays.as_numpy(tokens, "global_mask").ravel()
    if positions.size and positions.dtype.kind not in "iu":
        raise TypeError(f"global_mask: tokens must be integer positions, not {positions.dtype}")
    if len(outside := positions[(positions < -length) | (positions >= length)]):
        raise IndexError(f"global_mask: token {outside[0]} is outside a length of {length}")
    chosen = np.unique(every[positions.astype(np.int64)])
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


def _mask(indptr: Array, indices: Array) -> SparseTensor:
    pattern = Pattern._from_csr(indptr, indices, (len(indptr) - 1,) * 2)
    return SparseTensor._from_parts(pattern, np.ones(pattern.nnz, bool))


def _tokens(length: Any, operation: str) -> Array:
    length = _at_least(0, length, "length", operation)
    memory.require(32 * length, f"{operation}: a length of {length:,}")
    return np.arange(length)


def _at_least(least: int, value: Any, name: str, operation: str) -> int:
    if (number := as_integer(value, name, operation)) < least:
        raise ValueError(f"{operation}: {name} is {number}, but it must be at least {least}")
    return number
