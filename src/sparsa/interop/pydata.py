"""The arrays of pydata/sparse, which have a fill value too."""

import math
from typing import Any

import numpy as np
import sparse

from sparsa import arrays
from sparsa.interop import forms
from sparsa.ops.create import from_coords, from_rows
from sparsa.ops.operands import as_fill
from sparsa.ops.shape.transposing import transpose
from sparsa.tensor import SparseTensor


def read(x: Any) -> SparseTensor:
    """COO, GCXS and DOK. Their own conversions trust the indices."""
    data = np.array([*x.data.values()], x.dtype) if isinstance(x, sparse.DOK) else x.data
    values = arrays.as_array(data, "asarray")
    fill = as_fill(x.fill_value, values.dtype, "asarray")
    if not x.ndim:
        coords = np.empty((0, len(values)), int)
    elif isinstance(x, sparse.DOK):
        coords = np.reshape([*x.data], (len(values), x.ndim)).T
    elif isinstance(x, sparse.COO):
        coords = x.coords
    elif x.ndim == 1:
        coords = x.indices[None]
    else:
        return SparseTensor.of(*_from_compressed(x, values).parts(), fill)
    return from_coords(coords, values, x.shape, "asarray", fill)


def _from_compressed(x: Any, values: np.ndarray) -> SparseTensor:
    """GCXS is a CSR matrix whose rows run over `compressed_axes`, and its columns over the rest."""
    split = len(x.compressed_axes)
    order = (*x.compressed_axes, *(axis for axis in range(x.ndim) if axis not in x.compressed_axes))
    lengths = tuple(int(x.shape[axis]) for axis in order)
    shape = math.prod(lengths[:split]), math.prod(lengths[split:])
    pattern, values = from_rows(x.indptr, x.indices, values, shape, "asarray").parts()
    return transpose(SparseTensor.of(pattern.reshaped(lengths), values), np.argsort(order).tolist())


def export(a: SparseTensor, format: str) -> Any:
    """See `SparseTensor.to_pydata`."""
    forms.require_format(format, ("coo", "gcxs", "dok"), "to_pydata")
    forms.require_countable(a, "to_pydata")
    pattern, values = forms.elements(a, "to_pydata")
    options: Any = {"shape": a.shape, "fill_value": a.fill_value}
    if format == "gcxs" and a.ndim > 1:
        parts = values, forms.owned(pattern.indices), forms.owned(pattern.indptr)
        return sparse.GCXS(parts, compressed_axes=tuple(range(a.ndim - 1)), **options)
    coords = forms.owned_coords(pattern)
    return sparse.COO(coords, values, sorted=True, has_duplicates=False, **options).asformat(format)
