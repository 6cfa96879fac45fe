"""scipy.sparse: CSR for matrices, and COO for the rest."""

from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from benchmarks.sweep.cases import Case
from benchmarks.sweep.digest import Digest, of_entries
from benchmarks.sweep.libraries import dense
from benchmarks.sweep.operands import Entries, UnsuitableError

NAMES = {"np": np, "xp": np, "sp": sp, "scipy": scipy}
FORMATS = ("its own",)
prepare = dense.prepare


def convert(operand: Any, format: str, case: Case) -> Any:
    if not isinstance(operand, Entries):
        return dense.convert(operand, format, case)
    if operand.values.ndim > 1:
        raise UnsuitableError("SciPy has no dense axes")
    values, coords = operand.values.copy(), operand.coords.copy()
    if operand.is_csr:
        a = sp.csr_array((values, coords[1], operand.indptr.copy()), shape=operand.shape)
    else:
        a = sp.coo_array((values, tuple(coords)), shape=operand.shape)
    a.has_canonical_format = True
    return a


def digest(result: Any) -> Digest | None:
    if not sp.issparse(result):
        return dense.digest(result)
    entries = (result if result.format == "coo" else result.tocsr()).tocoo()
    return of_entries(Entries(np.stack(entries.coords), entries.data, entries.shape))
