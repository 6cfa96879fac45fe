"""Compares a result with its float64 reference through a random projection of each row."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from benchmarks.operands import POOL_LENGTH, Array, Result, dense

# Relative to the largest projection: above the rounding of a plain sum over the longest row, and
# below the effect of one lost entry.
TOLERANCES = {"float32": 1e-4, "float64": 1e-11}


class WrongResultError(Exception):
    pass


class Fingerprint(NamedTuple):
    # The number of stored entries, which for a dense result is its size.
    entries: int
    projection: Array


def _project_entries(result: sp.coo_array) -> Array:
    """Needs no weight per column, as an axis may be very long."""
    terms = result.data
    for seed, axis in enumerate(result.coords[1:], start=3):
        terms = terms * dense((POOL_LENGTH,), np.float64, seed)[axis % POOL_LENGTH]
    return np.bincount(result.coords[0], terms, result.shape[0])


def fingerprint(result: Result) -> Fingerprint:
    if result.ndim <= 1:
        return Fingerprint(result.size, np.atleast_1d(result))
    if sp.issparse(result) and (result.format == "coo" or result.shape[-1] > POOL_LENGTH):
        return Fingerprint(result.size, _project_entries(result.tocoo()))
    weights = dense((result.shape[-1],), np.float64, seed=3)
    if sp.issparse(result):
        return Fingerprint(result.size, result @ weights)
    # Not `@`: the threads of BLAS would still be spinning when the timing starts.
    return Fingerprint(result.size, np.einsum("...j,j->...", result, weights).ravel())


def _is_sorted(result: sp.csr_array | sp.coo_array) -> bool:
    if result.format == "coo":
        return bool((np.diff(np.ravel_multi_index(result.coords, result.shape)) > 0).all())
    # A new matrix, so that no flag set by the library is taken on trust.
    arrays = (result.data, result.indices, result.indptr)
    return bool(sp.csr_array(arrays, shape=result.shape).has_canonical_format)


def check(result: Result, expected: Fingerprint, dtype: str) -> None:
    if result.dtype != dtype:
        raise WrongResultError(f"dtype is {result.dtype}, not {dtype}")
    if sp.issparse(result) and not _is_sorted(result):
        raise WrongResultError("entries are unsorted or repeated")
    found = fingerprint(result)
    if found.entries != expected.entries:
        raise WrongResultError(f"{found.entries} entries, not {expected.entries}")
    if found.projection.shape != expected.projection.shape:
        raise WrongResultError(f"shape is {result.shape}")
    error = np.abs(found.projection - expected.projection).max() / np.abs(expected.projection).max()
    if not error <= TOLERANCES[dtype]:
        raise WrongResultError(f"relative error is {error:.1e}")
