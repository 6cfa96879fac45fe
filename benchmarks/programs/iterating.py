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
    transposer: str | None,
    a: sp.csr_array,
    watch: Stopwatch,
) -> Array:
    """Handing a transpose over from one library to another is not timed."""
    convert = form.converters[0]
    if transposer is None:
        matrix: Any = convert(a)
    else:
        (transposition, *_) = libraries.load(transposer).forms["transpose"]
        given = transposition.converters[0](a)
        with watch:
            matrix = transposition.call(given)
        matrix = convert(matrix)

    def product(x: Array) -> Array:
        x = form.converters[1](x)
        with watch:
            y = form.call(matrix, x)
        return library.export(y).ravel()

    return solve(a, product)


def versions_of(solve: Solver, name: str, transposed: bool) -> dict[str, Version]:
    """For a `transposed` product the matrix is transposed once. A peer may also use it as it is."""
    library = libraries.load(name)
    ways: list[tuple[str, str | None]] = [("spmv", None)]
    if transposed and name == libraries.SUBJECT:
        ways = [("spmv", name)]
    elif transposed:
        ways = [("spmv", libraries.BASELINE), ("spmv_t", None)]
    return {
        form.name + (", transposed once" if by else ""): partial(_run, solve, library, form, by)
        for operation, by in ways
        for form in library.forms.get(operation, ())
        if form.max_nnz > libraries.MEDIUM_NNZ  # the others win only on small inputs
    }
