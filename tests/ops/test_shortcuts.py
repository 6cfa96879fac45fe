"""Each shortcut gives what the general route gives, and that is NumPy's answer."""

import importlib

import numpy as np
import pytest
from oracle import assert_same, densified, small_numbers, stored
from structures import SIDE, assert_alike, results_of, structured

import sparsa
from sparsa.interop.numpy.dask_blocks import block_product
from sparsa.ops.products import shortcuts

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORDER = np.random.default_rng(0).permutation(SIDE)
CHOSEN = ORDER % 3 > 0


def numbers(like, *shape):
    return small_numbers(np.random.default_rng(2), shape, like.dtype)


def divisors(like, *shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(like.dtype)


def into(a, b, like):
    matmul = sparsa.matmul if sparsa.is_sparse(like) else np.matmul
    return matmul(a, b, out=np.empty((len(a), b.shape[1]), like.dtype))


def masked(a, x):
    if sparsa.is_sparse(a):
        return sparsa.matmul(x, x.T, mask=a.pattern)
    return np.where(stored(structured("hubs", "?")), x @ x.T, x.dtype.type(0))


# For each function in `sparsa.ops` that returns None where it has no shortcut, some calls that take
# it. `a` has hubs, and `b` is a stencil.
SHORTCUTS = {
    "elementwise.general.shortcut": [
        lambda a, b: np.absolute(a),
        lambda a, b: a * 2,
        lambda a, b: 2 - a,
        lambda a, b: a + a,
        lambda a, b: a + b,
        lambda a, b: a * b.mT,
        lambda a, b: (a + 1) * b,
        lambda a, b: a * (b + 1),
        lambda a, b: (a + 1) - (b + 3),
        lambda a, b: a != b,
        lambda a, b: a.reshape(6, 11, SIDE) + b.reshape(6, 11, SIDE),
        lambda a, b: a * numbers(a, SIDE),
        lambda a, b: numbers(a, SIDE, 1) * a,
        lambda a, b: a.mT * numbers(a, SIDE, SIDE),
        lambda a, b: a / divisors(a, SIDE, 1),
        lambda a, b: a.reshape(6, 11, SIDE) * numbers(a, 6, 1, 1),
        lambda a, b: (a > 0) & True,
        lambda a, b: a.conj() - a,
        lambda a, b: np.where(a.mT, a.mT, 3),
        lambda a, b: np.where(a, a, 3),
        lambda a, b: np.isclose(a, 1),
    ],
    "reduce.ufuncs.shortcut": [
        lambda a, b: a.sum(),
        lambda a, b: (a * 1.0).sum(0),
        lambda a, b: (a[None] * 1.0).sum((0, 1)),
        lambda a, b: a[:, None].max((0, 1)),
        lambda a, b: (a * 1.0).sum(-1),
        lambda a, b: (a * 1.0).mT.sum(1),
        lambda a, b: (b * 1.0).conj().mT.sum(0),
        lambda a, b: a.max(),
        lambda a, b: (a - 4).max(),
        lambda a, b: (a + 1).min(0),
        lambda a, b: b.max(1),
        lambda a, b: (a[:9] - 4).mT.max(-1),
    ],
    "products.shortcuts.times_dense": [
        lambda a, b: a @ numbers(a, SIDE),
        lambda a, b: a.mT @ numbers(a, SIDE),
        lambda a, b: b @ numbers(a, SIDE, 3),
        lambda a, b: b.mT @ numbers(a, SIDE, 3),
        lambda a, b: into(a, numbers(a, SIDE, 3), a),
        lambda a, b: b @ numbers(a, SIDE).real.astype("i2"),
        lambda a, b: a.reshape(6, 11, SIDE) @ numbers(a, 6, SIDE, 3),
        lambda a, b: a.reshape(6, 11, SIDE).mT @ numbers(a, 6, 11, 3),
    ],
    "products.shortcuts.times_sparse": [
        lambda a, b: numbers(a, SIDE) @ a,
        lambda a, b: into(numbers(a, 3, SIDE), b, a),
        lambda a, b: a @ b,
        lambda a, b: b.mT @ a.mT,
        lambda a, b: a[5] @ b,
    ],
    "products.shortcuts.labelled": [
        lambda a, b: np.dot(a, b),
        lambda a, b: np.tensordot(a, b, (0, 1)),
        lambda a, b: np.tensordot(a, numbers(a, 3, SIDE), (0, 1)),
        lambda a, b: np.einsum("ji,j->i", a, numbers(a, SIDE)),
        lambda a, b: np.einsum("jk,ij->ik", a, numbers(a, 3, SIDE)),
        lambda a, b: np.inner(numbers(a, SIDE), a),
        lambda a, b: np.vecdot(numbers(a, SIDE), a, axis=0),
    ],
    "products.shortcuts.sampled": [lambda a, b: masked(a, numbers(a, SIDE, 3))],
    "indexing.getitem._of_matrix": [
        lambda a, b: a[:],
        lambda a, b: a[3:40],
        lambda a, b: a[3:40, 7:-9],
        lambda a, b: a[::-3, 1::2],
        lambda a, b: b[ORDER - SIDE],
        lambda a, b: b[:, ORDER // 2],
        lambda a, b: a[CHOSEN],
        lambda a, b: a[2:, CHOSEN],
        lambda a, b: a[ORDER, ORDER[::-1]],
        lambda a, b: (a + 1)[np.ix_(ORDER[:9], ORDER[:30])],
    ],
}


def without(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: None)


@pytest.mark.parametrize("dtype", ["f8", "i8", "c16"])
@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_a_shortcut_gives_what_the_general_route_gives(shortcut, dtype, monkeypatch):
    path, _, name = shortcut.rpartition(".")
    module = importlib.import_module(f"sparsa.ops.{path}")
    for call in SHORTCUTS[shortcut]:
        operands = structured("hubs", dtype), structured("stencil", dtype, seed=1)
        with monkeypatch.context() as patch:
            answers = results_of(patch, module, name)
            short = call(*operands)
            assert answers[-1] is not None
            without(patch, module, name)
            assert_alike(short, call(*operands))
        assert_same(short, call(*densified(operands)))


def test_top_k_of_plain_matrices(monkeypatch):
    a, b = structured("hubs", "f4"), structured("stencil", "f4")
    answers = results_of(monkeypatch, shortcuts, "as_matrices")
    short = sparsa.matmul_topk(a, b, 3)
    assert answers[-1] is not None
    without(monkeypatch, shortcuts, "as_matrices")
    assert_alike(short, sparsa.matmul_topk(a, b, 3))


@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_a_block_of_dask_times_a_dense_matrix(dtype):
    a = structured("hubs", dtype)
    x = numbers(a, SIDE, 3)
    assert_alike(block_product(a.mT, x), a.mT @ x)
    assert_alike(block_product(x.T, a), sparsa.matmul(x.T, a))
    assert block_product(a, x) is None  # which transposes nothing anyway
