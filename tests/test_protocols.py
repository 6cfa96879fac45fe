"""Python's protocols, and each row of the table of NumPy's functions."""

import numpy as np
import pytest
from oracle import assert_same, dense, make

import sparsa
from sparsa.ops.protocols import FUNCTIONS

A = make(np.random.default_rng(0), (4, 4), density=0.6)

# The arguments after the tensor, for the functions that need any.
ARGUMENTS = {
    np.allclose: (1,),
    np.array_equal: (dense(A),),
    np.astype: (np.int8,),
    np.broadcast_to: ((2, 4, 4),),
    np.can_cast: (np.float32,),
    np.clip: (-1, 2),
    np.dot: (dense(A),),
    np.expand_dims: (1,),
    np.full_like: (2.5, int),
    np.inner: (dense(A),),
    np.isclose: (1,),
    np.kron: (np.eye(2),),
    np.linalg.matmul: (dense(A),),
    np.linalg.tensordot: (dense(A),),
    np.moveaxis: (0, 1),
    np.outer: (np.arange(3),),
    np.pad: (1,),
    np.repeat: (2, 1),
    np.reshape: ((2, 8),),
    np.result_type: (1j,),
    np.roll: (1, 0),
    np.size: (1,),
    np.swapaxes: (0, 1),
    np.take: ([2, 0], 1),
    np.tensordot: (dense(A), 1),
    np.tile: (2,),
    np.vdot: (dense(A),),
    np.where: (1, 2),
}
CALLS = {
    np.compress: lambda a: np.compress([True, False, True], a, axis=0),
    np.concatenate: lambda a: np.concatenate([a, a], axis=1),
    np.einsum: lambda a: np.einsum("ij,kj->ik", a, a),
    np.empty_like: lambda a: np.empty_like(a, bool, shape=(2, 3)) & False,
    np.fill_diagonal: lambda a: np.fill_diagonal(a, 7) or a,
    np.hstack: lambda a: np.hstack([a, a]),
    np.stack: lambda a: np.stack([a, a]),
    np.vstack: lambda a: np.vstack([a, a]),
}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f"{f.__module__}.{f.__name__}")
def test_numpy_functions(function):
    call = CALLS.get(function, lambda a: function(a, *ARGUMENTS.get(function, ())))
    found, expected = call(A.copy()), call(dense(A))
    if isinstance(expected, np.dtype | type):
        assert found == expected
    else:
        assert_same(found, expected)


@pytest.mark.parametrize("function", [np.sort, np.cumsum, np.linalg.inv, np.fft.fft, np.asarray])
def test_other_functions_are_refused(function):
    with pytest.raises(TypeError):
        function(A)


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
