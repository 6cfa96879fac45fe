"""Exchange with TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from oracle import DTYPES, assert_same, dense, make, shapes, tensors
from tensorflow.python.ops.linalg.sparse.sparse_csr_matrix_ops import CSRSparseMatrix

import sparsa

X = dense(make(np.random.default_rng(0), (3, 3, 4))) * [[[1]], [[0]], [[1]]]


@settings(max_examples=60)
@given(shapes(min_rank=1).flatmap(lambda shape: tensors(shape, ["f8", "c16"])))
def test_round_trip(a):
    x = a.to_tensorflow()
    assert_same(tf.sparse.to_dense(x, validate_indices=True).numpy(), dense(a))
    assert_same(sparsa.asarray(x), dense(a), sparse=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_crosses_and_comes_in_without_a_copy(dtype):
    x = sparsa.asarray(abs(X)).astype(dtype).to_tensorflow()
    assert x.dtype.name == dtype.name
    assert_same(sparsa.asarray(x), abs(X).astype(dtype))
    assert np.shares_memory(sparsa.asarray(x).values, sparsa.asarray(x).values)


def test_neither_side_can_change_tensorflows_values():
    a = sparsa.asarray(X)
    x = a.to_tensorflow()
    a.values[:] = 9
    assert_same(tf.sparse.to_dense(x).numpy(), X)
    assert not sparsa.asarray(x).values.flags.writeable


def test_indices_are_sorted_summed_and_checked():
    assert_same(
        sparsa.asarray(tf.SparseTensor([[2], [0], [2]], [1, 2, 3], [3])), np.int32([2, 0, 4])
    )
    with pytest.raises(ValueError, match=r"^asarray: coords\[0\]\[0\] is 3"):
        sparsa.asarray(tf.SparseTensor([[3]], [1], [3]))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("x", [X, X[0], X[1]], ids=["ragged", "matrix", "empty"])
def test_csr_goes_out_and_comes_in(x, dtype):
    x = x.astype(dtype)
    matrix = sparsa.asarray(x).to_tensorflow("csr")
    assert_same(tf.raw_ops.CSRSparseMatrixToDense(sparse_input=matrix, type=x.dtype).numpy(), x)
    assert_same(sparsa.asarray(matrix), x, sparse=True)
    assert_same(sparsa.asarray(CSRSparseMatrix(x)), x, sparse=True)


def test_csr_components_are_those_of_to_batched_csr():
    matrix = tf.raw_ops.DenseToCSRSparseMatrix(dense_input=X, indices=np.argwhere(X))
    batches = [
        tf.raw_ops.CSRSparseMatrixComponents(csr_sparse_matrix=matrix, index=b, type=X.dtype)
        for b in range(len(X))
    ]
    components = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
    assert_same(sparsa.csr(*components, X.shape), X)
    for found, expected in zip(sparsa.asarray(X).to_batched_csr()[1:], components, strict=True):
        assert_same(found, expected)


def test_tensorflows_arrays_are_operands():
    a, x = sparsa.asarray(X[0]), tf.sparse.from_dense(X[2])
    assert_same(a + x, X[0] + X[2], sparse=True)
    assert_same(a.T @ x, X[0].T @ X[2], sparse=True)
    assert_same(a.T @ tf.constant(X[2]), X[0].T @ X[2], sparse=False)


@pytest.mark.parametrize(
    ("call", "error", "complaint"),
    [
        (lambda a: (a + 1).to_tensorflow(), ValueError, "fill value"),
        (lambda a: a.astype(int).to_tensorflow("csr"), TypeError, "cannot hold int64"),
        (lambda a: a[None].to_tensorflow("csr"), ValueError, "use 'coo'"),
        (lambda a: sparsa.zeros((2, 2**31)).to_tensorflow("csr"), ValueError, "use 'coo'"),
        (lambda a: sparsa.asarray(tf.SparseTensor([[0]], ["x"], [1])), TypeError, "dtype"),
        (lambda a: sparsa.asarray(tf.raw_ops.OptionalNone()), TypeError, "variant"),
        (
            lambda a: tf.function(sparsa.asarray, autograph=False)(a.to_tensorflow()),
            TypeError,
            "convert it outside",
        ),
    ],
)
def test_what_cannot_cross_is_refused(call, error, complaint):
    with pytest.raises(error, match=complaint):
        call(sparsa.asarray(X))
