"""sparsa, through each of its interfaces. Public names only, so that any release can be raced."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

import sparsa
from benchmarks import libraries
from benchmarks.entries import Dense, Entries, Triples
from benchmarks.table import FRAMEWORKS, Case

VERSION, FORMATS, xp = f"{sparsa.__version__} (Numba {version('numba')})", ("sparsa",), sparsa
# The adapter whose dense arrays hold the values, by interface.
CARRIERS = FRAMEWORKS | {"cuda": "torch"}


def convert(operand: Any, format: str, case: Case) -> Any:
    carrier = libraries.load(CARRIERS.get(case.interface, "scipy"))
    if isinstance(operand, Dense | Triples):
        return carrier.convert(operand, format, case)
    if not isinstance(operand, Entries):
        return operand
    if operand.is_csr:
        build, arrays = sparsa.csr, (operand.indptr, operand.coords[1], operand.values)
    else:
        build, arrays = sparsa.coo, (operand.coords, operand.values)
    if case.interface == "cuda":
        return build(*(carrier.convert(x, format, case) for x in arrays), operand.shape)
    a = build(*arrays, operand.shape)
    if case.interface in FRAMEWORKS:
        return a.with_values(carrier.convert(Dense(a.values.copy()), format, case))
    return a


def export(result: Any, case: Case) -> Entries | None:
    if isinstance(result, sparsa.Pattern):
        return Entries(np.asarray(result.coords), result.shape, np.ones(result.nnz))
    if not isinstance(result, sparsa.SparseTensor):
        return None
    values = libraries.export(result.values, case)
    return Entries(np.asarray(result.coords), result.shape, values, result.fill_value)


def _values(x: Any) -> Any:
    return x.values if isinstance(x, sparsa.SparseTensor) else x


def wrap(call: Callable[..., Any], operands: list[Any], case: Case) -> Callable[..., Any]:
    sparsa.set_num_threads(case.threads or None)
    if CARRIERS.get(case.interface) == "torch":
        return libraries.load("torch").wrap(call, operands, case, _values, _values)
    return libraries.load("jax").wrap(call, operands, case) if case.interface == "jit" else call
