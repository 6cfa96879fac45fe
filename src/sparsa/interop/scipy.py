"""SciPy's sparse arrays and matrices."""

from array import array
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse

from sparsa import arrays, dtypes, primitives
from sparsa.axes import Shape, unravel
from sparsa.interop import forms
from sparsa.ops import schemes
from sparsa.ops.convert import require_zero_fill, resplit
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
    return arrays.copy(values) if np.count_nonzero(values == 0) else values


def _from_blocks(x: Any) -> SparseTensor:
    height, width = x.blocksize
    shape = (x.shape[0] // height, x.shape[1] // width, height, width)
    return schemes.unblocked(_from_compressed(x, shape))


def _from_lists(x: Any) -> SparseTensor:
    """Once the lists fit each other, SciPy can join them. It reads through no index on the way."""
    lengths = [*map(len, x.rows)]
    if len(lengths) != x.shape[0] or lengths != [*map(len, x.data)]:
        raise ValueError(
            f"asarray: rows and data must each have {x.shape[0]} lists, of equal lengths"
        )
    return _from_compressed(x.tocsr(), x.shape)


def _from_keys(x: Any) -> SparseTensor:
    if x.ndim == 1 or {*map(len, x.keys())} != {2}:
        return _from_coordinates(x)
    values = arrays.as_array(np.fromiter(x.values(), x.dtype), "asarray")
    # Unlike NumPy, `array` is quick and refuses a fraction.
    coords = np.frombuffer(array("q", [*chain.from_iterable(x.keys())]), dtypes.INT64)
    return from_coords(coords.reshape(-1, 2).T, values, x.shape, "asarray")


def _from_diagonals(x: Any) -> SparseTensor:
    """Row d of `data` holds diagonal `offsets[d]` by column. Its zeros are padding."""
    data = arrays.as_array(x.data, "asarray")
    if data.ndim != 2 or x.offsets.shape != data.shape[:1]:
        raise ValueError(f"asarray: data has shape {data.shape}, but offsets has {x.offsets.shape}")
    data, offsets = primitives.contiguous(data[:, : x.shape[1]]), arrays.wide(x.offsets)
    j, first = np.arange(data.shape[1]), offsets[:, None]
    last = np.minimum(first, dtypes.INT64_MAX - x.shape[0]) + x.shape[0]
    places = primitives.nonzero(((data != 0) & (j >= first) & (j < last)).ravel())
    d, j = unravel(places, data.shape)
    i = arrays.apply(np.subtract, j, primitives.take(offsets, d))
    return from_coords([i, j], primitives.take(data.ravel(), places), x.shape, "asarray")


_READERS: dict[str, Callable[[Any], SparseTensor]] = {
    "csr": lambda x: _from_compressed(x, x.shape),
    "csc": lambda x: _from_compressed(x, x.shape[::-1]).mT.copy(),
    "bsr": _from_blocks,
    "lil": _from_lists,
    "dok": _from_keys,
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
    pattern, values = forms.elements(
        schemes.swapped(resplit(a, 2)) if format == "csc" else a, "to_scipy"
    )
    # SciPy writes into its indices, so it gets copies.
    compressible = a.ndim == 2 and (pattern.has_rows or a.shape[0] <= _ROWS_WORTH_AN_INDPTR)
    if format in ("csr", "csc") or (compressible and format != "coo"):
        kind = scipy.sparse.csc_array if format == "csc" else scipy.sparse.csr_array
        parts = _apart(values), arrays.copy(pattern.indices), arrays.copy(pattern.indptr)
        result = kind(parts, shape=a.shape)
    else:
        coords = tuple(map(arrays.copy, pattern.columns))
        result = scipy.sparse.coo_array((values, coords), shape=a.shape)
    result.has_canonical_format = True
    return result.asformat(format)


_ROWS_WORTH_AN_INDPTR = 1 << 24  # CSR is what SciPy's users expect, even of a nearly empty matrix
