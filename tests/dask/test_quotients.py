"""A quotient of Dask arrays is that of the whole tensors, however they are cut."""

import operator

import numpy as np
import pytest
from oracle import assert_same, dense

import sparsa


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("chunks", [(1, 2, 2), (1, 1, 1), (1, 2, 3)])
@pytest.mark.parametrize("divide", [operator.truediv, operator.floordiv, np.divide])
def test_blocks_of_length_one_follow_the_rule_for_the_whole(chunks, divide):
    a = sparsa.from_dense([[[0.0, 0, 0], [1, 2, 3]]])
    x = sparsa.dask.from_tensor(a, chunks=chunks)
    for divisor in lambda z: z.sum(2, keepdims=True), lambda z: z:
        assert_same(divide(x, divisor(x)).compute(), dense(divide(a, divisor(a))))
