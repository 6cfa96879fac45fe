"""A matrix-vector product in a loop, in each formulation of the main race, timed on its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import scipy.sparse as sp

from benchmarks import libraries
from benchmarks.operands import Array
from benchmarks.programs import Stopwatch, Version

Product = Callable[[Array], Array]
Solver = Callable[[sp.csr_array, Product], Array]


def _run(
    solve: Solver,
    library: libraries.Library,
    form: libraries.Form,
    transpose: bool,
    a: sp.csr_array,
    watch: Stopwatch,
) -> Array:
    with watch:
        given = a.T.tocsr() if transpose else a
    matrix: Any = form.converters[0](given)

    def product(x: Array) -> Array:
        x = form.converters[1](x)
        with watch:
            y = form.call(matrix, x)
        return library.export(y).ravel()

    return solve(a, product)


def versions_of(solve: Solver, name: str, transposed: bool) -> dict[str, Version]:
    """For a `transposed` product, a peer may also have SciPy transpose the matrix once."""
    library = libraries.load(name)
    ways = [("spmv_t" if transposed else "spmv", False)]
    ways += [("spmv", True)] * (transposed and name != libraries.SUBJECT)
    return {
        form.name + ", transposed once" * once: partial(_run, solve, library, form, once)
        for operation, once in ways
        for form in library.forms.get(operation, ())
        if form.max_nnz > libraries.MEDIUM_NNZ
    }
