"""Work on a lazy transpose that is done on its source instead."""

import numpy as np
import pytest
from oracle import assert_same, dense, make

import sparsa

ROWS = np.array([7, 2, 7])
CALLS = {
    "scaled": lambda x: x * 2,
    "reflected": lambda x: 3 - x,
    "unary": np.negative,
    "columns": lambda x: x[:, ROWS],
    "one column": lambda x: x[:, 5],
    "window": lambda x: x[::-1, 3:6],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_view_is_not_transposed(name, peak_bytes):
    a, call = make(np.random.default_rng(0), (400, 300)), CALLS[name]
    twin = sparsa.coo(a.coords, a.values, a.shape)
    assert_same(call(twin.mT), call(dense(a).T), sparse=True)
    assert peak_bytes(lambda: call(a.mT)) < 1.2 * a.values.nbytes


def test_such_a_result_is_independent_and_loses_no_write():
    a = sparsa.from_dense([[1.0, 0, 2], [0, 3, 0]])
    doubled = a.mT * 2
    a.values[:] = 0
    assert_same(doubled, [[2.0, 0], [0, 6], [4, 0]])
    with pytest.raises(ValueError, match="read-only"):
        doubled.values[:] = 1


def test_pytorch_values_of_such_a_result_can_be_written():
    torch = pytest.importorskip("torch")
    doubled = sparsa.from_dense(torch.tensor([[1.0, 0, 2], [0, 3, 0]])).mT * 2
    doubled.values.fill_(1)
    assert doubled.to_dense().tolist() == [[1, 0], [0, 1], [1, 0]]
