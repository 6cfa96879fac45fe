"""The pickled form, which is checked like any input."""

import io
import pathlib
import pickle

import numpy as np
import pytest
from oracle import assert_same

import sparsa

X = np.array([[0.0, 2, 0], [3, 0, 0], [0, 4, 5]])
A = sparsa.from_dense(X)


def test_a_pickle_names_only_the_two_functions_that_restore_it():
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    names = set()
    assert_same(Recorder(io.BytesIO(pickle.dumps((A * 1j).conj().T))).load(), -1j * X.T)
    ours = {name for name in names if not name.startswith(("numpy.", "builtins."))}
    assert ours == {"sparsa.restore_tensor", "sparsa.restore_pattern"}


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ((3, (2, 2), 1, "coo", [[0], [0]]), "upgrade sparsa"),
        ((2, (2, 2), 1, "coo", [[0], [2]]), "axis 1 has length 2"),
        ((2, (2, 2), 1, "coo", [[-1], [0]]), "negative"),
        ((2, (2, 2), 2, "coo", [[0], [0]]), "the pattern has 2"),
        ((2, (2, 2), 2, "coo", [[1, 0], [0, 1]]), "out of order"),
        ((2, (2, 2), 2, "coo", [[1, 1], [0, 0]]), "repeat"),
        ((2, (2, 2), 1, "coo", [[0]]), "no 'coo' pattern"),
        ((2, (), 2, "coo", []), "repeat"),
        ((2, (2, 2), 2, "csr", [[0, 2, 1], [0, 1]]), "must not decrease"),
        ((2, (2, 2), 2, "csr", [[0, 2, 2], [1, 0]]), "out of order"),
        ((2, (2, 2), 2, "csr", [[0, 2], [0, 1]]), "needs 3"),
    ],
)
def test_a_damaged_pattern_is_refused(parts, cause):
    with pytest.raises(ValueError, match=cause):
        sparsa.restore_pattern(*parts)


def test_a_damaged_tensor_is_refused():
    restore, (version, pattern, values, *_) = A.__reduce__()
    with pytest.raises(ValueError, match="there are 4 entries"):
        restore(version, pattern, values[:3], 0, False, False)
    with pytest.raises(ValueError, match="transposed"):
        restore(version, pattern, values[:, None], 0, True, False)
    first_form = pathlib.Path(__file__).parents[1] / "files" / "0.1.0" / "objects.pickle"
    columns = np.array([0, 2, 2, 1, 0], "i4").tobytes()
    with pytest.raises(ValueError, match="axis 1 has length 3"):
        pickle.loads(first_form.read_bytes().replace(columns, columns[:-4] + b"\7\0\0\0"))
