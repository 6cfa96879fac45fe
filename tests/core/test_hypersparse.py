"""Huge axes with few entries. An `indptr` over one would not fit in memory, so none is built.

The oracle is a small tensor whose positions are spread over the huge shape, in the same order.
"""

import pickle

import numpy as np
import pytest
from oracle import assert_same, assert_valid, make

import sparsa

SMALL = 5
LENGTHS = pytest.mark.parametrize("length", [2**31 - 1, 2**40, 2**63 - 1])


def spread(a, length):
    """`a` with each axis of length `SMALL` stretched to `length`, first place to last."""
    places = np.array([k * (length - 1) // (SMALL - 1) for k in range(SMALL)])
    coords = [places[c] if n == SMALL else c for c, n in zip(a.coords, a.shape, strict=False)]
    shape = tuple(length if n == SMALL else n for n in a.shape)
    return sparsa.coo(coords, a.values, shape, fill_value=a.fill_value)


def assert_commutes(function, length, *shapes):
    """Spreading the operands of `function` spreads its result."""
    rng = np.random.default_rng(0)
    operands = [make(rng, shape) for shape in shapes]
    actual = function(*(spread(a, length) for a in operands))
    expected = spread(function(*operands), length)
    assert_valid(actual)
    assert expected.nnz
    assert actual.pattern == expected.pattern
    assert_same(actual.values, expected.values)


@LENGTHS
@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 5), (5, 5)],
        [(3, 5), (5, 3)],
        [(5, 3), (3, 3)],
        [(3, 3), (3, 5)],
        [(5, 5), (5,)],
        [(5,), (5, 5)],
        [(5, 5, 5), (5, 5, 5)],
        [(5, 2, 3), (3, 5)],
        [(5, 1, 5, 5), (2, 5, 5)],
    ],
    ids=str,
)
def test_sparse_product(length, shapes):
    assert_commutes(sparsa.matmul, length, *shapes)


OPERATIONS = {
    "transposed product": lambda a, b: a.mT @ b.mT,
    "masked product": lambda a, b: sparsa.matmul(a, b.mT, mask=b),
    "gemm": lambda a, b: sparsa.gemm(a, b, a, alpha=2, beta=3),
    "product of patterns": lambda a, b: ones(a.pattern @ b.pattern),
    "union": lambda a, b: ones(a.pattern | b.pattern),
    "add": lambda a, b: sparsa.add(a, b.mT, alpha=2, beta=-1),
    "multiply": lambda a, b: a * b,
    "map": lambda a, b: a.map(np.subtract, b),
    "softmax of rows": lambda a, b: sparsa.softmax(a),
    "softmax of columns": lambda a, b: sparsa.softmax(a, 0),
    "softmax_grad": lambda a, b: sparsa.softmax_grad(sparsa.softmax(a, -2), b, -2),
    "transpose": lambda a, b: a.T.copy(),
    "prune": lambda a, b: a.prune(1),
    "pickle": lambda a, b: pickle.loads(pickle.dumps(a)),
}


def ones(pattern):
    return sparsa.SparseTensor(pattern, np.ones(pattern.nnz))


@LENGTHS
@pytest.mark.parametrize("shape", [(5, 5), (5, 5, 5)], ids=str)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_operation(operation, shape, length):
    assert_commutes(OPERATIONS[operation], length, shape, shape)


@LENGTHS
def test_product_over_dense_axes(length):
    a, x = make(np.random.default_rng(0), (5, 5, 3), sparse_ndim=2), np.arange(6.0).reshape(3, 2)
    product = spread(a, length) @ x
    assert product.shape == (length, length, 2)
    assert_same(product.values, a.values @ x)


def test_dense_products_with_one_long_axis():
    n = 300_000
    a = sparsa.coo([[0, n - 1, n - 1], [1, 0, 2]], [1.0, 2.0, 3.0], (n, 3))
    x, full = np.arange(2.0 * n).reshape(n, 2), a.to_dense()
    assert_same(a.mT @ x, full.T @ x)
    assert_same(x[:, 0] @ a, x[:, 0] @ full)
    assert_same(a @ x[:3], full @ x[:3])
    assert_same(sparsa.matmul(x, x[:3].T, mask=a).values, (x @ x[:3].T)[tuple(a.coords)])


def test_a_size_beyond_64_bits():
    a = sparsa.coo([[1], [2], [3]], [1.0], (2**40,) * 3)
    assert (a.size, a.density, a.nbytes) == (2**120, 2.0**-120, 20)
    assert "density=7.52e-37" in repr(a)
    assert sparsa.zeros((2**62,) * 32).density == 0
