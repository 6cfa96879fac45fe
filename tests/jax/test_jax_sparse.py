"""Exchange with jax.experimental.sparse."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from jax.experimental import sparse
from oracle import assert_same, dense, make, tensors

import sparsa

X = dense(make(np.random.default_rng(0), (2, 3, 4), "f4"))


def ours(x):
    a = sparsa.asarray(x)
    assert isinstance(a.values, jax.Array)
    return a.with_values(np.asarray(a.values))


@pytest.mark.parametrize(("n_batch", "n_dense"), [(0, 0), (1, 0), (0, 1), (2, 1), (3, 0), (0, 3)])
def test_every_split_of_bcoo_comes_in(n_batch, n_dense):
    a = ours(sparse.BCOO.fromdense(X, n_batch=n_batch, n_dense=n_dense))
    assert_same(a, X, sparse=True)
    assert len(a.dense_shape) == n_dense


@pytest.mark.parametrize(("n_batch", "n_dense"), [(1, 0), (0, 1)])
def test_bcsr_comes_in_without_its_padding(n_batch, n_dense):
    a = ours(sparse.BCSR.fromdense(X, n_batch=n_batch, n_dense=n_dense, nse=20))
    assert_same(a, X)
    assert a.pattern == sparsa.from_dense(X, sparse_ndim=3 - n_dense).pattern


@pytest.mark.parametrize("kind", [sparse.COO, sparse.CSR, sparse.CSC])
def test_the_older_formats_come_in(kind):
    assert_same(ours(kind.fromdense(jnp.asarray(X[0]), nse=12)), X[0])


def test_indices_are_read_as_jax_reads_them():
    indices = [[1, 2], [2, 3], [0, 3], [2, 0], [1, 2], [-2, -2], [-3, 0]]
    x = sparse.BCOO((jnp.arange(1.0, 8), jnp.array(indices)), shape=(2, 3), unique_indices=False)
    assert_same(ours(x), np.float32([[0, 6, 0], [0, 0, 6]]))
    assert_same(ours(x), x.todense())
    assert ours(x).nnz == 2


@pytest.mark.parametrize(("of_data", "of_indices"), [(1, 2), (2, 1)])
def test_one_batch_may_stand_for_all(of_data, of_indices):
    data = jnp.array([[1.0, 2], [3, 4]])[:of_data]
    x = sparse.BCOO((data, jnp.array([[[0], [2]], [[1], [3]]])[:of_indices]), shape=(2, 3))
    assert_same(ours(x), x.todense())


@pytest.mark.parametrize("indptr", [[1, 1, 2], [0, 2, 1], [0, 1, 3]])
def test_a_malformed_indptr_is_refused(indptr):
    x = sparse.BCSR((jnp.ones(2), jnp.array([0, 1]), jnp.array(indptr)), shape=(2, 2))
    with pytest.raises(ValueError, match=r"^asarray: indptr"):
        sparsa.asarray(x)


@settings(max_examples=25)
@given(tensors(dtypes=["f4"]))
def test_round_trip(a):
    for format in ["bcoo", "bcsr"][: 1 + (a.ndim > 1)]:
        assert_same(ours(a.to_jax(format)), dense(a))


@pytest.mark.parametrize("format", ["bcoo", "bcsr"])
@pytest.mark.parametrize("split", [3, 2])
def test_jax_reads_what_goes_out(format, split):
    a = sparsa.from_dense(X * np.float32([[[1]], [[0]]]) + (X > 2), sparse_ndim=split)
    x = a.to_jax(format)
    assert type(x).__name__ == format.upper()
    assert_same(x.todense(), dense(a))


def test_jax_values_are_shared_and_numpy_values_are_not():
    a = sparsa.asarray(X)
    x = a.to_jax()
    a.values[:] = 9
    assert_same(x.todense(), X)
    assert sparsa.asarray(x).values is x.data
    assert sparsa.asarray(x).to_jax().data is x.data


@pytest.mark.parametrize("value", [0.1, 1e300, 2**40, 0.1j])
def test_no_number_is_rounded_to_32_bits(value):
    a = sparsa.coo([[0]], [value])
    with pytest.raises(TypeError, match=r"^to_jax: .*jax_enable_x64"):
        a.to_jax()
    with jax.enable_x64():
        assert a.to_jax().data.tolist() == [value]


def test_numbers_that_fit_are_narrowed():
    assert_same(sparsa.coo([[0, 1]], [0.5, np.nan]).to_jax().data, np.float32([0.5, np.nan]))


def test_long_axes_need_64_bits_and_a_fill_is_refused():
    a = sparsa.coo([[2**35]], np.float32([1]))
    with pytest.raises(ValueError, match="jax_enable_x64"):
        a.to_jax()
    with jax.enable_x64():
        assert sparsa.asarray(a.to_jax()).pattern == a.pattern
    with pytest.raises(ValueError, match="fill value"):
        (sparsa.asarray(X) + 1).to_jax()


@pytest.mark.parametrize("format", ["bcoo", "bcsr"])
def test_gradients_go_out_also_under_jit(format):
    a = sparsa.asarray(X)
    loss = jax.jit(lambda values: (a.with_values(values).to_jax(format).todense() ** 2).sum())
    assert_same(jax.grad(loss)(jnp.asarray(a.values)), 2 * a.values)


def test_gradients_come_in():
    indices = jnp.array([[1], [3], [0], [1]])

    def loss(data):
        return (sparsa.asarray(sparse.BCOO((data, indices), shape=(3,))) ** 2).sum()

    assert jax.grad(loss)(jnp.array([1.0, 2, 3, 4])).tolist() == [10, 0, 6, 10]


def test_traced_indices_are_refused():
    with pytest.raises(TypeError, match="make the tensor outside"):
        jax.jit(sparsa.asarray)(sparsa.asarray(X).to_jax())
