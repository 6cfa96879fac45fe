"""pydata/sparse, with its default Numba back end, on the N-D operations."""

from operator import add
from typing import Any

import numpy as np
import scipy.sparse as sp
import sparse

from benchmarks.libraries import Form, Library
from benchmarks.operands import Batch, Result
from benchmarks.operations import PERMUTATION, window

# Its einsum broadcasts every operand to all the axes, so larger inputs run out of memory.
EINSUM_NNZ = 5_000


def _coo(a: Batch) -> Any:
    return sparse.COO(a.coords, a.rows.data, a.shape, has_duplicates=False, sorted=True)


def _mttkrp(*operands: Any) -> Any:
    return sparse.einsum("ijk,jr,kr->ir", *operands).todense()


def _export(result: Any) -> Result:
    if isinstance(result, np.ndarray):
        return result
    return sp.coo_array((result.data, tuple(result.coords)), shape=result.shape)


FORMS = {
    "nd_build": Form("coo", lambda t: sparse.COO(t.coords, t.values, t.shape), (lambda t: t,)),
    "nd_permute": Form("coo", lambda a: a.transpose(PERMUTATION), (_coo,)),
    "nd_add": Form("coo", add, (_coo, _coo)),
    "nd_reduce": Form("coo", lambda a: a.sum(axis=1), (_coo,)),
    "nd_marginal": Form("coo", lambda a: a.sum(axis=(0, 1)).todense(), (_coo,)),
    "nd_slice": Form("coo", lambda a: a[window(a.shape)], (_coo,)),
    "nd_reshape": Form("coo", lambda a: a.reshape((a.shape[0], -1)), (_coo,)),
    "mttkrp": Form("einsum", _mttkrp, (_coo, np.asarray, np.asarray), EINSUM_NNZ),
}

LIBRARY = Library(sparse.__version__, {name: [form] for name, form in FORMS.items()}, _export)
