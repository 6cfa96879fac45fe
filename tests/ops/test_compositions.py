"""NumPy's functions that are made of other operations, against dense NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    HUGE,
    agree,
    arrays,
    assert_same,
    broadcastable,
    dense,
    entries,
    huge,
    make,
    shapes,
    tensors,
)

import sparsa

A = make(np.random.default_rng(0), (3, 4))


def ranked(least=0, most=3):
    return shapes(least, most).flatmap(lambda shape: tensors(shape, fills=True))


@given(a=ranked(), k=st.integers(-5, 5), axes=st.sampled_from([(0, 1), (-1, 0), (1, 2), (0, 0)]))
def test_ranks_and_turns(a, k, axes):
    for function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
        agree(function, a, sparse=True)
        agree(function, a, dense(a), 2)
    for function in np.fliplr, np.flipud:
        agree(function, a, sparse=True)
    agree(np.rot90, a, k, axes, sparse=True)
    agree(np.flatnonzero, a, sparse=False)


@given(a=ranked(1), cuts=st.integers(1, 4) | st.lists(st.integers(-6, 6), max_size=3), k=st.data())
def test_splitting(a, cuts, k):
    axis = k.draw(st.integers(-a.ndim, a.ndim - 1))
    for function in np.split, np.array_split:
        agree(function, a, cuts, axis, sparse=True)
    for function in np.hsplit, np.vsplit, np.dsplit:
        agree(function, a, cuts, sparse=True)
    agree(np.unstack, a, axis=axis, sparse=a.ndim > 1)


@given(a=ranked(), data=st.data())
def test_delete(a, data):
    axis = data.draw(st.sampled_from([None, *range(-a.ndim, a.ndim)]))
    length = a.size if axis is None else a.shape[axis]
    index = st.integers(-length - 1, length)
    masks = arrays((length,), ["?"]) | arrays((length + 1,), ["?"])
    obj = data.draw(index | st.lists(index, max_size=3) | st.slices(length) | masks)
    agree(np.delete, a, obj, axis, sparse=True)


@given(a=ranked(), data=st.data())
def test_joining(a, data):
    b = data.draw(tensors(a.shape, fills=True) | arrays(a.shape))
    for function in np.dstack, np.column_stack, np.block:
        agree(function, [a, b], sparse=True)
    agree(np.block, [[a, b], [b, a]], sparse=True)
    agree(np.block, [[[a]], [[b]]], sparse=True)
    agree(np.block, a, sparse=True)
    agree(np.append, a, b, data.draw(st.sampled_from([None, 0, -1])), sparse=True)
    agree(np.append, a, 2, sparse=True)
    agree(np.broadcast_arrays, a, data.draw(arrays(data.draw(shapes(0, 2)))))


@pytest.mark.parametrize("blocks", [[A, [A]], [[A], []], [(A, A)], [[A, A], [A]], [[A], [1] * 4]])
def test_arrangements_of_blocks(blocks):
    agree(np.block, blocks, sparse=True)


@given(a=ranked(1), n=st.integers(-1, 6), data=st.data())
def test_diff(a, n, data):
    axis = data.draw(st.integers(-a.ndim, a.ndim - 1))
    ends = data.draw(
        st.dictionaries(st.sampled_from(["prepend", "append"]), st.sampled_from("012"))
    )
    ends = {name: [0, 2.5, a][int(k)] for name, k in ends.items()}
    agree(np.diff, a, n, axis, sparse=True, **ends)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(a=ranked(1), keepdims=st.booleans(), returned=st.booleans(), data=st.data())
def test_ptp_and_average(a, keepdims, returned, data):
    axes = tuple(data.draw(st.permutations(range(a.ndim)))[: data.draw(st.integers(1, a.ndim))])
    axis = data.draw(st.sampled_from([axes, axes[0] - a.ndim, None]))
    agree(np.ptp, a, axis, keepdims=keepdims)
    shape = data.draw(st.sampled_from([a.shape, tuple(a.shape[k] for k in axes)]))
    weights = data.draw(st.none() | arrays(shape) | tensors(shape, fills=True))
    if a.size:
        agree(np.average, a, axis, weights, returned, keepdims=keepdims)


def test_a_weighted_mean_makes_no_dense_temporary(peak_bytes):
    a, weights = sparsa.eye(3000) + 1, np.arange(3000.0)
    assert_same(np.average(a, 1, weights), 1 + weights / weights.sum())
    assert peak_bytes(lambda: np.average(a, 1, weights)) < a.size


@given(a=ranked(), b=ranked(), invert=st.booleans())
def test_isin(a, b, invert):
    agree(np.isin, a, b, invert=invert, sparse=True)
    agree(np.isin, a, [1, -2], invert=invert, sparse=True)
    agree(np.isin, dense(a), b, sparse=False)


@given(batch=shapes(0, 1), side=st.integers(0, 3), n=st.integers(0, 5), data=st.data())
def test_matrix_power(batch, side, n, data):
    a = data.draw(tensors((*batch, side, side), fills=True))
    agree(np.linalg.matrix_power, a, n, sparse=True)


@given(lengths=st.lists(st.integers(1, 4), min_size=3, max_size=6), data=st.data())
def test_multi_dot(lengths, data):
    sizes = [tuple(lengths[k : k + 2]) for k in range(len(lengths) - 1)]
    sizes[0], sizes[-1] = (
        sizes[0][data.draw(st.booleans()) :],
        sizes[-1][: data.draw(st.integers(1, 2))],
    )
    kinds = [tensors(s, ["f8"], fills=True) | arrays(s, ["f8"]) for s in sizes]
    agree(np.linalg.multi_dot, [*map(data.draw, kinds)])


@given(a=ranked(1), data=st.data())
def test_vecdot_along_an_axis(a, data):
    shape = data.draw(broadcastable(a.shape) | st.just(a.shape))
    b, axis = data.draw(tensors(shape) | arrays(shape)), data.draw(st.integers(-a.ndim, a.ndim - 1))
    for function in np.vecdot, np.linalg.vecdot:
        agree(function, a, b, axis=axis)
        agree(function, b, a, axis=axis)


def test_linalg_works_on_the_last_axes():
    t = make(np.random.default_rng(1), (2, 3, 4))
    agree(np.linalg.diagonal, t, offset=1)
    agree(np.linalg.trace, t, offset=-1, dtype="f4")
    for order in "fro", 1, -np.inf:
        agree(np.linalg.matrix_norm, t, ord=order, keepdims=True)
    agree(np.linalg.outer, A, A[0])
    agree(np.linalg.matrix_power, A, 2)
    for factors in [A], [A, A, A], [A, A[0], A], [A[:, :1], A, A.T]:
        agree(np.linalg.multi_dot, factors)
    with pytest.raises(NotImplementedError, match="inverse"):
        np.linalg.matrix_power(sparsa.eye(2), -1)


def test_huge_axes():
    a, last = huge(), HUGE - 1
    assert entries(np.delete(a, [1, 5], 0)) == {(0, 7): 1, (last - 2, 3): 3}
    assert [piece.nnz for piece in sparsa.split(a, 2)] == [2, 1]
    assert entries(np.rot90(a)) == {(1, 5): 2, (last - 7, 0): 1, (last - 3, last): 3}
    assert np.diff(a, prepend=0).nnz == 6
    assert sparsa.block([[a, a], [a, a]]).nnz == 12
    assert np.isin(a, a[5]).values.tolist() == [False, True, False]
    assert np.ptp(a) == 3
    assert np.linalg.matrix_power(a, 3).shape == a.shape
