"""The matrices that several programs run on."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from benchmarks import generators
from benchmarks.inputs import GENERATED, Input, real_inputs


def _grid(side: int) -> sp.csr_array:
    """The 5-point stencil on a square."""
    line = generators.window(side, 1)
    square = sp.kronsum(line, line, format="coo")
    return generators.from_coords(square.row, square.col, square.shape)


def chosen(make: Callable[[sp.csr_array], object], *names: str) -> dict[str, Callable[[], object]]:
    """`make` of each of these patterns. Real ones that are not at hand are left out."""
    sources = (*GENERATED, *real_inputs(), Input("grid", partial(_grid, 500)))
    builders = {source.name: source.build for source in sources}
    return {name: lambda name=name: make(builders[name]()) for name in names if name in builders}


def laplacian(pattern: sp.csr_array) -> sp.csr_array:
    """A symmetric positive definite matrix on the pattern and its transpose."""
    edges = (pattern + pattern.T).astype(np.float64)
    edges.data += np.sin(edges.indices + edges.tocoo().row) / 2
    return sp.csr_array(sp.diags_array(edges.sum(axis=1) + 0.01) - edges)
