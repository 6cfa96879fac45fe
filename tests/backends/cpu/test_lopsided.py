"""Operands that are large in one way and small in another, so that some pieces are empty."""

import numpy as np
import pytest
import scipy.special
from oracle import assert_same, dense, make, small_numbers

import sparsa
from sparsa import nn

REDUCTIONS = {name: getattr(np, name) for name in ("sum", "max", "var", "nanstd", "argmax")}
REDUCTIONS["logsumexp"] = scipy.special.logsumexp


@pytest.fixture(autouse=True)
def more_threads_than_items():
    sparsa.set_num_threads(7)
    yield
    sparsa.set_num_threads(None)


def few_entries(lengths, dense_shape):
    """Rows of these `lengths`, whose entries are large blocks."""
    coords = np.argwhere(np.arange(max(lengths)) < np.array(lengths)[:, None]).T
    values = np.random.default_rng(0).random((coords.shape[1], *dense_shape))
    return sparsa.coo(coords, values, (len(lengths), max(lengths), *dense_shape))


@pytest.mark.parametrize(
    ("lengths", "dense_shape"),
    [
        ([2, 2], (300, 300)),
        ([1], (70_000,)),
        ([0, 0, 3, 0], (23_000,)),
        ([1, 29, 1], (2200,)),
        ([0, 31, 1, 0], (2200,)),
        ([33], (2200,)),
    ],
    ids=str,
)
def test_reducing_a_few_large_blocks(lengths, dense_shape):
    a = few_entries(lengths, dense_shape)
    x = dense(a)
    for name, reference in REDUCTIONS.items():
        for axis in (0, 1, 2):
            found = getattr(sparsa, name)(a, axis)
            assert_same(found, reference(x, axis=axis), rtol=1e-10)


@pytest.mark.parametrize("lengths", [[1], [0, 3, 0, 2]], ids=str)
def test_other_work_on_a_few_large_blocks(lengths):
    a = few_entries(lengths, (40_000,))
    x = dense(a)
    for function in [
        lambda z: z + z[::-1] * 2,
        lambda z: np.where(z > 0.5, z, 0) * np.arange(len(z))[:, None, None],
        lambda z: np.concatenate([z, z[:, :0], z], 1),
        lambda z: z.transpose(1, 0, 2)[:, [0, -1, 0]],
        lambda z: z @ np.ones((40_000, 2)),
        lambda z: np.einsum("ijh,jh->ih", z, x[-1]),
    ]:
        assert_same(dense(function(a)), function(x), rtol=1e-10)
    logits = np.where(x > 0, x, -1e9)
    assert_same(sparsa.softmax(a, 1), scipy.special.softmax(logits, 1) * (x > 0), rtol=1e-10)
    assert_same(np.stack(nn.moments(a)), [a.values.mean(0), a.values.var(0)], rtol=1e-10)


@pytest.mark.parametrize("shape", [(1, 90_000), (2, 90_000), (90_000, 1), (90_000, 2)], ids=str)
def test_fewer_rows_or_columns_than_threads(shape):
    rng = np.random.default_rng(0)
    a, b = make(rng, shape, density=0.9), make(rng, shape, density=2e-5)
    x, y = dense(a), dense(b)
    right, left = small_numbers(rng, (shape[1], 7), "f8"), small_numbers(rng, shape[0], "f8")
    for function in [
        lambda a, b: a + b,
        lambda a, b: b * a,
        lambda a, b: a.mT.copy(),
        lambda a, b: a @ right,
        lambda a, b: b @ right[:, 0],
        lambda a, b: left @ a,
        lambda a, b: left @ b,
        lambda a, b: a @ b.mT if len(a) < 3 else b.mT @ a,
        lambda a, b: np.append(a.argmax(0), a.argmin(1)),
        lambda a, b: np.append(a.var(0), b.var(1)),
        lambda a, b: a[::-1, ::-1],
    ]:
        assert_same(dense(function(a, b)), function(x, y), rtol=1e-10)
