"""`from_tensor` and `softmax`, and choosing row blocks with about equal numbers of entries."""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks, slices_from_chunks
from dask.system import CPU_COUNT
from dask.tokenize import tokenize
from dask.utils import parse_bytes

from sparsa.core.axes import Shape, as_axis
from sparsa.core.tensor import SparseTensor
from sparsa.dask import private
from sparsa.ops import softmax as one_process
from sparsa.ops.operands import as_operand

Chunks = tuple[tuple[int, ...], ...]

SMALLEST_BLOCK = 1 << 22  # bytes: a product on a smaller block takes less time than a task costs


def from_tensor(a: Any, chunks: Any = None) -> da.Array:
    """Cut a sparse tensor into the blocks of a Dask array.

    Parameters
    ----------
    a : SparseTensor or another library's sparse array
        The tensor, of any shape. Its values must be NumPy's. The blocks are copies of its parts.
    chunks : str, int or tuple, optional
        How to cut it:

        - A size such as `"64MiB"` gives row blocks of at most about that size, with about equal
          numbers of entries. The default size is Dask's setting `array.chunk-size`.
        - An int is the number of rows in each block.
        - A tuple has Dask's meaning, and can cut every axis.

    Returns
    -------
    dask.array.Array
        An array with the shape and dtype of `a`, whose blocks are sparse tensors.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> x = sparsa.dask.from_tensor(sparsa.eye(5), chunks=2)
    >>> x.chunks
    ((2, 2, 1), (5,))
    >>> (x @ np.arange(5.0)).compute()
    array([0., 1., 2., 3., 4.])
    """
    if isinstance(a, da.Array):
        raise TypeError("from_tensor: this is a Dask array already; use rechunk or map_blocks")
    a = as_operand(a, "from_tensor", share=True)
    if not isinstance(a, SparseTensor):
        raise TypeError(f"from_tensor: this {type(a).__name__} is dense; pass sparsa.from_dense(x)")
    if not isinstance(a._storage.values, np.ndarray):
        raise TypeError(
            f"from_tensor: the values are a {type(a._storage.values).__name__}, but Dask needs "
            "NumPy's; put those on the pattern with with_values"
        )
    a = SparseTensor._from_parts(*a._parts(), a.fill_value)
    chunks = chunks_for(
        chunks, a.shape, a.nbytes, lambda fractions: _rows_at(a, fractions), "from_tensor"
    )
    name = f"from-tensor-{tokenize(a, chunks)}"
    keys = itertools.product([name], *(range(len(lengths)) for lengths in chunks))
    # With the ellipsis, a tensor of no axes stays a tensor.
    blocks = (a[(*where, ...)].copy() for where in slices_from_chunks(chunks))
    return da.Array(dict(zip(keys, blocks, strict=True)), name, chunks, meta=a)


def softmax(x: da.Array, axis: int = -1) -> da.Array:
    """Softmax over the stored entries of a Dask array of tensors, as in `sparsa.softmax`.

    Parameters
    ----------
    x : dask.array.Array
        An array whose blocks are sparse tensors. Absent entries count as minus infinity.
    axis : int, default -1
        The axis to normalise. If `x` is cut along it, `x` is first rechunked so that it is not.

    Returns
    -------
    dask.array.Array
        A lazy array with the shape and the stored positions of `x`.

    Examples
    --------
    >>> import sparsa
    >>> a = sparsa.coo([[0, 0, 1], [0, 2, 1]], [3.0, 3.0, 7.0], (2, 3))
    >>> x = sparsa.dask.from_tensor(a, chunks=1)
    >>> sparsa.dask.softmax(x).compute().to_dense()
    array([[0.5, 0. , 0.5],
           [0. , 1. , 0. ]])
    """
    if not isinstance(x, da.Array):
        raise TypeError(
            f"softmax: needs a Dask array, not a {type(x).__name__}; see sparsa.softmax"
        )
    axis = as_axis(axis, x.ndim, "softmax")
    meta = one_process.softmax(private.meta_of(x), axis)
    if x.numblocks[axis] > 1:
        # Joining blocks along `axis` makes them larger, so the other axes are cut finer.
        wanted, spare = {axis: -1}, x.numblocks[axis]
        for other in sorted(set(range(x.ndim)) - {axis}, key=lambda k: -x.shape[k]):
            parts = min(spare * x.numblocks[other], x.shape[other])
            if parts > x.numblocks[other]:
                wanted[other] = math.ceil(x.shape[other] / parts)
                spare = math.ceil(spare * x.numblocks[other] / parts)
        x = x.rechunk(wanted)
    return x.map_blocks(one_process.softmax, axis, meta=meta)


def block_bytes(chunks: Any, operation: str) -> int:
    """The size of a block that `chunks` asks for, or Dask's default if it gives none."""
    requested = chunks if isinstance(chunks, str) and chunks != "auto" else None
    try:
        size = parse_bytes(dask.config.get("array.chunk-size", override_with=requested))
    except ValueError:
        size = 0
    if size < 1:
        raise ValueError(f"{operation}: chunks is {chunks!r}, but a size must be like '64MiB'")
    return size


def chunks_for(
    chunks: Any, shape: Shape, size: int, rows_at: Callable[[np.ndarray], Any], operation: str
) -> Chunks:
    """The lengths of the blocks that the argument `chunks` asks for, in a tensor of `size` bytes.

    `rows_at(fractions)` gives the quantiles of the entries' rows: for each fraction, the row
    before which that fraction of the entries lies.
    """
    if not shape:
        return ()
    if chunks is None or isinstance(chunks, str):
        count = math.ceil(size / block_bytes(chunks, operation))
        if chunks is None and size >= SMALLEST_BLOCK * CPU_COUNT:
            count += -count % CPU_COUNT  # no core idles in the last round
        count = min(count, shape[0])
        cuts = rows_at(np.arange(1, count) / count) if count > 1 else []
        lengths = np.diff(sorted({0, *map(int, cuts), shape[0]})).tolist()
        chunks = (tuple(lengths or [0]), *shape[1:])
    elif hasattr(chunks, "__index__"):
        if operator.index(chunks) < 1 and chunks != -1:
            raise ValueError(f"{operation}: chunks is {chunks}, but a block needs at least 1 row")
        chunks = (operator.index(chunks), *shape[1:])
    try:
        return normalize_chunks(chunks, shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{operation}: chunks {chunks!r} for shape {shape}: {error}") from None


def _rows_at(a: SparseTensor, fractions: np.ndarray) -> np.ndarray:
    if not a.sparse_ndim or not a.nnz:
        return fractions * a.shape[0]
    entries = (fractions * a.nnz).astype(np.int64)
    if not a.pattern._has_indptr:
        return a.pattern._coordinate(0)[entries]
    starts = a.pattern._starts(1)
    rows = np.searchsorted(starts, entries, "right") - 1
    return rows + (entries - starts[rows] > starts[rows + 1] - entries)  # the row's nearer end
