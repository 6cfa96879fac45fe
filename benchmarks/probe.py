"""Prints one time for `budgets`: `python -m benchmarks.probe small|first LIBRARY OPERATION`."""

import sys
from functools import partial

import numpy as np

from benchmarks import generators, libraries, timing
from benchmarks.libraries import Form
from benchmarks.operands import Sparse, with_random_values
from benchmarks.operations import OPERATIONS, Operation

WIDTH = 16


def small(form: Form, operation: Operation) -> float:
    """The cost of a call on a 30 by 30 matrix of 100 entries."""
    positions = np.random.default_rng(0).choice(30 * 30, 100, replace=False)
    pattern = generators.from_coords(*np.divmod(positions, 30), (30, 30))
    operands = operation.operands(with_random_values(pattern, np.float64), WIDTH)
    build = partial(form.convert, operands)
    form.call(*build())
    if operation.fresh:
        return timing.time_on_fresh(form.call, build)
    return timing.time_in_loop(form.call, build())


def first(form: Form, operation: Operation) -> float:
    """The first construction and call of a process, on enough entries to use every thread."""
    pattern: Sparse
    if operation.ndim == 2:
        pattern = generators.uniform(20_000, 150_000)
    else:
        pattern = generators.ragged(32, 512, 150_000)
    operands = operation.operands(with_random_values(pattern, operation.dtypes[0]), WIDTH)
    return timing.time_calls(lambda: form.call(*form.convert(operands)), ())


def main(kind: str, library: str, operation: str) -> None:
    form = libraries.load(library).forms[operation][0]
    print({"small": small, "first": first}[kind](form, OPERATIONS[operation]))


if __name__ == "__main__":
    main(*sys.argv[1:])
