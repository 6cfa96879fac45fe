"""SciPy's sparse arrays and matrices."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse

from sparsa import arrays, dtypes
from sparsa.axes import Shape
from sparsa.interop import forms
from sparsa.ops.convert import require_zero_fill
from sparsa.ops.create import from_coords, from_rows
from sparsa.tensor import SparseTensor

FORMATS = ("coo", "csr", "csc", "bsr", "dia", "dok", "lil")


def read(x: Any) -> SparseTensor:
    """An array or matrix in any format."""
    # SciPy's own conversions trust their input, and write out of bounds if it is malformed.
    return _READERS.get(x.format, _from_coordinates)(x)


def _from_coordinates(x: Any) -> SparseTensor:
    x = x.tocoo()
    return from_coords(x.coords, arrays.as_array(x.data, "asarray"), x.shape, "asarray")


def _from_compressed(x: Any, shape: Shape) -> SparseTensor:
    # SciPy lets the arrays run on past the last row.
    used = slice(int(x.indptr.max(initial=0)))
    values = arrays.as_array(x.data[used], "asarray")
    values = values if x.format == "csc" else _apart(values)  # transposing copies them anyway
    return from_rows(x.indptr, x.indices[used], values, shape, "asarray")


def _apart(values: np.ndarray) -> np.ndarray:
    """`values`, copied if they hold a zero.

    SciPy's `eliminate_zeros` closes up compressed values in place. That leaves its own matrix the
    same, but would put every later value of the tensor at the wrong position.
    """
    return values.copy() if (values == 0).any() else values


def _from_blocks(x: Any) -> SparseTensor:
    height, width = x.blocksize
    shape = (x.shape[0] // height, x.shape[1] // width, height, width)
    return forms.unblocked(_from_compressed(x, shape))


def _from_lists(x: Any) -> SparseTensor:
    indptr = np.cumsum([0, *map(len, x.rows)])
    values = arrays.as_array(np.fromiter(chain.from_iterable(x.data), x.dtype), "asarray")
    return from_rows(indptr, list(chain.from_iterable(x.rows)), values, x.shape, "asarray")


def _from_diagonals(x: Any) -> SparseTensor:
    """Row d of `data` holds diagonal `offsets[d]` by column. Its zeros are padding."""
    data = arrays.as_array(x.data, "asarray")
    if data.ndim != 2 or x.offsets.shape != data.shape[:1]:
        raise ValueError(f"asarray: data has shape {data.shape}, but offsets has {x.offsets.shape}")
    d, j = np.nonzero(data[:, : x.shape[1]])
    i = j - x.offsets[d]
    inside = (i >= 0) & (i < x.shape[0])
    return from_coords([i[inside], j[inside]], data[d, j][inside], x.shape, "asarray")


_READERS: dict[str, Callable[[Any], SparseTensor]] = {
    "csr": lambda x: _from_compressed(x, x.shape),
    "csc": lambda x: _from_compressed(x, x.shape[::-1]).mT.copy(),
    "bsr": _from_blocks,
    "lil": _from_lists,
    "dia": _from_diagonals,
}


def export(a: SparseTensor, format: str | None) -> Any:
    """See `SparseTensor.to_scipy`."""
    if format is not None:
        forms.require_format(format, FORMATS, "to_scipy")
    require_zero_fill(a, "to_scipy")
    if arrays.dtype_of(a) in dtypes.HALF:
        raise TypeError(f"to_scipy: SciPy has no sparse {a.dtype}; use astype('float32') first")
    if not a.ndim:
        raise ValueError("to_scipy: SciPy has no sparse array without axes")
    if a.ndim != 2 and format not in (None, "coo", *(("csr", "dok") if a.ndim == 1 else ())):
        raise ValueError(f"to_scipy: SciPy's {format} cannot have shape {a.shape}; use 'coo'")
    pattern, values = forms.elements(a, "to_scipy")
    # SciPy writes into its indices, so it gets copies.
    compressible = a.ndim == 2 and (pattern.has_rows or a.shape[0] <= _ROWS_WORTH_AN_INDPTR)
    if format == "csr" or (compressible and format != "coo"):
        parts = _apart(values), pattern.indices.copy(), pattern.indptr.copy()
        result = scipy.sparse.csr_array(parts, shape=a.shape)
    else:
        coords = tuple(column.copy() for column in pattern.columns)
        result = scipy.sparse.coo_array((values, coords), shape=a.shape)
    result.has_canonical_format = True
    return result.asformat(format)


_ROWS_WORTH_AN_INDPTR = 1 << 24  # CSR is what SciPy's users expect, even of a nearly empty matrix
