"""The coarse operator `P.T @ A @ P` of smoothed aggregation, with its columns sorted."""

from collections.abc import Callable
from functools import partial
from operator import matmul
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks import libraries
from benchmarks.programs import Stopwatch, Version
from benchmarks.programs.matrices import chosen, laplacian

PEERS = ("mkl", "torch", "graphblas", "scipy")
Level = tuple[sp.csr_array, sp.csr_array]


def _level(pattern: sp.csr_array) -> Level:
    """`A` and `P`, all positive so that no entry of a product cancels."""
    a = abs(laplacian(pattern))
    # A node with no neighbour in an aggregate starts one with them; the rest join a neighbour's.
    owner, count = np.full(a.shape[0], -1, np.int32), 0
    for neighbours in np.split(a.indices, a.indptr[1:-1]):
        if owner[neighbours].max() < 0:
            owner[neighbours], count = count, count + 1
    owner = np.where(owner < 0, np.maximum.reduceat(owner[a.indices], a.indptr[:-1]), owner)
    p = a @ sp.csr_array((np.ones(len(owner)), owner, np.arange(len(owner) + 1, dtype=np.int32)))
    p.sort_indices()
    return a, p


INPUTS = chosen(_level, "stencil", "grid", "bcsstk16", "wave", "usroads")


def _run(name: str, triple: Callable[..., Any], level: Level, watch: Stopwatch) -> Any:
    library = libraries.load(name)
    a, p = map(library.forms["spgemm"][0].converters[0], level)
    with watch:
        coarse = triple(a, p)
    return library.export(coarse)


def _by_peer(name: str, on_the_right: bool, a: Any, p: Any) -> Any:
    """Only the second product is sorted. MKL's form for SpMV is its plain product, which is not."""
    forms = libraries.load(name).forms
    last, first = forms["spgemm"][0].call, matmul
    if name == "mkl":
        first, restriction = forms["spmv"][0].call, p.T.tocsr()
    elif name == "graphblas":
        first, restriction = (lambda x, y: (x @ y).new()), p.T
    else:
        restriction = forms["transpose"][0].call(p)
    return last(restriction, first(a, p)) if on_the_right else last(first(restriction, a), p)


def versions(name: str) -> dict[str, Version]:
    if name == libraries.SUBJECT:
        return {"P.T @ A @ P": partial(_run, name, lambda a, p: p.T @ a @ p)}
    orders = {"(R A) P": False, "R (A P)": True}
    return {label: partial(_run, name, partial(_by_peer, name, x)) for label, x in orders.items()}
