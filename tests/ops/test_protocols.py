"""Python's protocols, and each row of the table of NumPy's functions."""

import operator
import sys

import numpy as np
import pytest
from oracle import assert_same, dense, make

import sparsa
from sparsa.interop.numpy.functions import FUNCTIONS

A = make(np.random.default_rng(0), (4, 4), density=0.6)

# The arguments after the tensor, for the functions that need any.
ARGUMENTS = {
    np.allclose: (1,),
    np.append: (1,),
    np.array_equal: (dense(A),),
    np.array_split: (2,),
    np.astype: (np.int8,),
    np.broadcast_to: ((2, 4, 4),),
    np.can_cast: (np.float32,),
    np.clip: (-1, 2),
    np.delete: (1,),
    np.dot: (dense(A),),
    np.expand_dims: (1,),
    np.full_like: (2.5, int),
    np.hsplit: (2,),
    np.inner: (dense(A),),
    np.interp: ([-1, 2], [3, 5]),
    np.isclose: (1,),
    np.isin: ([1, 2],),
    np.kron: (np.eye(2),),
    np.linalg.matmul: (dense(A),),
    np.linalg.matrix_power: (1,),
    np.linalg.tensordot: (dense(A),),
    np.linalg.vecdot: (dense(A),),
    np.moveaxis: (0, 1),
    np.outer: (np.arange(3),),
    np.pad: (1,),
    np.repeat: (2, 1),
    np.reshape: ((2, 8),),
    np.result_type: (1j,),
    np.roll: (1, 0),
    np.size: (1,),
    np.split: (2,),
    np.swapaxes: (0, 1),
    np.take: ([2, 0], 1),
    np.tensordot: (dense(A), 1),
    np.tile: (2,),
    np.vdot: (dense(A),),
    np.vsplit: (2,),
    np.where: (1, 2),
}
CALLS = {
    np.column_stack: lambda a: np.column_stack([a, a]),
    np.compress: lambda a: np.compress([True, False, True], a, axis=0),
    np.concatenate: lambda a: np.concatenate([a, a], axis=1),
    np.dsplit: lambda a: np.dsplit(a[None], 2),
    np.dstack: lambda a: np.dstack([a, a]),
    np.einsum: lambda a: np.einsum("ij,kj->ik", a, a),
    np.empty_like: lambda a: np.empty_like(a, bool, shape=(2, 3)) & False,
    np.fill_diagonal: lambda a: np.fill_diagonal(a, 7) or a,
    np.hstack: lambda a: np.hstack([a, a]),
    np.linalg.multi_dot: lambda a: np.linalg.multi_dot([a, a, a]),
    np.linalg.outer: lambda a: np.linalg.outer(a[0], a[1]),
    np.stack: lambda a: np.stack([a, a]),
    np.unique_values: lambda a: np.sort(np.unique_values(a)),
    np.vstack: lambda a: np.vstack([a, a]),
}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f"{f.__module__}.{f.__name__}")
def test_numpy_functions(function):
    call = CALLS.get(function, lambda a: function(a, *ARGUMENTS.get(function, ())))
    a = A.copy()
    found, expected = call(a), call(dense(A))
    assert found is not a or function is np.fill_diagonal
    if isinstance(expected, np.dtype | type):
        assert found == expected
    elif isinstance(expected, list | tuple):
        assert_same([*map(dense, found)], expected)
    else:
        assert_same(found, expected)


@pytest.mark.parametrize("function", [np.median, np.cumsum, np.linalg.inv, np.fft.fft, np.asarray])
def test_other_functions_are_refused(function):
    with pytest.raises(TypeError):
        function(A)


def test_device_is_not_ignored():
    for make_on in np.zeros_like, np.empty_like, np.astype:
        assert make_on(A, np.float32, device="cpu").dtype == np.float32
        with pytest.raises(ValueError, match="to_device"):
            make_on(A, np.float32, device="cuda")


def test_getsizeof_counts_the_entries():
    assert A.nbytes < sys.getsizeof(A) < A.nbytes + 200


def test_transpose_takes_axes_by_name():
    assert_same(A[None].transpose(axes=(2, 0, 1)), dense(A)[None].transpose(2, 0, 1))
    with pytest.raises(TypeError, match="once"):
        A.transpose(0, 1, axes=(1, 0))


def test_roll_refuses_nested_shifts_as_numpy_does():
    with pytest.raises(ValueError, match="shift has shape"):
        np.roll(A, [[0, 1]], [0, 1])


def test_other_array_types_answer_for_themselves():
    class Other:
        def __array_function__(self, *args):
            return "other"

    assert np.concatenate([A, Other()]) == "other"


def test_a_tensor_is_a_sequence_of_rows():
    assert len(A) == 4
    assert_same([dense(row) for row in A], dense(A))
    assert 0 in A and 9 not in A
    for function in (len, iter):
        with pytest.raises(TypeError):
            function(sparsa.zeros(()))
    with pytest.raises(TypeError, match="unhashable"):
        hash(A)


def test_conversion_to_python_numbers():
    one = sparsa.asarray(2.5)
    assert (bool(one), int(one), float(one), complex(one), one.item()) == (True, 2, 2.5, 2.5, 2.5)
    assert not sparsa.zeros((1, 1)) and sparsa.zeros((1, 1)) + 1
    for function, error in [(bool, ValueError), (float, TypeError), (type(A).item, ValueError)]:
        with pytest.raises(error, match="shape"):
            function(A)


def test_item_takes_a_flat_position_or_coordinates():
    for index in [(6,), (-3,), (1, 2), ((3, -1),)]:
        assert A.item(*index) == dense(A).item(*index)
    with pytest.raises(IndexError):
        A.item(16)
    with pytest.raises(ValueError):
        A.item(0, 0, 0)


def test_a_tensor_with_no_axes_acts_as_a_number():
    v, w = sparsa.asarray([1.5, 0, 2]), sparsa.asarray([1, 0, 1])
    assert (f"{v @ v:.1e}", f"{v @ v}", f"{v}") == ("6.2e+00", "6.25", str(v))
    assert (round(v @ v), round(v @ v, 1), "abc"[w @ w]) == (6, 6.2, "c")
    assert_same(np.array([v @ v, w @ w]), [6.25, 2])
    assert_same(np.array([w @ w, sparsa.zeros((), int)]), [2, 0])
    assert_same(np.asarray(v @ (1j * v), "c8"), np.complex64(6.25j))
    with pytest.raises(ValueError, match="copy"):
        np.asarray(v @ v, copy=False)
    with pytest.raises(TypeError, match="not an integer"):
        operator.index(v @ v)
    for function in operator.index, round, np.asarray, "{:.1f}".format:
        with pytest.raises(TypeError):
            function(w[:1])


@pytest.mark.parametrize("other", [None, "text", object()])
def test_no_element_equals_what_is_no_number(other):
    for a in A, A.astype("u1") + 1, A > 0:
        assert_same(a == other, dense(a) == other, sparse=True)
        assert_same(other != a, other != dense(a), sparse=True)


def test_an_object_with_its_own_equality_answers_for_itself():
    class Other:
        def __eq__(self, _):
            return "other"

    assert operator.eq(A, Other()) == "other"


def test_methods():
    x = dense(A)
    assert (A.tolist(), A.itemsize) == (x.tolist(), 8)
    assert_same(A.flatten("F"), x.flatten("F"), sparse=True)
    assert not np.shares_memory(A.flatten().values, A.values)
    assert_same(A.compress([0, 1, 1], axis=1), x.compress([0, 1, 1], axis=1), sparse=True)
    assert_same(A.copy(order="F"), x)
    assert_same(A.astype("f4", order="C", casting="same_kind"), x.astype("f4"))
    with pytest.raises(TypeError, match="astype: cannot cast float64 to float32"):
        A.astype("f4", casting="safe")


def test_arguments_by_position_and_by_name():
    assert_same(np.angle(A + 1j, True), np.angle(dense(A) + 1j, True))
    assert np.empty_like(prototype=A).shape == A.shape


WITH_OUT = {
    "concatenate": lambda a, out: np.concatenate([a, a], 1, out),
    "stack": lambda a, out: np.stack([a, a], out=out),
    "trace": lambda a, out: np.trace(np.stack([a, a], -1), out=out),
    "fix": lambda a, out: np.fix(a / 2, out),
    "isposinf": lambda a, out: np.isposinf(a, out=out),
    "ptp": lambda a, out: np.ptp(a, 0, out),
    "multi_dot": lambda a, out: np.linalg.multi_dot([a, a, a], out=out),
}


@pytest.mark.parametrize("call", WITH_OUT.values(), ids=WITH_OUT)
def test_out(call):
    expected, result = call(dense(A), None), call(A, None)
    assert_same(result, expected)
    for out in np.ones_like(expected), np.ones_like(result):
        assert call(A, out) is out
        assert_same(out, expected)
    with pytest.raises(ValueError, match="shape"):
        call(A, np.ones(7, expected.dtype))


@pytest.mark.parametrize("own", [0, 1, 2])
@pytest.mark.parametrize("other", [0, 1, 2])
def test_a_target_keeps_its_sparse_axes(own, other):
    x = dense(A)
    a, b = (sparsa.from_dense(x, sparse_ndim=split) for split in (own, other))
    for step in operator.imul, operator.iadd, operator.imatmul:
        target = step(a.copy(), b)
        assert_same(target, step(x.copy(), x))
        assert target.sparse_ndim == own
    assert np.einsum("ij,ij->ij", b, b, out=a).sparse_ndim == own


@pytest.mark.parametrize("split", [0, 1])
def test_a_fill_that_is_never_read_cannot_raise(split):
    exponents = sparsa.from_dense([1, 2, 3], sparse_ndim=split) - 1
    assert_same(2**exponents, [1, 2, 4], sparse=True)
    assert_same(exponents**exponents, [1, 1, 4], sparse=True)
    assert_same(np.array([[2], [3]]) ** exponents, [[1, 2, 4], [1, 3, 9]])
    with pytest.raises(ValueError, match="negative integer powers"):
        2 ** (sparsa.from_dense([1, 0, 3]) - 1)
