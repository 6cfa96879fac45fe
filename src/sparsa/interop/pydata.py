"""The arrays of pydata/sparse, which have a fill value too."""

from typing import Any

import numpy as np
import sparse

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.interop import forms
from sparsa.ops import schemes
from sparsa.ops.create import from_coords
from sparsa.ops.operands import as_fill
from sparsa.ops.views import note_sharing


def read(x: Any, share: bool) -> SparseTensor:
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
        a = schemes.from_compressed_axes(
            x.indptr, x.indices, values, x.shape, x.compressed_axes, "asarray"
        )
        return forms.taken_from(x, values, a.with_values(a.values, fill_value=fill), share)
    return forms.taken_from(x, values, from_coords(coords, values, x.shape, "asarray", fill), share)


def export(a: SparseTensor, format: str, share: bool) -> Any:
    """See `SparseTensor.to_pydata`."""
    forms.require_format(format, ("coo", "gcxs", "dok"), "to_pydata")
    forms.require_countable(a, "to_pydata")
    pattern, values = forms.elements(a if share else a.copy(), "to_pydata")
    options: Any = {"shape": a.shape, "fill_value": a.fill_value}
    if format == "gcxs" and a.ndim > 1:
        parts = values, arrays.owned(pattern.indices), arrays.owned(pattern.indptr)
        result = sparse.GCXS(parts, compressed_axes=tuple(range(a.ndim - 1)), **options)
    else:
        coords = forms.owned_coords(pattern)
        result = sparse.COO(coords, values, sorted=True, has_duplicates=False, **options)
        result = result.asformat(format)
    if format != "dok":
        note_sharing(a, result, result.data)
    return result
