"""`examples/cp_decomposition.py`: alternating least squares, its dense algebra included."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

import sparsa
from benchmarks import libraries
from benchmarks.inputs import GENERATED, real_inputs
from benchmarks.operands import Array, Batch, with_random_values
from benchmarks.programs import Stopwatch, Version
from examples.cp_decomposition import decompose, mttkrp

PEERS = ("mkl", "scipy")
RANK, SWEEPS = 16, 5
INPUTS = {
    source.name: lambda build=source.build: with_random_values(build(), np.float64)
    for source in (*real_inputs(), *GENERATED)
    if source.name in ("kinship", "wn18rr", "cube-200k", "counts-1m")
}


def _with_sparsa(given: Batch, watch: Stopwatch) -> Array:
    tensor = sparsa.coo(given.coords, given.rows.data, given.shape)
    with watch:
        factors, _ = decompose(tensor, RANK, SWEEPS, mttkrp)
    return factors[0]


def _by_fibres(times: Callable[..., Array], given: Batch, watch: Stopwatch) -> Array:
    """Each product is two sparse ones, over the occupied fibres along the last axis."""
    rows, coords = given.rows, given.coords
    with watch:
        indptr = np.append(rows.indptr[:-1][np.diff(rows.indptr) > 0], rows.indptr[-1:])
        count, owners = len(indptr) - 1, coords[:2, indptr[:-1]].astype(np.int32)
        fibres = sp.csr_array((rows.data, rows.indices, indptr), shape=(count, given.shape[2]))
        ones, places = np.ones(count), np.arange(count, dtype=np.int32)
        sums = [sp.csr_array((ones, (owners[k], places)), (given.shape[k], count)) for k in (0, 1)]
        sums.append(fibres.T.tocsr())
        kept: dict[str, Array] = {}

        def product(_: Any, factors: list[Array], axis: int) -> Array:
            if axis == 0:  # the last factor stays as it is for the first two axes
                kept["contracted"] = times(fibres, factors[2])
            other = int(axis == 0)
            terms = factors[other].take(owners[other], axis=0)
            terms *= kept["contracted"] if axis < 2 else factors[1].take(owners[1], axis=0)
            return times(sums[axis], terms)

        tensor: Any = SimpleNamespace(shape=given.shape, ndim=3, values=rows.data)
        factors, _ = decompose(tensor, RANK, SWEEPS, product)
    return factors[0]


def versions(name: str) -> dict[str, Version]:
    if name == libraries.SUBJECT:
        return {"the example": _with_sparsa}
    return {"by fibres": partial(_by_fibres, libraries.load(name).forms["spmm"][0].call)}
