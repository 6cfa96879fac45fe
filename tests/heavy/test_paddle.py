"""Exchange with Paddle."""

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from oracle import DTYPES, assert_same, dense, make, shapes, tensors

import sparsa

X = dense(make(np.random.default_rng(0), (3, 3, 4)))
REFUSED = {"coo": "bool int8 uint16 uint32 uint64 bfloat16", "csr": "uint16 uint32 uint64 bfloat16"}


@pytest.mark.parametrize("x", [X, X[0], 0 * X], ids=["ragged", "matrix", "empty"])
def test_paddles_own_conversions_come_in(x):
    tensor = paddle.to_tensor(x, stop_gradient=False)
    for form in tensor.to_sparse_csr(), tensor.to_sparse_coo(x.ndim), tensor.to_sparse_coo(1):
        assert_same(sparsa.asarray(form), x, sparse=True)


@settings(max_examples=60)
@given(shapes(min_rank=1).flatmap(lambda shape: tensors(shape, ["f8", "c16"])))
def test_round_trip(a):
    for format in ["coo", "csr"][: 1 + (a.ndim in (2, 3))]:
        x = a.to_paddle(format)
        assert x.is_sparse_csr() == (format == "csr")
        assert_same(sparsa.asarray(x), dense(a))
        if a.size:
            assert_same(x.to_dense().numpy(), dense(a))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("format", ["coo", "csr"])
def test_a_dtype_is_shared_or_refused(format, dtype):
    a = sparsa.asarray(abs(X)).astype(dtype)
    if dtype.name in REFUSED[format].split():
        with pytest.raises(TypeError, match=f"^to_paddle: .*cannot hold {dtype}"):
            a.to_paddle(format)
        return
    for out, back_in in ((True, True), (True, False), (False, True)):
        back = sparsa.asarray(a.to_paddle(format, share=out), share=back_in)
        assert_same(back, abs(X).astype(dtype))
        assert np.shares_memory(back.values, a.values) == (out and back_in)


def test_indices_are_sorted_summed_and_checked():
    x = paddle.sparse.sparse_coo_tensor([[2, 0, 2]], [1, 2, 3], [3])
    assert_same(sparsa.asarray(x), [2, 0, 4])
    with pytest.raises(ValueError, match=r"^asarray: indices\[0\] is 3"):
        sparsa.asarray(paddle.sparse.sparse_csr_tensor([0, 1], [3], [1.0], [1, 3]))


def test_paddles_tensors_are_operands():
    a, x = sparsa.asarray(X[0]), paddle.to_tensor(X[2]).to_sparse_csr()
    assert_same(a + x, X[0] + X[2], sparse=True)
    assert_same(a.T @ x, X[0].T @ X[2], sparse=True)


def test_what_cannot_cross_is_refused():
    a = sparsa.asarray(X)
    with pytest.raises(ValueError, match="fill value"):
        (a + 1).to_paddle()
    with pytest.raises(ValueError, match="two or three axes"):
        a[None].to_paddle("csr")
    with pytest.raises(TypeError, match="bfloat16"):
        sparsa.asarray(paddle.ones([2], "bfloat16"))
