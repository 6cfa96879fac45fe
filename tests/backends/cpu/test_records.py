"""Kernels take named tuples of buffers, integers and constants, and read them by field."""

from collections import namedtuple

import numpy as np
import pytest

from sparsa.backends.cpu.runtime.arguments import MAX_ARGUMENTS
from sparsa.backends.cpu.runtime.kernel import inline, kernel

Source = namedtuple("Source", "values order")
Plan = namedtuple("Plan", "source scale negate")
Term = namedtuple("Term", "source scale")


@inline
def _term(term, p):
    source = term.source
    if source.order is not None:
        return source.values[source.order[p]] * term.scale
    return source.values[p] * term.scale


@kernel
def _scale(first, last, thread, plan, out):
    term = Term(plan.source, scale=-plan.scale if plan.negate else plan.scale)
    for p in range(first, last):
        out[p] = _term(term, p)


@pytest.mark.parametrize("work", [0, 10**7])
def test_a_kernel_is_specialised_on_each_field(work):
    for dtype, order, negate in [("f8", None, False), ("f8", None, True), ("i4", [2, 0, 1], True)]:
        values, out = np.array([1, 2, 3], dtype), np.zeros(3)
        source = Source(values, order and np.array(order))
        _scale(3, None, work, Plan(source, 5, negate), out)
        assert out.tolist() == (values[order or slice(None)] * (-5 if negate else 5)).tolist()


def test_a_plain_tuple_is_refused():
    with pytest.raises(TypeError, match="cannot take"):
        _scale(0, None, 0, (1, 2), np.zeros(3))


def test_too_many_fields_are_refused():
    wide = namedtuple("Wide", [f"f{k}" for k in range(2 * MAX_ARGUMENTS)])
    with pytest.raises(TypeError, match="too many"):
        _scale(0, None, 0, wide(*range(2 * MAX_ARGUMENTS)), np.zeros(3))
