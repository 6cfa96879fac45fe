"""What TensorFlow, Paddle, tensorjs and trustformers offer, and their worked results."""

import operator

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, dense, make, shapes, small_numbers, stored, tensors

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
@pytest.mark.parametrize("width", [(), (3,)], ids=["vector", "matrix"])
def test_a_transpose_or_adjoint_does_not_copy_the_matrix(rng, left, width, peak_bytes):
    a, x = make(rng, (400, 400), "c16"), small_numbers(rng, (400, *width), "c16")
    assert_same(left(a) @ x, left(dense(a)) @ x)
    assert peak_bytes(lambda: left(a) @ x) < a.values.nbytes / 4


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


def test_one_batchs_components_share_the_values():
    a = sparsa.csr([0, 2, 2, 3, 0, 1, 2, 2], [0, 2, 3, 3, 0], [1, 2, 3, 4, 5], (2, 3, 4))
    assert (a[1].indptr.tolist(), a[1].indices.tolist()) == ([0, 1, 2, 2], [3, 0])
    assert a[1].values.tolist() == [4, 5]
    assert np.shares_memory(a[1].values, a.values)


# tensorjs


@pytest.fixture
def hybrid(rng):
    """Shape (3, 4, 2), with a dense last axis and values in (0, 1)."""
    indices = np.array([[0, 0], [0, 3], [1, 1], [2, 1], [2, 2]])
    return sparsa.coo(indices.T, rng.uniform(0.1, 0.9, (5, 2)), (3, 4, 2))


def test_tensorjs_attributes_and_conversions(hybrid):
    a, x = hybrid, dense(hybrid)
    assert (a.pattern.shape, a.dense_shape, a.size, a.nnz) == ((3, 4), (2,), 24, 5)
    assert_same(a.to_dense(), x, sparse=False)
    assert sparsa.from_dense(x, sparse_ndim=2).pattern == a.pattern
    assert_same(a.astype("f4"), x.astype("f4"), sparse=True)
    assert_same(a.to_device(a.device), x, sparse=True)
    assert_same(copy := a.copy(), x, sparse=True)
    assert not np.shares_memory(copy.values, a.values)


UFUNC_NAMES = (
    "exp log sqrt abs sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh "
    "negative sign floor ceil round"
)
# sparsa's function, and the reference on arrays.
UNARY = {
    **{name: (getattr(np, name),) * 2 for name in UFUNC_NAMES.split()},
    "sigmoid": (sparsa.sigmoid, scipy.special.expit),
    "hardSigmoid": (lambda a: sparsa.hard_sigmoid(a, 2, -0.5), lambda x: (2 * x - 0.5).clip(0, 1)),
    "clip": (lambda a: sparsa.clip(a, 0.3, 0.6), lambda x: x.clip(0.3, 0.6)),
    "powerScalar": (lambda x: x**1.5,) * 2,
    "addMultiplyScalar": (lambda x: x * 2 + 3,) * 2,
    "constantLike": (lambda x: np.full_like(x, 7),) * 2,
}


@pytest.mark.parametrize("name", UNARY)
def test_tensorjs_functions_of_stored_values_and_of_all(hybrid, name):
    function, reference = UNARY[name]
    a = hybrid.map(np.reciprocal) if name == "arccosh" else hybrid
    with np.errstate(all="ignore"):
        expected = reference(dense(a))
        assert_same(function(a), expected, sparse=True)
    assert_same(a.map(function), np.where(stored(a), expected, 0), sparse=True)


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_tensorjs_arithmetic_on_the_left_pattern(rng, hybrid, function):
    other = sparsa.coo([[0, 1], [0, 2]], [[2.0, 3], [4, 5]], hybrid.shape, fill_value=1)
    assert_same(function(hybrid, other), function(dense(hybrid), dense(other)), sparse=True)
    # The dense operand grows the dense axis from 1 to 6.
    for a, b in ((hybrid, other), (hybrid[..., :1], rng.uniform(1, 2, (4, 6)))):
        result = a.map(lambda x, y: function(2 * x, 3 * y), b)
        assert result.pattern == a.pattern
        assert_same(result, np.where(stored(a), function(2 * dense(a), 3 * dense(b)), 0))


def test_tensorjs_add_with_alpha_and_beta(rng, hybrid):
    other = make(rng, hybrid.shape, sparse_ndim=2)
    expected = 2 * dense(hybrid) - 3 * dense(other)
    assert_same(sparsa.add(hybrid, other, alpha=2, beta=-3), expected, sparse=True)


# sparsa's reduction, its reference on the stored values of one group, and an empty group's result.
STORED_REDUCTIONS = {
    "sum": (sparsa.sum, np.sum, 0),
    "sumSquare": (lambda a, **how: (a * a).sum(**how), lambda v: (v * v).sum(), 0),
    "product": (sparsa.prod, np.prod, 0),
    "max": (sparsa.max, np.max, 0),
    "min": (sparsa.min, np.min, 0),
    "mean": (sparsa.mean, np.mean, np.nan),
    "meanSquare": (lambda a, **how: (a * a).mean(**how), lambda v: (v * v).mean(), np.nan),
    "logSum": (lambda a, **how: np.log(a.sum(**how)), lambda v: np.log(v.sum()), -np.inf),
    "logSumExp": (sparsa.logsumexp, scipy.special.logsumexp, -np.inf),
}


@pytest.mark.parametrize("name", STORED_REDUCTIONS)
@pytest.mark.parametrize("axis", [(0,), (2,), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_tensorjs_reductions_count_stored_values(hybrid, name, axis, keepdims):
    function, reference, empty = STORED_REDUCTIONS[name]
    a = sparsa.pad(hybrid, ((0, 1), (0, 1), (0, 0)))
    x, present = dense(a), stored(a)
    expected = np.empty(x.sum(axis, keepdims=True).shape)
    for position in np.ndindex(expected.shape):
        key = tuple(slice(None) if k in axis else i for k, i in enumerate(position))
        group = x[key][present[key]]
        expected[position] = reference(group) if group.size else empty
    with np.errstate(all="ignore"):
        result = function(a, axis=axis, keepdims=keepdims, stored=True)
    assert_same(result, expected if keepdims else expected.squeeze(axis))


def test_tensorjs_worked_reductions():
    r = sparsa.from_dense([[1, 0, 0, 2], [0, 3, 0, 0], [0, 4, 5, 0]])
    assert r.prod(axis=1, stored=True).tolist() == [2, 3, 20]
    assert r.min(axis=1, stored=True).tolist() == [1, 3, 4]
    assert r.mean(axis=1, stored=True).tolist() == [1.5, 3, 4.5]
    assert r.prod(axis=0, stored=True).tolist() == [1, 12, 5, 2]
    assert r.mean(axis=0, stored=True).tolist() == [1, 3.5, 5, 2]


def test_tensorjs_worked_reshape():
    a = sparsa.coo([[0, 0, 1], [0, 2, 1]], np.arange(12.0).reshape(3, 2, 2), (2, 3, 2, 2))
    result = a.reshape(12, 2)
    assert (result.dense_shape, result.nnz) == ((2,), 6)
    assert_same(result, dense(a).reshape(12, 2))


@pytest.mark.parametrize("sparse_ndim", [1, 2])
def test_tensorjs_matmul_is_sparse_when_whole_rows_are_stored(rng, sparse_ndim):
    a = make(rng, (6, 4), sparse_ndim=sparse_ndim)
    x, c = small_numbers(rng, (4, 3), "f8"), small_numbers(rng, (6, 3), "f8")
    assert_same(a @ x, dense(a) @ x, sparse=sparse_ndim == 1)
    assert_same(sparsa.gemm(a, x, c, alpha=2, beta=3), 2 * dense(a) @ x + 3 * c)


BORDER = ((1, 0), (2, 1), (0, 1))
SHAPING = {
    **{f"concat {k}": lambda x, k=k: np.concatenate([x, -x], axis=k) for k in range(3)},
    "repeat": lambda x: np.tile(x, (2, 1, 3)),
    "expand": lambda x: np.broadcast_to(x[:, 1:2], (2, 3, 5, 2)),
    "gather": lambda x: np.take(x, [[3, 1], [1, 0]], axis=1),
    "slice": lambda x: x[1:, ::2, :1],
    "transpose": lambda x: np.transpose(x, (2, 0, 1)),
    "power": lambda x: x ** x[::-1],
    "singleConstant": lambda x: 3 - x,
    "pad constant": lambda x: np.pad(x, BORDER, constant_values=5),
    "pad edge": lambda x: np.pad(x, BORDER, "edge"),
    "pad reflect": lambda x: np.pad(x, BORDER, "reflect"),
}


@pytest.mark.parametrize("function", SHAPING.values(), ids=SHAPING)
def test_tensorjs_shape_and_declared_operations(hybrid, function):
    assert_same(function(hybrid), function(dense(hybrid)), sparse=True)


def test_tensorjs_set_values(rng, hybrid):
    box, expected = make(rng, (2, 2, 2), sparse_ndim=2), dense(hybrid)
    hybrid[1:3, :2], expected[1:3, :2] = box, dense(box)
    assert_same(hybrid, expected, sparse=True)


def test_tensorjs_conv_with_a_bias_and_a_relu_after_it():
    x = sparsa.coo([[0, 0], [1, 5]], [[2.0], [-3.0]], (1, 8, 1))
    y = sparsa.nn.conv(x, np.array([[[1.0, -1]]]), np.array([0.5]), padding=[(1, 0)])
    assert_same(sparsa.relu(y)[0, :, 0], [0, 0, 2.5, 0, 0, 3.5, 0, 0], sparse=True)


# trustformers


def test_trustformers_keeps_magnitudes_strictly_above_the_threshold():
    x = np.array([0.5, -0.5, 0.75, -2, 0, np.nan])
    for a in (sparsa.from_dense(x, threshold=0.5), sparsa.from_dense(x).prune(0.5)):
        assert a.indices.tolist() == [2, 3, 5]
        assert_same(a, [0, 0, 0.75, -2, 0, np.nan])


def test_trustformers_questions_take_either_kind_of_array():
    x = np.array([[1.0, 0, 0, 2], [0, 3, 0, 0]])
    coo = sparsa.coo([[0, 0, 1], [0, 3, 1]], [1.0, 2, 3], x.shape)
    csr = sparsa.csr([0, 2, 3], [0, 3, 1], [1.0, 2, 3], x.shape)
    for operand in (x, coo, csr):
        assert sparsa.is_sparse(operand) == (operand is not x)
        assert (sparsa.count_nonzero(operand), sparsa.sparsity(operand)) == (3, 5 / 8)
        assert_same(sparsa.to_dense(operand), x, sparse=False)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("from_dense", lambda: sparsa.from_dense([1.0], threshold=-1)),
        ("prune", lambda: sparsa.eye(2).prune(-1)),
        ("coo", lambda: sparsa.coo([[0, 1], [0, 1]], [1.0], (2, 2))),
        ("csr", lambda: sparsa.csr([0, 1], [12], [1.0], (1, 10))),
    ],
)
def test_trustformers_errors_name_the_operation(name, call):
    with pytest.raises(ValueError, match=f"^{name}: "):
        call()
