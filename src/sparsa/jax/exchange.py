"""The arrays of `jax.experimental.sparse`. Gradients cross in both directions."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

from sparsa import primitives
from sparsa.core.axes import Shape, unravel
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import checked_indptr
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.interop import forms
from sparsa.jax import adapter
from sparsa.ops import schemes
from sparsa.ops.convert import require_zero_fill, to_batched_csr
from sparsa.ops.create import from_coords


def read(x: Any, share: bool) -> SparseTensor:
    """BCOO and BCSR, and the older COO, CSR and CSC. Their values never change."""
    if isinstance(x, sparse.CSC):
        return schemes.swapped(read(x.T, share))
    if isinstance(x, sparse.BCSR | sparse.CSR):
        return _from_compressed(x)
    if isinstance(x, sparse.COO):
        return _without_padding([_indices(x.row), _indices(x.col)], _values(x, ()), x.shape)
    indices = _indices(x.indices)
    batch, (count, rank) = x.shape[: indices.ndim - 2], indices.shape[-2:]
    total = math.prod(batch) * count
    indices = np.broadcast_to(indices, (*batch, count, rank)).reshape(total, rank)
    leading = unravel(arrays.arange(total, indices), (*batch, count))[:-1] if batch else []
    columns = [*leading, *primitives.contiguous(indices.T)]
    return _without_padding(columns, _values(x, batch), x.shape)


def _from_compressed(x: Any) -> SparseTensor:
    """Each batch has room for as many entries, of which its `indptr` may cover only the first."""
    indices, indptr = _indices(x.indices), _indices(x.indptr)
    shape = x.shape[: indices.ndim + 1]
    indptr = np.broadcast_to(indptr, (*shape[:-2], indptr.shape[-1]))
    used = arrays.arange(indices.shape[-1], indices) < indptr[..., -1:]
    columns = _kept(np.broadcast_to(indices, used.shape).ravel(), used.ravel())
    rows = primitives.csr_to_coo(
        checked_indptr(indptr, shape, len(columns), "asarray"), len(columns)
    )
    values = _kept(_values(x, shape[:-2]), used.ravel())
    return _without_padding([*unravel(rows, shape[:-1]), columns], values, x.shape)


def _indices(x: jax.Array) -> np.ndarray:
    return arrays.as_numpy(x, "asarray")


def _values(x: Any, batch: Shape) -> jax.Array:
    """The values of one batch after another. JAX lets one batch stand for all along an axis."""
    values = arrays.as_array(x.data, "asarray")
    if not batch:
        return values
    count, *dense_shape = values.shape[len(batch) :]
    values = jnp.broadcast_to(values, (*batch, count, *dense_shape))
    return values.reshape(math.prod(batch) * count, *dense_shape)


def _without_padding(columns: Sequence[np.ndarray], values: Array, shape: Shape) -> SparseTensor:
    """As in `todense`, negative indices count from the end, and those outside are padding."""
    axes = zip(columns, shape, strict=False)
    if columns and all(0 <= c.min(initial=0) <= c.max(initial=0) < length for c, length in axes):
        return from_coords(columns, values, shape, "asarray")
    inside, wrapped = np.ones(len(values), bool), []
    for column, length in zip(columns, shape, strict=False):
        if column.min(initial=0) < 0:
            column = np.where(column < 0, arrays.wide(column) + length, column)
        inside &= (column >= 0) & (column < length)
        wrapped.append(column)
    coords = [column[inside] for column in wrapped] or np.empty((0, len(values)), int)
    return from_coords(coords, _kept(values, inside), shape, "asarray")


def _kept(values: Array, keep: np.ndarray) -> Array:
    return values if keep.all() else primitives.take(values, primitives.nonzero(keep))


def export(a: SparseTensor, format: str) -> Any:
    """See `SparseTensor.to_jax`."""
    forms.require_format(format, ("bcoo", "bcsr"), "to_jax")
    require_zero_fill(a, "to_jax")
    pattern, values = (a if format == "bcoo" else forms.as_matrices(a, "to_jax"))._parts()
    index_dtype = dtypes.index_dtype(max(pattern.nnz, 0, *pattern.shape))
    if adapter.held(index_dtype) != index_dtype:
        raise ValueError(f"to_jax: shape {a.shape} needs 64-bit indices; set jax_enable_x64")
    values = values if isinstance(values, jax.Array) else _exactly(values)
    options: Any = {"shape": a.shape, "indices_sorted": True, "unique_indices": True}
    if format == "bcoo":
        coords = adapter.from_result(forms.owned_coords(pattern, 1, index_dtype))
        return sparse.BCOO((values, coords), **options)
    starts, indptr, indices, _ = to_batched_csr(SparseTensor._from_parts(pattern, values))
    *batch, rows, columns = pattern.shape
    counts = np.diff(starts)
    most = int(counts.max(initial=0))
    if (counts != most).any():
        slots = np.arange(most)
        places = np.where(slots < counts[:, None], starts[:-1, None] + slots, -1).ravel()
        values = primitives.take(values, places, 0)
        indices = np.where(places < 0, index_dtype.type(columns), indices[places])
        options["unique_indices"] = False  # the padding repeats
    parts = (
        values.reshape(*batch, most, *values.shape[1:]) if batch else values,
        adapter.from_result(arrays.owned(indices, index_dtype).reshape(*batch, most)),
        adapter.from_result(arrays.owned(indptr, index_dtype).reshape(*batch, rows + 1)),
    )
    return sparse.BCSR(parts, **options)


def _exactly(values: Array) -> jax.Array:
    """A copy, since JAX counts on its arrays never changing. It may narrow but never round."""
    numbers = dtypes.with_plain_booleans(arrays.as_numpy(values, "to_jax"))
    with np.errstate(all="ignore"):
        held = arrays.owned(numbers, adapter.held(numbers.dtype))
    if held.dtype != numbers.dtype and (lost := (held != numbers) & (numbers == numbers)).any():
        raise TypeError(
            f"to_jax: JAX would change {numbers[lost][0]} to fit it in {held.dtype}; "
            f"set jax_enable_x64, or use astype('{held.dtype}') first"
        )
    return adapter.from_result(primitives.contiguous(held))
