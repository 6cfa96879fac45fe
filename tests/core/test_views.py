"""Work on a lazy transpose that is done on its source instead."""

import numpy as np
import pytest
from oracle import assert_same, dense, make

import sparsa

ROWS = np.array([7, 2, 7])
CALLS = {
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


def test_the_result_of_work_on_a_view_is_an_ordinary_tensor():
    a = sparsa.from_dense([[1.0, 0, 2], [0, 3, 0]])
    for result in (a.mT * 2, a.mT[:, [0, 1]]):
        result.values[:] = 1
        assert_same(result, [[1.0, 0], [0, 1], [1, 0]])
    assert a.values.tolist() == [1, 2, 3]
