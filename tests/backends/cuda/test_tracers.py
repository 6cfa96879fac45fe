"""A tracer that is refused leaves nothing of its own on a pattern."""

import numpy as np
import pytest
import torch
from devices import moved
from torch._subclasses.fake_tensor import FakeTensorMode

import sparsa


def faked(function, x):
    with FakeTensorMode(allow_non_fake_inputs=True):
        function(x)


@pytest.mark.parametrize(
    "trace", [faked, torch.func.vjp, lambda f, x: torch.func.functionalize(f)(x)]
)
def test_a_pattern_still_works_after_a_tracer(trace):
    a = sparsa.asarray(np.float32([[1, 2], [0, 3]]))
    values = moved(a.values)

    def product(w):
        return a.with_values(w).mT @ w[:2]

    with pytest.raises(RuntimeError, match=r"FakeTensor|torch\.func"):
        trace(product, values)
    assert product(values).tolist() == [1, 8]
