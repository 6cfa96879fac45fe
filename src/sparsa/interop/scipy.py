"""SciPy's sparse arrays and matrices."""

import contextlib
import functools
import operator
from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.interop import forms
from sparsa.ops import schemes
from sparsa.ops.convert import require_zero_fill, resplit
from sparsa.ops.create import from_coords, from_rows
from sparsa.ops.operands import values_of
from sparsa.ops.views import note_sharing

FORMATS = ("coo", "csr", "csc", "bsr", "dia", "dok", "lil")
ROWS_WORTH_AN_INDPTR = 1 << 24  # CSR is what SciPy's users expect, even of a nearly empty matrix


def read(x: Any, share: bool) -> SparseTensor:
    """An array or matrix in any format.

    SciPy's own conversions trust their input, and write out of bounds if it is malformed.
    """
    if x.format in ("lil", "dok"):
        return _from_lists(x) if x.format == "lil" else _from_keys(x)
    values = arrays.as_array(x.data, "asarray")
    if x.format == "dia":
        return schemes.from_diagonals(values, x.offsets, x.shape, "asarray")
    if x.format == "coo":
        return forms.taken_from(x, values, from_coords(x.coords, values, x.shape, "asarray"), share)
    used = slice(int(x.indptr.max(initial=0)))  # SciPy lets the arrays run on past the last row
    rows = x.indptr, x.indices[used], values[used]
    if x.format == "bsr":
        a = schemes.from_blocks(*rows, x.shape, "asarray")
    elif x.format == "csc":
        a = from_rows(*rows, x.shape[::-1], "asarray").mT.copy()
    else:
        a = from_rows(*rows, x.shape, "asarray")
    return forms.taken_from(x, values, a, share)


def _from_lists(x: Any) -> SparseTensor:
    lengths = [*map(len, x.rows)]
    if len(lengths) != x.shape[0] or lengths != [*map(len, x.data)]:
        raise ValueError(
            f"asarray: rows and data must each have {x.shape[0]} lists, of equal lengths"
        )
    # SciPy joins the lists three times as fast, but would truncate a fraction. Their sum shows one.
    with contextlib.suppress(OverflowError, TypeError), np.errstate(over="ignore"):
        if type(sum(map(sum, x.rows))) is int:
            return read(x.tocsr(), share=True)
    values = arrays.as_array(np.fromiter(_joined(x.data), x.dtype), "asarray")
    return from_rows(
        np.cumsum([0, *lengths]), _indices(_joined(x.rows)), values, x.shape, "asarray"
    )


def _from_keys(x: Any) -> SparseTensor:
    if x.ndim > 1 and {*map(len, x.keys())} - {x.ndim}:
        raise ValueError(f"asarray: every key must have {x.ndim} indices")
    coords = _indices(_joined(x.keys()) if x.ndim > 1 else [*x.keys()]).reshape(-1, x.ndim)
    values = arrays.as_array(np.fromiter(x.values(), x.dtype), "asarray")
    return from_coords(coords.T, values, x.shape, "asarray")


def _joined(lists: Iterable[Any]) -> list[Any]:
    return functools.reduce(operator.iadd, lists, [])


def _indices(numbers: list[Any]) -> np.ndarray:
    """`numbers` as they are, for the constructors to check. NumPy would cast, or be slow."""
    try:
        return np.frombuffer(array("q", numbers), dtypes.INT64)
    except (OverflowError, TypeError):
        return np.array(numbers)


def export(a: SparseTensor, format: str | None, share: bool) -> Any:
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
    stored = schemes.swapped(resplit(a, 2)) if format == "csc" else a
    pattern, values = forms.elements(forms.apart(stored, values_of(a), share), "to_scipy")
    # SciPy writes into its indices, so it gets copies.
    compressible = a.ndim == 2 and (pattern._has_indptr or a.shape[0] <= ROWS_WORTH_AN_INDPTR)
    if format in ("csr", "csc") or (compressible and format != "coo"):
        kind = scipy.sparse.csc_array if format == "csc" else scipy.sparse.csr_array
        parts = values, arrays.copy(pattern.indices), arrays.copy(pattern.indptr)
        result = kind(parts, shape=a.shape)
    else:
        coords = tuple(map(arrays.copy, pattern._coordinates))
        result = scipy.sparse.coo_array((values, coords), shape=a.shape)
    result.has_canonical_format = True
    result = result.asformat(format)
    if share and result.format in ("coo", "csr", "csc"):
        note_sharing(a, result, result.data)
    return result
