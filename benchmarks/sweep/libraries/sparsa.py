"""sparsa, through each of its interfaces."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np

import sparsa
from benchmarks.sweep.cases import Case
from benchmarks.sweep.digest import Digest, of_entries
from benchmarks.sweep.libraries import dense, scipy
from benchmarks.sweep.operands import Dense, Entries

NAMES = {"np": np, "xp": sparsa, "sparsa": sparsa}
FORMATS = ("its own",)
CARRIERS = {"torch": "torch", "backward": "torch", "jit": "jax"}


def _carrier(name: str) -> Any:
    return import_module(f"{__package__}.{name}")


def convert(operand: Any, format: str, case: Case) -> Any:
    if isinstance(operand, Dense):
        return _carrier(CARRIERS.get(case.interface, "dense")).convert(operand, format, case)
    if not isinstance(operand, Entries):
        return operand
    if operand.is_csr:
        a = sparsa.csr(operand.indptr, operand.coords[1], operand.values, operand.shape)
    else:
        a = sparsa.coo(operand.coords, operand.values, operand.shape)
    return a.with_values(convert(Dense(a.values.copy()), format, case))


def _array(x: Any) -> Any:
    return _carrier("torch").array(x) if hasattr(x, "requires_grad") else np.asarray(x)


def digest(result: Any) -> Digest | None:
    if isinstance(result, sparsa.Pattern):
        return of_entries(Entries(result.coords, np.ones(result.nnz), result.shape))
    if isinstance(result, sparsa.SparseTensor):
        entries = Entries(result.coords, _array(result.values), result.shape)
        return of_entries(entries, result.fill_value)
    package = type(result).__module__.partition(".")[0].removesuffix("lib")
    return (_carrier(package) if package in ("torch", "jax") else scipy).digest(result)


def _values(x: Any) -> Any:
    return x.values if isinstance(x, sparsa.SparseTensor) else x


def prepare(function: Callable[..., Any], operands: list[Any], case: Case) -> Callable[..., Any]:
    sparsa.set_num_threads(case.threads or None)
    if CARRIERS.get(case.interface) == "torch":
        _carrier("torch").use_threads(case)
    if case.interface == "backward":
        return _carrier("torch").with_backward(function, operands, _values, _values)
    return (_carrier("jax") if case.interface == "jit" else dense).prepare(function, operands, case)


def parts(x: Any) -> Iterator[Any]:
    """The patterns and arrays that `x` is made of."""
    if isinstance(x, tuple | list):
        for item in x:
            yield from parts(item)
    elif isinstance(x, sparsa.SparseTensor):
        yield from x.storage[:2]
    elif hasattr(x, "has_canonical_format"):
        yield from parts([*vars(x).values()])
    elif getattr(x, "is_sparse", False):
        yield from (x._indices(), x._values())
    elif "sparse" in str(getattr(x, "layout", "")):
        by_rows = str(x.layout).endswith("r")
        yield from (x.col_indices() if by_rows else x.row_indices(), x.values())
    elif hasattr(x, "tree_flatten"):
        yield from x.tree_flatten()[0]
    elif hasattr(x, "nbytes") and not hasattr(x, "dask"):
        yield x
