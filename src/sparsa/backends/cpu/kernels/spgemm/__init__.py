"""SpGEMM: a sparse matrix times a sparse matrix, with the columns of each output row in order.

Row `i` of `a @ b` is the sum of the rows `k` of `b`, each scaled by `a[i, k]`. Here a *product* is
one such multiplication of two entries. A symbolic phase counts the entries of each output row, so
that the result is allocated once and at its exact size. A numeric phase then fills it in.

`gustavson` is the general method. `dense_panel`, `banded`, `bitmask` and `one_phase` are each
faster on one kind of operand. `masked` and `topk` compute only some entries of the result.
"""

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.precision import in_double
from sparsa.backends.cpu.kernels.spgemm.banded import banded_spgemm
from sparsa.backends.cpu.kernels.spgemm.bitmask import Bitmask
from sparsa.backends.cpu.kernels.spgemm.dense_panel import DensePanel, plan_dense_panel
from sparsa.backends.cpu.kernels.spgemm.gustavson import Gustavson
from sparsa.backends.cpu.kernels.spgemm.one_phase import OnePhase
from sparsa.backends.cpu.kernels.spgemm.problem import (
    Problem,
    allocate_result,
    lanes_for,
    needs_double,
)
from sparsa.backends.cpu.kernels.spgemm.sampling import Sample, sample_rows
from sparsa.backends.cpu.kernels.structure.indptr import accumulate
from sparsa.backends.cpu.runtime import machine
from sparsa.dense.dtypes import FLOAT32, accumulator, index_dtype
from sparsa.host.memory import empty
from sparsa.primitives.layouts import Layout


def spgemm(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> tuple[Layout, np.ndarray | None]:
    if method := plan_dense_panel(a, a_values, b, b_values):
        return _run_phases(method)
    if a_values is None or b_values is None:
        return _row_by_row(a, None, b, None)
    if needs_double(a, a_values):
        return in_double(a_values.dtype, spgemm, a, a_values, b, b_values)
    operands = a, a_values, b, b_values
    return banded_spgemm(*operands, _row_by_row) or _row_by_row(*operands)


def spgemm_symbolic(a: Layout, b: Layout) -> Layout:
    return spgemm(a, None, b, None)[0]


def _row_by_row(
    a: Layout, a_values: np.ndarray | None, b: Layout, b_values: np.ndarray | None
) -> tuple[Layout, np.ndarray | None]:
    """`spgemm` by the method with a sparse accumulator that suits a sample of the rows."""
    dtype = FLOAT32 if a_values is None else accumulator(a_values.dtype)
    sample = sample_rows(a, b, lanes_for(dtype, b.shape[1]))
    one_phase = _suits_one_phase(a, b, sample)
    if _suits_bitmask(a, b, sample, dtype, one_phase):
        return _run_phases(Bitmask(Problem(a, a_values, b, b_values, with_spans=True)))
    problem = Problem(a, a_values, b, b_values, with_spans=not one_phase)
    return _run_phases(OnePhase(problem, sample) if one_phase else Gustavson(problem))


def _suits_one_phase(a: Layout, b: Layout, sample: Sample) -> bool:
    products, entries, reach, _, rows = sample
    narrow = reach < tuning.ONE_PHASE_REACH * products or b.shape[1] < tuning.ONE_PHASE_REACH
    small = products * a.count < tuning.ONE_PHASE_SMALL_PRODUCTS * rows
    # The method holds the result twice, so a large one must stay small beside the operands.
    modest = entries * a.count < tuning.ONE_PHASE_RESULT_RATIO * (a.nnz + b.nnz) * rows
    return narrow and (small or (modest and products > tuning.ONE_PHASE_SHARING * entries))


def _suits_bitmask(a: Layout, b: Layout, sample: Sample, dtype: np.dtype, one_phase: bool) -> bool:
    per_block = tuning.BITMASK_OVER_ONE_PHASE if one_phase else tuning.BITMASK_OVER_GUSTAVSON
    return (
        machine.AVX512  # other CPUs have no instruction that expands packed values to their lanes
        and dtype.itemsize >= 4
        and b.nnz > tuning.BITMASK_ENTRIES
        and sample.products * a.count > tuning.BITMASK_REUSE * b.nnz * sample.rows
        and sample.products > per_block * sample.blocks
    )


def _run_phases(
    method: Bitmask | DensePanel | Gustavson | OnePhase,
) -> tuple[Layout, np.ndarray | None]:
    """Every method has the same two steps.

    `count(indptr)` writes the length of output row `i` to `indptr[i + 1]`. `fill(out, longest)`
    writes the indices and values of the result, whose longest row has `longest` entries.
    """
    problem = method.problem
    indptr = empty((problem.rows + 1,), index_dtype(problem.products))
    method.count(indptr)
    nnz, longest = accumulate(indptr)
    out = allocate_result(indptr, problem.index, problem.value_dtype)
    if nnz:
        method.fill(out, longest)
    return Layout(indptr, out.indices, problem.columns), out.values
