"""What the CSR matrices of TensorFlow and Paddle offer, and their worked layouts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, dense, make, shapes, small_numbers, tensors

import sparsa

SIDES = {
    "plain": lambda x: x,
    "transposed": lambda x: x.mT,
    "adjoint": lambda x: x.mT.conj(),
}
LEFT = pytest.mark.parametrize("left", SIDES.values(), ids=SIDES)
RIGHT = pytest.mark.parametrize("right", SIDES.values(), ids=SIDES)
RANKS = pytest.mark.parametrize("batch", [(), (3,)], ids=["rank 2", "rank 3"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_tensorflows_worked_layout():
    a = sparsa.coo([[0, 0, 0, 1, 1], [0, 0, 2, 0, 1], [0, 2, 3, 3, 0]], [1, 2, 3, 4, 5], (2, 3, 4))
    parts = a.to_batched_csr()
    assert parts.batch_pointers.tolist() == [0, 3, 5]
    assert parts.row_pointers.tolist() == [0, 2, 2, 3, 0, 1, 2, 2]
    assert parts.col_indices.tolist() == [0, 2, 3, 3, 0]
    assert parts.values.tolist() == [1, 2, 3, 4, 5]
    assert a.indptr.tolist() == [0, 2, 2, 3, 4, 5, 5]
    assert a.nnz_per_batch.tolist() == [3, 2]


def test_paddles_worked_layout():
    x = np.array([[0, 1, 0, 0], [2, 0, 0, 3], [0, 0, 4, 0], [0, 5, 0, 6]])
    _, crows, cols, _ = sparsa.from_dense(x).to_batched_csr()
    assert (crows.tolist(), cols.tolist()) == ([0, 1, 3, 4, 6], [1, 0, 3, 2, 1, 3])
    stack = np.stack([x, x * (x != 6)])
    _, crows, cols, values = sparsa.from_dense(stack).to_batched_csr()
    assert crows.tolist() == [0, 1, 3, 4, 6, 0, 1, 3, 4, 5]
    assert_same(sparsa.csr(crows, cols, values, stack.shape), stack)


@given(data=st.data())
def test_batched_csr_round_trip(data):
    shape = data.draw(shapes(min_rank=2))
    a = data.draw(tensors(shape, sparse_ndim=data.draw(st.integers(2, len(shape)))))
    starts, *parts = a.to_batched_csr()
    assert_same(sparsa.csr(*parts, shape), dense(a))
    np.testing.assert_array_equal(np.diff(starts), a.nnz_per_batch.ravel())


def test_a_product_that_cancels_stores_its_zero():
    a, b = sparsa.from_dense([[2, 0, -1], [0, 0, 0]]), sparsa.from_dense([[0, 3], [0, 0], [0, 6]])
    assert ((a @ b).coords.tolist(), (a @ b).values.tolist()) == ([[0], [1]], [0])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_tensorflows_own_shape_with_empty_batches(rng, dtype):
    x = small_numbers(rng, (53, 65, 127), dtype) * (rng.random((53, 65, 127)) < 0.5)
    x[[0, 20, 52]] = 0
    a, y = sparsa.from_dense(x), small_numbers(rng, (53, 127, 5), dtype)
    np.testing.assert_array_equal(a.nnz_per_batch, np.count_nonzero(x, axis=(1, 2)))
    np.testing.assert_array_equal(sparsa.csr(*a.to_batched_csr()[1:], x.shape).to_dense(), x)
    np.testing.assert_array_equal(a @ y, x @ y)
    np.testing.assert_array_equal((a @ a.mT.conj()).to_dense(), x @ x.mT.conj())


@LEFT
def test_matrix_times_vector(rng, left):
    a, x = make(rng, (30, 30), "c16"), small_numbers(rng, 30, "c16")
    assert_same(left(a) @ x, left(dense(a)) @ x)


@LEFT
@RIGHT
@RANKS
def test_sparse_times_dense_with_the_output_transposed_or_conjugated(rng, left, right, batch):
    a, x = make(rng, (*batch, 6, 6), "c16"), small_numbers(rng, (*batch, 6, 6), "c16")
    expected, out = left(dense(a)) @ right(x), np.empty_like(x)
    sparsa.matmul(left(a), right(x), out=out.mT)
    assert_same(out, expected.mT)
    assert_same(left(a).conj() @ right(x).conj(), expected.conj())


@LEFT
@RIGHT
@RANKS
def test_structure_phase_then_compute_phase(rng, left, right, batch):
    a, b = (side(make(rng, (*batch, 6, 6), "c16", density=0.3)) for side in (left, right))
    product = sparsa.matmul(a, b, mask=a.pattern @ b.pattern)
    assert_same(product, dense(a) @ dense(b))
    assert product.pattern == (a @ b).pattern
    union = a.pattern | b.pattern
    blank = sparsa.SparseTensor(union, np.zeros(union.nnz))
    total = blank.map(lambda _, x, y: 2 * x + 1j * y, a, b)
    assert_same(total, 2 * dense(a) + 1j * dense(b))
    assert_same(sparsa.add(a, b, alpha=2, beta=1j).values, total.values)


def test_times_a_scalar_or_one_scalar_per_batch(rng):
    a, scales = make(rng, (3, 4, 5), "f4"), np.array([2, 0, -1], "f4")[:, None, None]
    for scale in (0.5, scales):
        assert_same(a * scale, dense(a) * scale, sparse=True)
        assert (scale * a).pattern is a.pattern
