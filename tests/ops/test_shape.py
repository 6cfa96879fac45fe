"""Reshaping, joining, repeating, padding and diagonals against dense NumPy."""

import math

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    DTYPES,
    arrays,
    assert_same,
    broadcastable,
    dense,
    generators,
    shapes,
    small_numbers,
    stored,
    tensors,
)

import sparsa


def anything(shape=None):
    return tensors(shape, DTYPES, fills=True, special=True)


def ranked(least, most=4):
    return shapes(least, most).flatmap(anything)


def axis_of(ndim):
    return st.integers(-ndim, ndim - 1)


def axes_of(ndim):
    return st.permutations(range(ndim)).flatmap(
        lambda axes: st.integers(0, ndim).map(lambda count: tuple(axes[:count]))
    )


def agree(name, a, *args, **kwargs):
    result = getattr(sparsa, name)(a, *args, **kwargs)
    assert result is not a
    assert_same(result, getattr(np, name)(dense(a), *args, **kwargs), sparse=True)
    return result


@given(a=anything(), rng=generators(), order=st.sampled_from("CCF"), unknown=st.booleans())
def test_reshape(a, rng, order, unknown):
    factors = [f for n in a.shape for f in ([2, 2] if n == 4 else [n])]
    shape = [1] * rng.integers(a.size != 1, 5)
    for factor in factors if shape else []:
        shape[rng.integers(len(shape))] *= factor
    if unknown and a.size and shape:
        shape[rng.integers(len(shape))] = -1
    result = agree("reshape", a, shape, order=order)
    np.testing.assert_array_equal(stored(result), stored(a).reshape(shape, order=order))
    agree("ravel", a, order)


@given(a=anything(), data=st.data())
def test_axes(a, data):
    new = data.draw(axes_of(a.ndim + 2).filter(lambda axes: len(axes) >= 2))[:2]
    grown = agree("expand_dims", a, new)
    assert grown.nnz == a.nnz
    agree("squeeze", grown, new)
    agree("squeeze", grown)
    source = data.draw(axes_of(a.ndim))
    agree("moveaxis", a, source, data.draw(st.permutations(range(a.ndim)))[: len(source)])
    agree("swapaxes", grown, data.draw(axis_of(grown.ndim)), data.draw(axis_of(grown.ndim)))
    agree("matrix_transpose", grown)
    assert_same(sparsa.conj(a), dense(a).conj(), sparse=True)


@given(shape=shapes(), data=st.data())
def test_broadcast_to(shape, data):
    agree("broadcast_to", data.draw(anything(data.draw(broadcastable(shape)))), shape)


@given(shape=shapes(1), data=st.data())
def test_concatenate(shape, data):
    axis = data.draw(axis_of(len(shape)))
    operands = []
    for length in data.draw(shapes(1, 3)):
        own = list(shape)
        own[axis] = length
        operands.append(data.draw(tensors(tuple(own), fills=True, special=True)))
    for along in (axis, None):
        expected = np.concatenate([*map(dense, operands)], along)
        assert_same(sparsa.concatenate(operands, along), expected, sparse=True)
    mixed = [*operands, data.draw(arrays(shape))]
    assert_same(sparsa.concatenate(mixed, axis), np.concatenate([*map(dense, mixed)], axis), True)


@given(shape=shapes(0, 3), data=st.data())
def test_stack(shape, data):
    operands = data.draw(st.lists(tensors(shape, fills=True), min_size=1, max_size=3))
    axis, plain = data.draw(axis_of(len(shape) + 1)), [*map(dense, operands)]
    assert_same(sparsa.stack(operands, axis), np.stack(plain, axis), sparse=True)
    assert_same(sparsa.hstack(operands), np.hstack(plain), sparse=True)
    assert_same(sparsa.vstack(operands, dtype="c16"), np.vstack(plain, dtype="c16"), sparse=True)


@given(a=ranked(0, 3), reps=st.lists(st.sampled_from([2, 1, 3, 0, 17]), max_size=3))
def test_tile(a, reps):
    agree("tile", a, reps if reps.count(17) < 2 else 17)


@given(a=anything(), data=st.data())
def test_repeat(a, data):
    axis = data.draw(st.none() | axis_of(a.ndim or 1))
    length = a.size if axis is None or not a.ndim else a.shape[axis]
    agree("repeat", a, data.draw(st.integers(0, 3)), axis)
    agree("repeat", a, data.draw(generators()).integers(0, 4, length), axis)


@given(a=anything(), data=st.data())
def test_flip_and_roll(a, data):
    axes = data.draw(axes_of(a.ndim))
    agree("flip", a, axes)
    agree("flip", a)
    agree("roll", a, data.draw(st.integers(-9, 9)))
    if axes:
        agree("roll", a, [data.draw(st.integers(-9, 9)) for _ in axes * 2], axes * 2)
        agree("roll", a, -1, axes)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@given(a=ranked(1, 3), rng=generators())
def test_pad(mode, a, rng):
    form = [(), (2,), (a.ndim, 1), (a.ndim, 2)]
    widths = rng.choice([0, 1, 2, 3, 11], form[rng.integers(4)])
    if mode == "constant":
        constants = small_numbers(rng, form[rng.integers(4)], a.dtype, special=True)
        agree("pad", a, widths, constant_values=constants)
        assert agree("pad", a, widths, constant_values=a.fill_value).nnz == a.nnz
    elif 0 in a.shape:
        with pytest.raises(ValueError, match=r"pad: axis \d is empty"):
            sparsa.pad(a, 1, mode)
    else:
        agree("pad", a, widths, mode)


@given(data=st.data())
def test_block_diag(data):
    sizes = data.draw(st.lists(shapes(0, 2), min_size=1, max_size=3))
    blocks = [data.draw(tensors(shape, fills=True) | arrays(shape)) for shape in sizes]
    expected = scipy.linalg.block_diag(*map(dense, blocks))
    assert_same(sparsa.block_diag(*blocks), expected, sparse=True)
    assert_same(sparsa.block_diag(blocks), expected, sparse=True)


@given(data=st.data())
def test_kron(data):
    a = data.draw(tensors(data.draw(shapes(0, 3)), fills=True))
    shape = data.draw(shapes(0, 3))
    b = data.draw(tensors(shape, fills=True) | arrays(shape))
    sparse = sparsa.is_sparse(b) or a.fill_value == 0 or not b.ndim
    assert_same(sparsa.kron(a, b), np.kron(dense(a), dense(b)), sparse=sparse)
    assert_same(sparsa.kron(b, a), np.kron(dense(b), dense(a)), sparse=sparse)


@given(a=ranked(2), k=st.integers(-6, 6), data=st.data())
def test_diagonal(a, k, data):
    agree("diagonal", a, k // 2, *data.draw(st.permutations(range(a.ndim)))[:2])
    agree("diagonal", a, k, -2, -1)


@given(a=shapes(2).flatmap(lambda s: tensors(s, fills=True)), k=st.integers(-2, 2))
def test_trace(a, k):
    assert_same(sparsa.trace(a, k), np.trace(dense(a), k))


@given(a=ranked(1), k=st.integers(-6, 6))
def test_triangles_and_diag(a, k):
    for name in ("tril", "triu", "diag")[: 2 + (a.ndim < 3)]:
        agree(name, a, k)


@given(a=ranked(2), k=st.integers(-5, 5), data=st.data())
def test_setdiag(a, k, data):
    source, before, expected = a.conj().conj(), dense(a), dense(a)
    rows, columns = np.nonzero(np.eye(*a.shape[-2:], k))
    shape = data.draw(broadcastable((*a.shape[:-2], len(rows))))
    values = data.draw(arrays(shape, [a.dtype]) | tensors(shape, [a.dtype], fills=True))
    expected[..., rows, columns] = dense(values)
    a.setdiag(values, k)
    assert_same(a, expected)
    assert a.sparse_ndim == source.sparse_ndim
    assert_same(source, before)


@given(data=st.data(), wrap=st.booleans())
def test_fill_diagonal(data, wrap):
    shape = data.draw(shapes(2, 2) | st.sampled_from([(11, 3), (8, 3), (3, 3, 3), (2,) * 4]))
    a = data.draw(anything(shape))
    values, expected = data.draw(arrays(data.draw(shapes(0, 2)), [a.dtype])), dense(a)
    np.fill_diagonal(expected, values, wrap)
    sparsa.fill_diagonal(a, values, wrap)
    assert_same(a, expected)


BAD = [
    ("reshape", (4, 2)),
    ("reshape", (-1, -1)),
    ("reshape", (0, -1)),
    ("reshape", (2.0, 3)),
    ("reshape", 6, "K"),
    ("squeeze", 0),
    ("squeeze", 2),
    ("expand_dims", 3),
    ("expand_dims", (0, 0)),
    ("moveaxis", (0, 1), 0),
    ("moveaxis", 2, 0),
    ("swapaxes", 0, -3),
    ("broadcast_to", (3,)),
    ("broadcast_to", (4, 3)),
    ("tile", -1),
    ("tile", 1.5),
    ("repeat", -1),
    ("repeat", [1, 2], 1),
    ("repeat", np.array([1.5, 2]), 0),
    ("repeat", 2, 2),
    ("pad", -1),
    ("pad", 1.5),
    ("pad", [1, 2, 3]),
    ("pad", 1, "mirror"),
    ("flip", 2),
    ("flip", (0, 0)),
    ("roll", 1, 2),
    ("roll", (1, 2, 3), (0, 1)),
    ("diagonal", 0, 1, 1),
    ("diagonal", 0, 0, 2),
    ("diagonal", 0.5),
    ("trace", 0, 0, 0),
]


@pytest.mark.parametrize("case", BAD, ids=str)
def test_errors_are_those_of_numpy(case):
    name, *args = case
    with pytest.raises((TypeError, ValueError)) as expected:
        getattr(np, name)(np.eye(2, 3), *args)
    with pytest.raises(expected.type, match=name):
        getattr(sparsa, name)(sparsa.eye(2, 3), *args)


def test_operands_that_do_not_fit():
    a, b = sparsa.eye(2, 3), sparsa.eye(2)
    for operands in ([a, b], [], [a, sparsa.zeros(3)], [sparsa.zeros(())] * 2):
        with pytest.raises(ValueError, match="concatenate"):
            sparsa.concatenate(operands)
    with pytest.raises(ValueError, match=r"stack: operand 1 has shape \(2, 2\)"):
        sparsa.stack([a, b])
    with pytest.raises(TypeError, match="concatenate: cannot cast float64 to int64"):
        sparsa.concatenate([a, a], dtype=int)
    with pytest.raises(ValueError, match=r"setdiag: values has shape \(3,\)"):
        a.setdiag([1, 2, 3])
    assert_same(a, np.eye(2, 3))


def test_dense_axes_turn_sparse_only_as_far_as_needed():
    a = sparsa.coo([[0, 1, 1], [2, 0, 1]], np.arange(12.0).reshape(3, 2, 2), (2, 3, 2, 2))
    result = agree("reshape", a, (12, 2))
    assert (result.dense_shape, result.nnz) == ((2,), 6)
    assert agree("reshape", a, (6, 4)).nnz == 3


def test_columns_pass_int32():
    a = sparsa.coo([[0], [1_499_999_999]], [7], (1, 1_500_000_000))
    for result in (sparsa.concatenate([a, a], axis=1), sparsa.tile(a, 2)):
        assert result.indices.tolist() == [1_499_999_999, 2_999_999_999]
    b = sparsa.concatenate([sparsa.vstack([a, a])] * 2, axis=1)
    assert b.indices.tolist() == [1_499_999_999, 2_999_999_999] * 2


N = 2**40
THREE = {(0, N - 1): 1, (5, 5): 2, (N - 1, 3): 3}


def entries(a):
    return dict(zip(map(tuple, a.coords.T.tolist()), a.values.tolist(), strict=True))


def huge():
    return sparsa.coo([*zip(*THREE, strict=True)], [*THREE.values()], (N, N))


def assigned(a):
    a.setdiag(0)
    return a


@pytest.mark.parametrize(
    ("operation", "places"),
    [
        (lambda a: a.reshape(2**20, -1), lambda i, j: [divmod(i * N + j, 2**60)]),
        (lambda a: a.reshape(N, 2**20, -1), lambda i, j: [(i, *divmod(j, 2**20))]),
        (lambda a: sparsa.expand_dims(a, 1), lambda i, j: [(i, 0, j)]),
        (lambda a: a.swapaxes(0, 1), lambda i, j: [(j, i)]),
        (lambda a: sparsa.broadcast_to(a, (2, N, N)), lambda i, j: [(0, i, j), (1, i, j)]),
        (lambda a: sparsa.hstack([a, a]), lambda i, j: [(i, j), (i, N + j)]),
        (lambda a: sparsa.vstack([a, a]), lambda i, j: [(i, j), (N + i, j)]),
        (lambda a: sparsa.stack([a, a], -1), lambda i, j: [(i, j, 0), (i, j, 1)]),
        (lambda a: sparsa.tile(a, 20), lambda i, j: [(i, j + k * N) for k in range(20)]),
        (lambda a: a.repeat(2, 0), lambda i, j: [(2 * i, j), (2 * i + 1, j)]),
        (lambda a: sparsa.pad(a, N), lambda i, j: [(i + N, j + N)]),
        (
            lambda a: sparsa.pad(a, {0: (0, N - 1)}, "reflect"),
            lambda i, j: [(i, j), (2 * N - 2 - i, j)],
        ),
        (
            lambda a: sparsa.pad(a, {1: (0, 1)}, "edge"),
            lambda i, j: [(i, j), (i, j + (j == N - 1))],
        ),
        (sparsa.flip, lambda i, j: [(N - 1 - i, N - 1 - j)]),
        (lambda a: sparsa.roll(a, 2, 0), lambda i, j: [((i + 2) % N, j)]),
        (lambda a: sparsa.roll(a, -N - 4), lambda i, j: [divmod((i * N + j - N - 4) % N**2, N)]),
        (lambda a: sparsa.block_diag(a, a), lambda i, j: [(i, j), (i + N, j + N)]),
        (
            lambda a: sparsa.kron(a, sparsa.eye(2)),
            lambda i, j: [(2 * i, 2 * j), (2 * i + 1, 2 * j + 1)],
        ),
        (sparsa.diagonal, lambda i, j: [(i,)] * (i == j)),
        (lambda a: sparsa.diag(a.diagonal(), 1), lambda i, j: [(i, i + 1)] * (i == j)),
        (sparsa.tril, lambda i, j: [(i, j)] * (j <= i)),
        (lambda a: sparsa.triu(a, 1), lambda i, j: [(i, j)] * (j > i)),
        (assigned, lambda i, j: [(i, j)] * (i != j)),
    ],
)
def test_huge_axes(operation, places):
    expected = {place: value for key, value in THREE.items() for place in places(*key)}
    assert list(entries(operation(huge())).items()) == sorted(expected.items())


@pytest.mark.parametrize(
    "operation",
    [
        lambda a: sparsa.pad(a, 1, constant_values=1),
        lambda a: sparsa.pad(a, N, "edge"),
        lambda a: sparsa.vstack([a, a + 1]),
        lambda a: sparsa.tril(a + 1),
        lambda a: sparsa.broadcast_to(a, (N, N, N)),
        lambda a: sparsa.tile(a, (2**20, 2**20)),
        lambda a: a.setdiag(1),
        lambda a: sparsa.fill_diagonal(a, 1),
    ],
)
def test_results_that_cannot_fit(operation):
    with pytest.raises(MemoryError):
        operation(huge())


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("shape", [(700, 900), (30, 140, 150)])
def test_many_entries(shape):
    a = sparsa.random(shape, 0.2, rng=0)
    x = a.to_dense()
    for axis in range(len(shape)):
        result = sparsa.concatenate([a, 2 * a], axis)
        np.testing.assert_array_equal(dense(result), np.concatenate([x, 2 * x], axis))
    for name, *args in [
        ("tril", 3),
        ("triu", -3),
        ("reshape", (math.prod(shape) // 50, 50)),
        ("moveaxis", -1, 0),
        ("moveaxis", 0, -1),
        ("flip", -1),
    ]:
        result = getattr(sparsa, name)(a, *args)
        expected = getattr(np, name)(x, *args)
        assert result.pattern == sparsa.asarray(expected).pattern
        np.testing.assert_array_equal(dense(result), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "c16"])
def test_a_matrix_is_transposed_alike_the_first_time_and_later(dtype):
    a = sparsa.random((90, 70), 0.2, dtype=dtype, rng=0)
    a = sparsa.csr(a.indptr, a.indices, a.values, a.shape)
    first, second = (agree("transpose", a) for _ in range(2))
    assert first.pattern is second.pattern is a.mT.pattern


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("axis", [0, 1])
def test_more_new_places_than_entries(mode, axis):
    a = sparsa.coo([[0, 77, 4999], [1, 0, 1]], [1.0, 2.0, 3.0], (5000, 2))
    a = a.T if axis else a
    agree("pad", a, [(12_001, 5003), (0, 0)][:: 1 - 2 * axis], mode)
    agree("repeat", a, np.arange(5000) % 3 + 1, axis)


def test_many_small_parts():
    a = sparsa.random((40, 3, 5), 0.3, rng=0)
    parts = [a[i : i + i % 3] + 1 for i in range(38)]
    assert_same(sparsa.vstack(parts), np.vstack([*map(dense, parts)]), sparse=True)
    wide = sparsa.coo([[0], [2**35]], [1.0], (1, 2**40))
    assert sparsa.vstack([sparsa.eye(1, 2**40), wide]).indices.tolist() == [0, 2**35]


def test_a_diagonal_taken_again_sees_new_values():
    a = sparsa.asarray([[1, 2], [0, 3]])
    first = a.diagonal()
    a.values[:] *= 2
    assert (first.tolist(), a.diagonal().tolist(), a.diagonal(1).tolist()) == ([1, 3], [2, 6], [4])
    assert a.diagonal().pattern is first.pattern


def test_a_dense_border_leaves_a_join_sparse(peak_bytes):
    n = 20_000
    a, ones = sparsa.eye(n), np.ones((n, 1))
    for join, nnz in [
        (lambda: np.hstack([a, ones]), 2 * n),
        (lambda: np.column_stack([ones[:, 0], a]), 2 * n),
        (lambda: np.vstack([a, ones.T]), 2 * n),
        (lambda: np.block([[a, ones], [ones.T, 0]]), 3 * n + 1),
        (lambda: np.block([[a, ones], [ones.T, None]]), 3 * n),
    ]:
        assert join().nnz == nnz
        assert peak_bytes(join) < 400 * n


def test_none_is_a_block_of_zeros():
    a, x = sparsa.eye(2, dtype="f4"), np.full((1, 3), 2, "f4")
    expected = np.block([[dense(a), np.zeros((2, 3), "f4")], [np.zeros((1, 2), "f4"), x]])
    assert_same(sparsa.block([[a, None], [None, x]]), expected, sparse=True)
    assert_same(sparsa.block([[dense(a), None], [None, x]]), expected, sparse=True)
    assert_same(np.block([[a[None], None], [None, x]]), expected[None], sparse=True)
    for blocks, cause in ([[a, None]], "gives its shape"), ([[a, None], [a]], "regular grid"):
        with pytest.raises(ValueError, match=cause):
            sparsa.block(blocks)


def test_a_diagonal_goes_back_into_diags():
    x = np.array([[2.0, 1, 0], [0, 4, 3], [0, 0, 5]])
    a = sparsa.from_dense(x)
    with np.errstate(divide="ignore"):
        assert_same(sparsa.diags(1 / a.diagonal()), np.diag(1 / np.diag(x)), sparse=True)
    assert_same(sparsa.diags([a.diagonal(), a.diagonal(k=1)], [0, 1]), x, sparse=True)
    with pytest.raises(TypeError, match="not both"):
        a.diagonal(1, k=1)
