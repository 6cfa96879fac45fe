"""Bad input raises at once, and the message names the operation and the offending value."""

import numpy as np
import pytest

import sparsa
from sparsa import Pattern, coo, csr, matmul

A = sparsa.from_dense([[1.0, 0, 2], [0, 3, 0]])
X = np.ones((3, 2))


def cases(*rows):
    """Rows of a call, the operation that its error starts with, and text that the error holds."""
    ids = [f"{operation}-{text}" for _, operation, text in rows]
    return pytest.mark.parametrize(("call", "operation", "text"), rows, ids=ids)


def assert_refused(error, call, operation, text):
    with pytest.raises(error) as raised:
        call()
    assert str(raised.value).startswith(operation)
    assert text in str(raised.value)


@cases(
    (lambda: coo([[0, 1], [1, 3]], [1, 2], (2, 3)), "coo", "coords[1][1] is 3"),
    (lambda: coo([[0, -1]], [1, 2], (2,)), "coo", "coords[0][1] is -1"),
    (lambda: coo([[0, -1]], [1, 2]), "coo", "-1"),
    (lambda: coo([[0.5]], [1], (2,)), "coo", "0.5"),
    (lambda: coo([[np.nan]], [1], (2,)), "coo", "nan"),
    (lambda: coo([[np.inf]], [1]), "coo", "inf"),
    (lambda: coo([[2**32]], [1], (5,)), "coo", str(2**32)),
    (lambda: coo([[2**70]], [1]), "coo", str(2**70)),
    (lambda: coo(np.array([[2**64 - 1]], "u8"), [1]), "coo", str(2**64 - 1)),
    (lambda: coo([[0]], [1], (0,)), "coo", "length 0"),
    (lambda: coo([[0, 1], [0]], [1, 2]), "coo", "1 entries"),
    (lambda: coo([[0, 1]], [1, 2, 3]), "coo", "(3,)"),
    (lambda: coo([[0, 1]], [[1, 2], [3]]), "coo", "inhomogeneous"),
    (lambda: coo([[0, [1]]], [1, 2]), "coo", "inhomogeneous"),
    (lambda: coo(np.zeros((3, 2), int), [1, 2, 3], (2, 2)), "coo", "3 rows"),
    (lambda: coo(np.arange(2), [1, 2]), "coo", "(2,)"),
    (lambda: coo([0, 1], [1, 2]), "coo", "shape ()"),
    (lambda: coo([[0]], np.ones((1, 4)), (2, 3)), "coo", "(1, 4)"),
    (lambda: coo([[0]], [1], (-2,)), "coo", "-2"),
    (lambda: coo([[0]], [1], (2**63,)), "coo", str(2**63)),
    (lambda: coo([[0]], [1], fill_value=0.5), "coo", "0.5"),
    (lambda: coo([[0]], [1], fill_value=np.nan), "coo", "nan"),
    (lambda: coo([[0]], np.ones(1, "u1"), fill_value=-1), "coo", "-1"),
    (lambda: coo([[0]], [1.0], fill_value=1j), "coo", "1j"),
    (lambda: csr([0, 1], [3], [1], (1, 3)), "csr", "indices[0] is 3"),
    (lambda: csr([0, 1], [-2], [1], (1, 3)), "csr", "indices[0] is -2"),
    (lambda: csr([0, 1], [1.5], [1], (1, 3)), "csr", "1.5"),
    (lambda: csr([0, 2, 1, 2], [0, 1], [1, 2], (3, 3)), "csr", "indptr[2] is 1"),
    (lambda: csr(np.array([0, 2, 1, 2], "u8"), [0, 1], [1, 2], (3, 3)), "csr", "decrease"),
    (lambda: csr([1, 2], [0, 1], [1, 2], (1, 3)), "csr", "indptr[0] is 1"),
    (lambda: csr([0, 9, 2], [0, 1], [1, 2], (2, 3)), "csr", "indptr[1] is 9"),
    (lambda: csr([0, -1, 2], [0, 1], [1, 2], (2, 3)), "csr", "indptr[1] is -1"),
    (lambda: csr([0, 1], [0, 1], [1, 2], (1, 3)), "csr", "covers 1"),
    (lambda: csr([0, 1], [0], [1], (2, 3)), "csr", "length 2"),
    (lambda: csr([], [], [], (0, 3)), "csr", "length 0"),
    (lambda: csr([0, 1], [0], [1, 2], (1, 3)), "csr", "(2,)"),
    (lambda: csr([0, 1, 1, 2], [0, 1], [1, 2], (2, 1, 3)), "csr", "indptr[2] is 1"),
    (lambda: csr([0, 2, 0, 2], [0, 1], [1, 2], (2, 1, 3)), "csr", "covers 4"),
    (lambda: csr([[0, 1], [0]], [0], [1], (2, 1, 3)), "csr", "inhomogeneous"),
    (lambda: csr([0, 1], [0], [1], ()), "csr", "one sparse axis"),
    (lambda: Pattern([[4]], (4,)), "Pattern", "is 4"),
    (lambda: sparsa.SparseTensor(A.pattern, [1, 2]), "SparseTensor", "(2,)"),
    (lambda: A.with_values(np.ones(4)), "with_values", "(4,)"),
    (lambda: A.with_values(1.0), "with_values", "()"),
    (lambda: A.map(lambda v: v[:1]), "map", "(1,)"),
    (lambda: A.map(np.add, np.ones(2)), "map", "(2,)"),
    (lambda: A.prune(-1), "prune", "-1"),
    (lambda: A.to_device("tpu"), "to_device", "tpu"),
    (lambda: (A + 1).to_scipy(), "to_scipy", "1.0"),
    (lambda: (A + 1).to_batched_csr(), "to_batched_csr", "1.0"),
    (lambda: sparsa.zeros(3).to_batched_csr(), "to_batched_csr", "1"),
    (lambda: sparsa.zeros(3).mT, "mT", "(3,)"),
    (lambda: sparsa.transpose(A, (0,)), "transpose", "(0,)"),
    (lambda: sparsa.transpose(A, (1, 1)), "transpose", "(1, 1)"),
    (lambda: sparsa.transpose(A, (0, 2)), "transpose", "2"),
    (lambda: sparsa.from_dense(X, threshold=-0.5), "from_dense", "-0.5"),
    (lambda: sparsa.from_dense(X, threshold=np.nan), "from_dense", "nan"),
    (lambda: sparsa.from_dense(X, sparse_ndim=3), "from_dense", "3"),
    (lambda: sparsa.zeros((1,) * 70), "zeros", "70"),
    (lambda: coo(np.empty((10**12, 0), int), []), "coo", "1000000000000 axes"),
    (lambda: coo([[0]] * 32, [[1]]), "coo", "33 axes, but the most is 32"),
    (lambda: sparsa.zeros((1,) * 32).with_values(np.ones((0, 1))), "with_values", "33 axes"),
    (lambda: A * np.ones((1,) * 33), "multiply", "33 axes"),
    (lambda: np.multiply.outer(A, sparsa.zeros((1,) * 31)), "SparseTensor", "33 axes"),
    (
        lambda: sparsa.zeros((2, 2), sparse_ndim=1) @ np.ones((1,) * 31 + (2, 2)),
        "SparseTensor",
        "33 axes",
    ),
    (lambda: A.map(lambda v: v.reshape(-1, *[1] * 31)), "SparseTensor", "33 axes"),
    (lambda: sparsa.eye(-1), "eye", "-1"),
    (lambda: sparsa.diags([[1], [2]], [0]), "diags", "2 diagonals"),
    (lambda: sparsa.diags([[1], [2]], [0, 0]), "diags", "[0, 0]"),
    (lambda: sparsa.diags([1, 2], shape=(3, 3)), "diags", "(2,)"),
    (lambda: sparsa.diags(1), "diags", "shape"),
    (lambda: sparsa.random((2, 2), 1.5), "random", "1.5"),
    (lambda: sparsa.random((2, 2), nnz=5), "random", "5"),
    (lambda: A @ np.ones(2), "matmul", "(2, 3) and (2,)"),
    (lambda: A @ np.ones((4, 2)), "matmul", "(4, 2)"),
    (lambda: A.mT @ X, "matmul", "(3, 2) and (3, 2)"),
    (lambda: np.ones(3) @ A, "matmul", "(3,) and (2, 3)"),
    (lambda: A @ A, "matmul", "(2, 3) and (2, 3)"),
    (lambda: A.pattern @ A.pattern, "matmul", "(2, 3)"),
    (lambda: A @ 2, "matmul", "()"),
    (lambda: sparsa.zeros((2, 1, 3)) @ np.ones((4, 3, 1)), "matmul", "(4, 3, 1)"),
    (lambda: matmul(X, X.T, mask=A), "matmul", "mask of shape (2, 3)"),
    (lambda: matmul(X, X, mask=sparsa.zeros((3, 2))), "matmul", "2 is not 3"),
    (lambda: matmul(X, X.T, mask=sparsa.eye(3) + 1), "matmul", "fill value is 1"),
    (lambda: matmul(A, X, out=np.empty((2, 3))), "matmul", "out has shape (2, 3)"),
    (lambda: matmul(A, X, out=np.broadcast_to(0.0, (2, 2))), "matmul", "read-only"),
    (lambda: sparsa.gemm(A, X, np.ones(3)), "gemm", "(3,)"),
    (lambda: A + A.mT, "add", "(2, 3) and (3, 2)"),
    (lambda: A * np.ones(2), "multiply", "(2,)"),
    (lambda: A.pattern | A.pattern.mT, "|", "(3, 2)"),
    (lambda: sparsa.softmax(A, 2), "softmax", "axis 2"),
    (lambda: sparsa.softmax_grad(A, X), "softmax_grad", "(3, 2)"),
    (lambda: sparsa.set_num_threads(0), "set_num_threads", "0"),
)
def test_bad_value(call, operation, text):
    assert_refused(ValueError, call, operation, text)


@cases(
    (lambda: coo([[0]], ["x"]), "coo", "U1"),
    (lambda: coo([[0]], [None]), "coo", "object"),
    (lambda: coo([[0]], np.zeros(1, "M8[s]")), "coo", "datetime64"),
    (lambda: coo([[True]], [1]), "coo", "bool"),
    (lambda: coo([["0"]], [1]), "coo", "U1"),
    (lambda: coo([[1j]], [1]), "coo", "complex"),
    (lambda: coo([[0]], [1], (2.5,)), "coo", "2.5"),
    (lambda: coo([[0]], [1], fill_value=[0]), "coo", "[0]"),
    (lambda: coo([[0]], [1], fill_value="0"), "coo", "'0'"),
    (lambda: csr([0, 1], [0], ["x"], (1, 1)), "csr", "U1"),
    (lambda: sparsa.SparseTensor(A, [1, 2, 3]), "SparseTensor", "Pattern"),
    (lambda: A.with_values(np.ones(3, np.dtype("f8").newbyteorder())), "with_values", "f8"),
    (lambda: A.with_values(A), "with_values", "SparseTensor"),
    (lambda: A.astype(object), "astype", "object"),
    (lambda: A.astype("float33"), "astype", "float33"),
    (lambda: A.prune("small"), "prune", "small"),
    (lambda: A.astype("f2").to_scipy(), "to_scipy", "float16"),
    (lambda: sparsa.zeros(2, str), "zeros", "U"),
    (lambda: sparsa.zeros(2, sparse_ndim=0.5), "zeros", "0.5"),
    (lambda: sparsa.eye(2, k=0.5), "eye", "0.5"),
    (lambda: sparsa.diags([1], 0.5), "diags", "0.5"),
    (lambda: sparsa.random(9, nnz=2.5), "random", "2.5"),
    (lambda: sparsa.asarray({}), "asarray", "dict"),
    (lambda: sparsa.asarray(np.ma.masked_equal([1, 2], 1)), "asarray", "masked"),
    (lambda: A @ np.ones(3, object), "matmul", "object"),
    (lambda: sparsa.matmul(A, None), "matmul", "NoneType"),
    (lambda: matmul(X, X.T, mask=np.eye(3)), "matmul", "mask"),
    (lambda: matmul(A, X, out=[]), "matmul", "list"),
    (lambda: matmul(A, X, out=np.empty((2, 2), int)), "matmul", "int64"),
    (lambda: matmul(A, X, out=sparsa.zeros((2, 2))), "matmul", "dense"),
    (lambda: sparsa.softmax(X), "softmax", "sparse"),
    (lambda: sparsa.softmax(A * 1j), "softmax", "complex128"),
    (lambda: sparsa.softmax(A, 0.5), "softmax", "0.5"),
)
def test_bad_type(call, operation, text):
    assert_refused(TypeError, call, operation, text)


def test_a_bad_axis_is_numpys_error():
    with pytest.raises(np.exceptions.AxisError):
        sparsa.softmax(A, -3)


@pytest.mark.parametrize("convert", [np.asarray, np.array, np.ascontiguousarray])
def test_nothing_is_made_dense_by_accident(convert):
    with pytest.raises(TypeError, match="to_dense"):
        convert(A)
