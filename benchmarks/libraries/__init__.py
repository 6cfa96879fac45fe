"""An adapter for each library. Only a worker imports one.

An adapter has a `VERSION`, the sparse `FORMATS` that it tries, whatever names the library's
expressions need, and these functions, all of which run off the clock:

- `convert(operand, format, case)`: a neutral operand in the library's type, built anew if sparse;
- `export(result, case)`, if it has types of its own: `Entries` in their stored order, or an array;
- optionally `wrap(call, operands, case)`: what is timed in place of `call` under the interface.
"""

from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy.io import mmread

from benchmarks.entries import Array, Entries
from benchmarks.table import Case

# The adapter that exports a result, by the package that defines its type.
EXPORTERS = {name: name for name in ("sparsa", "scipy", "torch", "jax", "tensorflow", "graphblas")}
EXPORTERS |= {"jaxlib": "jax", "sparse": "pydata", "cupy": "cupy", "cupyx": "cupy"}


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def export(result: Any, case: Case) -> Entries | Array | None:
    """Any library's result in a neutral type, or None if it cannot be compared.

    An expression that writes a Matrix Market file gives its path. One whose result needs work
    before it can be compared gives that work as a `partial`, which keeps it off the clock.
    """
    result = result() if isinstance(result, partial) else result
    if isinstance(result, Path):
        return Entries.of(mmread(result, spmatrix=False).tocsr())
    if isinstance(result, np.ndarray | np.generic | int | float | complex):
        return np.asarray(result)
    exporter = EXPORTERS.get(type(result).__module__.partition(".")[0])
    return load(exporter).export(result, case) if exporter else None
