"""A write lands or raises: it never vanishes, and reaches only the arrays that the user shared."""

import copy
import operator
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import sparse
import torch
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from keys import dense_key, random_key
from oracle import assert_same, dense, generators, shapes, tensors

import sparsa

X = np.array([[1.0, 0, 2], [0, 0, 3], [0, 4, 0]])
REFUSED = r"a\[i, j\] = v.*copy\(\)"

VIEWS = {
    "row": lambda a: a[0],
    "column": lambda a: a[:, 1],
    "slice": lambda a: a[:2],
    "steps": lambda a: a[::-1, ::2],
    "ellipsis": lambda a: a[...],
    "new axis": lambda a: a[None],
    "view of a view": lambda a: a.T[1:][0],
    "T": lambda a: a.T,
    "mT": lambda a: a.mT,
    "transpose": np.transpose,
    "no transpose": lambda a: a.transpose(0, 1),
    "swapaxes": lambda a: a.swapaxes(0, 1),
    "moveaxis": lambda a: np.moveaxis(a, 0, 1),
    "real": lambda a: a.real,
    "reshape": lambda a: a.reshape(-1, 1),
    "ravel": np.ravel,
    "squeeze": np.squeeze,
    "expand_dims": lambda a: np.expand_dims(a, 0),
    "atleast_3d": np.atleast_3d,
    "broadcast_to": lambda a: np.broadcast_to(a, (2, *a.shape)),
    "broadcast_arrays": lambda a: np.broadcast_arrays(a, 1)[0],
    "flip": lambda a: np.flip(a, 1),
    "no flip": lambda a: np.flip(a, ()),
    "rot90": np.rot90,
    "diagonal": np.diagonal,
    "diag": np.diag,
    "split": lambda a: np.split(a, 3, 1)[1],
    "unstack": lambda a: np.unstack(a)[0],
    "iteration": lambda a: next(iter(a)),
    "einsum": lambda a: np.einsum("ij->ji", a),
    "einsum diagonal": lambda a: np.einsum("ii->i", a),
    "diff": lambda a: np.diff(a, 0),
    "power": lambda a: np.linalg.matrix_power(a, 1),
}
# Most of these have nothing to move, and so are tempted to share their operand's values.
COPIES = {
    "index array": lambda a: a[[0, 1, 2]],
    "index grid": lambda a: a[np.ix_([0, 1, 2], [0, 1, 2])],
    "mask": lambda a: a[np.ones(3, bool)],
    "true": lambda a: a[True],
    "take": lambda a: np.take(a, 0, 0),
    "compress": lambda a: np.compress([1, 1, 1], a, 0),
    "delete": lambda a: np.delete(a, [], 0),
    "flatten": lambda a: a.flatten(),
    "reshape with copy": lambda a: np.reshape(a, -1, copy=True),
    "concatenate": lambda a: np.concatenate([a]),
    "concatenate with nothing": lambda a: np.concatenate([a[:0], a]),
    "stack": lambda a: np.stack([a]),
    "stack last": lambda a: np.stack([a], -1),
    "block": lambda a: np.block([[a]]),
    "append": lambda a: np.append(a, []),
    "roll": lambda a: np.roll(a, 0, 0),
    "flat roll": lambda a: np.roll(a, 0),
    "pad": lambda a: np.pad(a, 0),
    "edge pad": lambda a: np.pad(a, 0, "edge"),
    "constant pad": lambda a: np.pad(a, 1),
    "tile": lambda a: np.tile(a, (1, 1, 1)),
    "repeat": lambda a: a.repeat(1, 0),
    "flat repeat": lambda a: a.repeat(1),
    "sum": lambda a: a.sum(axis=()),
    "max": lambda a: a.max(axis=()),
    "mean": lambda a: a.mean(axis=()),
    "nansum": lambda a: np.nansum(a, axis=()),
    "einsum sum": lambda a: np.einsum("ijk->ij", a.reshape(3, 3, 1)),
    "clip": lambda a: a.clip(),
    "round": np.round,
    "sort": lambda a: np.sort(a[None], 0),
    "tril": lambda a: np.tril(a, 5),
    "positive": operator.pos,
    "conjugate": np.conj,
    "where": lambda a: np.where(np.ones((3, 3), bool), a, 5),
    "dot": lambda a: np.dot(a, 1),
    "kron": lambda a: np.kron(a, [[1.0]]),
    "astype": lambda a: a.astype(a.dtype),
    "copy": copy.copy,
}
WRITES = {
    "key": lambda t: t.__setitem__((0,) * t.ndim, 7),
    "ellipsis": lambda t: t.__setitem__(..., 7),
    "ufunc out": lambda t: np.add(t, 1, out=t),
    "clip out": lambda t: np.clip(t, 0, 1, out=t),
    "join out": lambda t: np.concatenate([t], out=t),
    "nan_to_num": lambda t: np.nan_to_num(t, copy=False),
    "values": lambda t: setattr(t, "values", t.values + 1),
}


@pytest.mark.parametrize("name", VIEWS)
@settings(max_examples=15)
@given(a=tensors((3, 3), ["f8", "c16"], fills=True))
def test_a_view_refuses_writes_while_its_source_lives(name, a):
    before = dense(a)
    assert np.shares_memory(VIEWS[name](before), before)
    view = VIEWS[name](a)
    assert not view.flags.writeable
    for write in WRITES.values():
        with pytest.raises(ValueError, match=REFUSED):
            write(view)
    assert_same(a, before)
    assert_same(view, VIEWS[name](before))


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("library", [np.array, torch.tensor])
def test_a_write_into_the_values_of_a_view_reaches_its_source_or_raises(name, library):
    a, expected = sparsa.from_dense(library(X)), X.copy()
    view = VIEWS[name](a)
    try:
        view.values[...] = 0
    except ValueError:
        assert a.tolist() == X.tolist()
    else:
        VIEWS[name](expected)[...] = 0
        assert a.tolist() == expected.tolist()


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_takes_writes_once_its_source_is_gone(name):
    view, expected = VIEWS[name](sparsa.from_dense(X)), VIEWS[name](X).copy()
    view[(0,) * view.ndim] = expected[(0,) * view.ndim] = 7
    assert_same(view, expected)


def test_a_view_of_a_view_remembers_both():
    a = sparsa.from_dense(X)
    middle = a.T
    row = middle[0]
    del a
    with pytest.raises(ValueError, match=REFUSED):
        row[0] = 7
    del middle
    row[0] = 7
    assert_same(row, [7.0, 0, 0])


@pytest.mark.parametrize("name", COPIES)
@settings(max_examples=15)
@given(a=tensors((3, 3), ["f8"]))
def test_what_numpy_copies_takes_writes_that_its_operand_does_not_see(name, a):
    before = dense(a)
    assert not np.shares_memory(COPIES[name](before), before)
    result = COPIES[name](a)
    if sparsa.is_sparse(result):
        assert not np.shares_memory(result._storage.values, a._storage.values)
    result[...] = 7
    assert_same(result, np.full(result.shape, 7.0))
    assert_same(a, before)


@given(data=st.data(), rng=generators())
def test_indexing_gives_a_view_where_numpy_does(data, rng):
    a = data.draw(tensors(data.draw(shapes(1)), ["f8"]))
    x, key = dense(a), random_key(rng, a.shape)
    try:
        expected = x[dense_key(key)]
    except IndexError:
        return
    if np.ndim(expected) and expected.size:
        result, view = a[key], np.shares_memory(expected, x)
        assert result.flags.writeable != view
        assert view or not np.shares_memory(result.values, a._storage.values)


def test_diagonals_of_a_view_are_refused():
    a = sparsa.from_dense(X)
    with pytest.raises(ValueError, match=REFUSED):
        a.T.setdiag(7)
    with pytest.raises(ValueError, match=REFUSED):
        np.fill_diagonal(a[:2], 7)
    assert_same(a, X)


def test_an_operator_in_place_is_assigned_back():
    a, x = sparsa.from_dense(X), X.copy()
    for z in a, x:
        z[0] *= 2
        z[:, 1] += 1
        z[1:, ::2] -= z[:2, :2].copy()
    assert_same(a, x)
    t = a.T
    t *= 2
    t[0, 0] = 7
    assert_same(a, x)
    assert (t[0, 0], t[2, 0]) == (7, 2 * x[0, 2])


def test_a_row_from_a_loop_refuses_an_operator_in_place():
    a = sparsa.from_dense(X)
    for row in [*a, *a.T, *np.unstack(a)]:
        with pytest.raises(ValueError, match=REFUSED):
            row /= row.sum()
    assert_same(a, X)


def test_out_shares_nothing_with_the_operands():
    b = sparsa.from_dense(X)
    for write in (
        lambda a: np.einsum("ij->ij", b, out=a),
        lambda a: np.concatenate([b], out=a),
        lambda a: np.sum(b, axis=(), out=a),
        lambda a: a.__setitem__(..., b),
        lambda a: a.__iadd__(b),
    ):
        a = sparsa.zeros((3, 3))
        write(a)
        assert_same(a, X)
        a.values[:] = 9
        assert_same(b, X)


def test_xarray():
    array = xarray.DataArray(sparsa.from_dense(X), {"i": ["a", "b", "c"]}, ("i", "j"))
    with pytest.raises(ValueError, match=r"copy\(\)"):
        array.sel(i="a")[:] = 5
    array.loc["a"] = 5
    array.loc["b"] *= 2
    assert_same(array.data, [[5.0, 5, 5], [0, 0, 6], [0, 4, 0]])


# PyTorch's values


@pytest.mark.parametrize(
    "write",
    [
        lambda v: v.zero_(),
        lambda v: v[0].fill_(7),
        lambda v: v.data.mul_(2),
        lambda v: v.detach().zero_(),
        lambda v: v.split(1)[0].zero_(),
        lambda v: v.numpy().fill(0),
        lambda v: operator.imul(v, 2),
        lambda v: torch.mul(v, 2, out=v),
        lambda v: torch.nn.init.ones_(v),
        lambda v: torch.nn.init.uniform_(v),
        lambda v: torch.nn.functional.relu(v, inplace=True),
        lambda v: setattr(v, "data", torch.zeros(4, dtype=torch.float64)),
    ],
)
def test_the_values_of_a_lazy_view_refuse_pytorchs_writes(write):
    a = sparsa.from_dense(torch.tensor(X))
    with pytest.raises(ValueError, match=r"copy\(\)|read-only"):
        write(a.mT.values)


def test_the_values_of_a_lazy_view_are_otherwise_ordinary():
    leaf = torch.tensor([1.0, 2, 3, 4], requires_grad=True)
    a = sparsa.from_dense(X).with_values(leaf)
    values = a.mT.values
    (values * torch.arange(4.0)).sum().backward()
    assert leaf.grad.tolist() == [0, 2, 3, 1]
    constant = values.detach()
    for made in (
        values + 1,
        values.clone(),
        copy.deepcopy(constant),
        pickle.loads(pickle.dumps(constant)),
    ):
        assert type(made) is torch.Tensor
    parameter = torch.nn.Parameter(a.mT.values)
    parameter.sum().backward()
    torch.optim.SGD([parameter], 1).step()
    assert (parameter.tolist(), leaf.tolist()) == ([0, 3, 1, 2], [1, 2, 3, 4])


KEEPING = {
    "scale": lambda a: a.__imul__(0.5),
    "element": lambda a: a.__setitem__((0, 0), 7),
    "zero": lambda a: a.__setitem__((0, 0), 0),
    "absent zero": lambda a: a.__setitem__((1, 1), 0),
    "elements": lambda a: a.__setitem__(([0, 2], [2, 1]), [7.0, 8.0]),
    "row": lambda a: a.__setitem__(0, a[0].copy().__imul__(2)),
    "clear": lambda a: a.__setitem__(slice(2), 0),
    "add itself": lambda a: a.__iadd__(a),
    "mask": lambda a: a.__imul__(np.tril(np.ones((3, 3)))),
    "sparse mask": lambda a: a.__imul__(np.eye(3) if type(a) is np.ndarray else sparsa.eye(3)),
    "out": lambda a: np.clip(a, 0, 2, out=a),
    "diagonal": lambda a: np.fill_diagonal(a, 0),
}
GROWING = [
    lambda a: a.__setitem__((1, 1), 7),
    lambda a: a.__iadd__(sparsa.eye(3)),
    lambda a: a.setdiag(1),
    lambda a: np.add(a, a.T, out=a),
    lambda a: setattr(a, "values", np.ones((4, 2))),
]


@pytest.mark.parametrize("name", KEEPING)
@pytest.mark.parametrize("trained", [torch.nn.Parameter, torch.Tensor.requires_grad_])
def test_a_write_under_no_grad_goes_into_the_parameter(name, trained):
    parameter, expected = trained(torch.tensor(X[X != 0])), X.copy()
    a = sparsa.from_dense(X).with_values(parameter)
    with torch.no_grad():
        KEEPING[name](a)
    KEEPING[name](expected)
    assert a.values is parameter
    assert a.tolist() == expected.tolist()


@pytest.mark.parametrize("write", GROWING)
def test_a_parameter_cannot_grow(write):
    parameter = torch.nn.Parameter(torch.tensor(X[X != 0]))
    a = sparsa.SparseTensor(sparsa.from_dense(X).pattern, parameter)
    with torch.no_grad(), pytest.raises(ValueError, match="a parameter"):
        write(a)
    assert a.values is parameter
    assert a.tolist() == X.tolist()


def test_training_goes_on_after_a_write():
    parameter = torch.nn.Parameter(torch.ones(3))
    a, optimiser = sparsa.eye(3).with_values(parameter), torch.optim.SGD([parameter], 1)
    for _ in range(2):
        optimiser.zero_grad()
        (a @ torch.ones(3)).sum().backward()
        optimiser.step()
        with torch.no_grad():
            a *= 0.5
            a[0] *= 2
            a.values *= 2
            a.values = a.values / 2
    assert a.values.tolist() == parameter.tolist() == [-1, -0.5, -0.5]


def test_views_and_results_of_a_tensor_leave_its_parameter_alone():
    parameter = torch.nn.Parameter(torch.ones(3))
    a = sparsa.eye(3).with_values(parameter)
    with torch.no_grad():
        for other in a.T, a[...], np.roll(a, 0, 0), a.map(lambda values: values), a.copy():
            other *= 2
        a.values = replacement = torch.nn.Parameter(torch.zeros(3))
    assert (parameter.tolist(), a.values is replacement) == ([1, 1, 1], True)
    twin, own = copy.deepcopy((a, replacement))
    with torch.no_grad():
        twin += sparsa.eye(3)
    assert (own.tolist(), replacement.tolist()) == ([1, 1, 1], [0, 0, 0])


def test_the_weight_of_a_layer():
    layer = sparsa.torch.Linear.from_weight(X)
    for write in WRITES["ellipsis"], WRITES["values"], lambda t: t.setdiag(0):
        with torch.no_grad(), pytest.raises(ValueError, match=REFUSED):
            write(layer.weight)
    with pytest.raises(AttributeError, match="from_weight"):
        layer.weight *= 2
    assert layer.weight.tolist() == X.tolist()
    with torch.no_grad():
        layer.weight *= 2
        layer.weight.values.add_(1)
    assert layer.values.tolist() == [3, 5, 7, 9]


# Shared values


def imported(x):
    return sparsa.asarray(x, share=True), x


def exported(method, *options, library=np.array):
    a = sparsa.from_dense(library(X))
    return a, getattr(a, method)(*options, share=True)


SHARED = {
    "from SciPy": lambda: imported(scipy.sparse.csr_array(X)),
    "from pydata": lambda: imported(sparse.COO.from_numpy(X)),
    "from PyTorch": lambda: imported(torch.tensor(X).to_sparse()),
    "to SciPy": lambda: exported("to_scipy"),
    "to SciPy from PyTorch": lambda: exported("to_scipy", "coo", library=torch.tensor),
    "to pydata": lambda: exported("to_pydata"),
    "to PyTorch": lambda: exported("to_torch"),
    "to PyTorch from PyTorch": lambda: exported("to_torch", "csr", library=torch.tensor),
}


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize("route", SHARED)
def test_a_write_goes_into_shared_values(route):
    for write in KEEPING.values():
        (a, other), expected = SHARED[route](), X.copy()
        for _ in range(2):
            write(a), write(expected)
        assert a.tolist() == sparsa.asarray(other).tolist() == expected.tolist()
    for write in GROWING:
        a, other = SHARED[route]()
        with pytest.raises(ValueError, match="shared"):
            write(a)
        assert a.tolist() == sparsa.asarray(other).tolist() == X.tolist()


def test_sharing_ends_with_the_other_array_and_never_starts_unasked():
    a, other = exported("to_scipy")
    del other
    a[1, 1] = 7
    for format, share in ("csc", True), ("csr", False):
        a = sparsa.from_dense(X)
        view, other = a.T, a.to_scipy(format, share=share)
        a[1, 1] = a[0, 0] = 7
        assert_same(other.toarray(), X)
        assert_same(view, X.T)


# Threads


@pytest.mark.parametrize("stored", [True, False])
def test_no_thread_loses_a_write(stored):
    n = 200
    a, total = sparsa.from_dense(np.full((4, n), float(stored))), sparsa.zeros((4, n))

    def work(i):
        for j in range(n):
            a[i, j] = 2
            a[i, j : j + 1] += 1
            total.__iadd__(sparsa.eye(4, n))
            np.add(total, sparsa.eye(4, n), out=total)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert_same(a, np.full((4, n), 3.0))
    assert_same(total, 8 * n * np.eye(4, n))


HOLDING_A_PARAMETER = {
    "made trainable": lambda g, p: (a := g.copy(), a.values.requires_grad_()),
    "transposed": lambda g, p: (g.with_values(p).T, p),
    "reshaped": lambda g, p: (g.with_values(p).reshape(9), p),
    "mapped": lambda g, p: (g.map(lambda _: p), p),
}


@pytest.mark.parametrize("name", HOLDING_A_PARAMETER)
def test_a_parameter_is_written_to_however_it_became_the_values(name):
    g = sparsa.from_dense(torch.tensor(X))
    a, parameter = HOLDING_A_PARAMETER[name](g, g.values.clone().requires_grad_())
    with torch.no_grad():
        a *= 0.5
    assert parameter.tolist() == [0.5, 1, 1.5, 2]
    a.sum().backward()
    assert parameter.grad.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    "function",
    [
        operator.pos,
        np.conj,
        np.abs,
        np.round,
        sparsa.relu,
        lambda a: a.prune(),
        lambda a: a[[0, 1, 2]],
    ],
)
def test_a_write_to_a_new_result_leaves_the_parameter_alone(function):
    parameter = torch.tensor([1.0, 2, 3, 4], requires_grad=True)
    with torch.no_grad():
        result = function(sparsa.from_dense(X).with_values(parameter))
        result *= 2
    assert parameter.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["row", "column", "steps"])
def test_a_view_of_a_temporary_is_still_one_of_what_that_held(name):
    g, matrix = sparsa.from_dense(X), scipy.sparse.csr_array(X)
    parameter = torch.tensor(g.values, requires_grad=True)
    for make in lambda: g.with_values(parameter), lambda: sparsa.asarray(matrix, share=True):
        view = VIEWS[name](make())
        with torch.no_grad(), pytest.raises(ValueError, match=REFUSED):
            view[0] = 7


def test_a_fill_cannot_move_where_another_holder_would_miss_that():
    matrix, layer = scipy.sparse.csr_array(X), sparsa.torch.Linear.from_weight(X)
    shared = sparsa.asarray(matrix, share=True)
    with pytest.raises(ValueError, match="no room"):
        shared += 1
    with torch.no_grad(), pytest.raises(ValueError, match="no room"):
        layer.weight += 1
    assert matrix.data.tolist() == layer.values.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("export", ["to_scipy", "to_torch", "to_pydata"])
def test_sharing_ends_with_the_other_array(export):
    a = sparsa.from_dense(X)
    getattr(a, export)(share=True)
    twin = a.with_values(a.values)
    a *= 2
    a[1, 0] = 5
    assert_same(twin, X)
    assert a[1].tolist() == [5, 0, 6]


@pytest.mark.parametrize("loop", [reversed, lambda a: np.split(a, 3)])
def test_other_loops_lose_no_write(loop):
    a = sparsa.from_dense(X)
    for row in loop(a):
        with pytest.raises(ValueError, match=REFUSED):
            row *= 2


@pytest.mark.parametrize("copied", [lambda a: a[np.array(0)], lambda a: a.to_batched_csr()])
def test_these_have_values_of_their_own(copied):
    a = sparsa.from_dense(X)
    copied(a).values[:] = 0
    assert_same(a, X)
