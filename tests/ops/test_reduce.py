"""Reductions against dense NumPy, for every split, fill and set of axes."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, broadcastable, dense, shapes, stored, tensors

import sparsa
from sparsa.ops.reduce.ufuncs import ufunc_reduce

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = ["f8", "f8", "i8"]  # each further dtype compiles its own kernels; see test_reduce_kernels


def vector_norm(x, axis, keepdims, ord):
    return np.linalg.vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)


def logsumexp(x, axis, keepdims):
    return np.log(np.exp(x.astype(float)).sum(axis, keepdims=keepdims))


def axes_of(ndim, single=False):
    one = st.integers(-ndim, ndim - 1) if ndim else st.none()
    if single or not ndim:
        return one | st.none()
    return one | st.none() | st.lists(st.integers(0, ndim - 1), unique=True).map(tuple)


def is_sparse_result(a, axis, wanted):
    axes = range(a.ndim) if axis is None else np.atleast_1d(axis).astype(int) % max(a.ndim, 1)
    left = len(set(range(a.sparse_ndim)) - set(axes))
    return not wanted if wanted is not None else left > 1 or left == a.sparse_ndim


def compare(data, name, oracle, single=False, **options):
    a = data.draw(tensors(dtypes=DTYPES, fills=True, special=True))
    axis, keepdims = data.draw(axes_of(a.ndim, single)), data.draw(st.booleans())
    wanted = data.draw(st.sampled_from([None, None, True, False]))
    function, options = getattr(sparsa, name), {"axis": axis, "keepdims": keepdims, **options}
    try:
        expected = oracle(dense(a), **options)
    except ValueError:
        with pytest.raises(ValueError, match=name):
            function(a, dense=wanted, **options)
        return
    sparse = is_sparse_result(a, axis, wanted)
    if axis is None and (single or (name == "count_nonzero" and not keepdims)):
        sparse = wanted is False
    assert_same(function(a, dense=wanted, **options), expected, sparse=sparse, rtol=1e-12)


@pytest.mark.parametrize(
    "names",
    ["sum prod mean", "max min any all count_nonzero", "nansum nanprod nanmax nanmin nanmean"],
)
@given(data=st.data())
def test_reductions(names, data):
    name = data.draw(st.sampled_from(names.split()))
    compare(data, name, getattr(np, name))


@given(data=st.data(), name=st.sampled_from(["sum", "prod", "max", "min", "nanmax"]))
def test_initial(name, data):
    compare(data, name, getattr(np, name), initial=data.draw(st.integers(-2, 2)))


@given(data=st.data(), name=st.sampled_from(["var", "std", "nanvar", "nanstd"]))
def test_variances(name, data):
    compare(data, name, getattr(np, name), ddof=data.draw(st.integers(0, 2)))


@given(data=st.data(), name=st.sampled_from(["argmax", "argmin", "nanargmax", "nanargmin"]))
def test_positions(name, data):
    compare(data, name, getattr(np, name), single=True)


@given(data=st.data())
def test_logsumexp(data):
    compare(data, "logsumexp", logsumexp)


@given(data=st.data(), ord=st.sampled_from([2, 1, 0, 3, -1, 0.5, np.inf, -np.inf]))
def test_vector_norm(ord, data):
    def oracle(x, axis, keepdims, ord):
        axes = range(x.ndim) if axis is None else np.atleast_1d(axis).astype(int)
        kept = np.sum(x, axis, keepdims=keepdims).shape
        lines = np.moveaxis(x, list(axes), range(len(axes)))
        lines = lines.reshape(
            np.prod(lines.shape[: len(axes)], dtype=int), np.prod(kept, dtype=int)
        )
        return np.linalg.norm(lines, ord, axis=0).reshape(kept)

    compare(data, "vector_norm", oracle, ord=ord)


@given(data=st.data(), ord=st.sampled_from([None, "fro", 1, -1, np.inf, -np.inf]))
def test_matrix_norm(ord, data):
    shape = data.draw(shapes(2).filter(all))
    a = data.draw(tensors(shape, dtypes=DTYPES, fills=True, special=True))
    axis = tuple(data.draw(st.permutations(range(a.ndim)))[:2])
    keepdims = data.draw(st.booleans())
    expected = np.linalg.norm(dense(a), ord, axis, keepdims)
    assert_same(sparsa.norm(a, ord, axis, keepdims), expected, is_sparse_result(a, axis, None))


# What each gives for the stored entries of one line, and for a line without any.
STORED = {
    "sum": (np.sum, 0),
    "prod": (np.prod, "fill"),
    "max": (np.max, "fill"),
    "min": (np.min, "fill"),
    "nanmax": (np.nanmax, "fill"),
    "mean": (np.mean, np.nan),
    "nanmean": (np.nanmean, np.nan),
    "var": (np.var, np.nan),
    "any": (np.any, False),
    "all": (np.all, True),
    "count_nonzero": (np.count_nonzero, 0),
    "logsumexp": (scipy.special.logsumexp, -np.inf),
    "vector_norm": (np.linalg.norm, 0),
}


@given(data=st.data(), name=st.sampled_from(list(STORED)))
def test_stored_entries_alone(name, data):
    a = data.draw(tensors(dtypes=["f8"], fills=True, special=True))
    axis = data.draw(axes_of(a.ndim))
    axes = list(range(a.ndim) if axis is None else np.atleast_1d(axis).astype(int))
    x, mask = (np.moveaxis(z, axes, range(-len(axes), 0)) for z in (dense(a), stored(a)))
    function, empty = STORED[name]
    expected = np.full(
        x.shape[: x.ndim - len(axes)], a.fill_value if empty == "fill" else empty, float
    )
    for at in np.ndindex(expected.shape):
        if mask[at].any():
            expected[at] = function(x[at][mask[at]])
    result = dense(getattr(sparsa, name)(a, axis=axis, stored=True))
    assert_same(result.astype(float), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "fmin",
        "logical_and",
        "logical_xor",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "logaddexp",
    ],
)
def test_ufunc_reduce(name):
    ufunc = getattr(np, name)
    x = np.array([[3, 5, 3, 3], [6, 3, 0, 7], [3, 3, 3, 3]], "f8" if name == "logaddexp" else "i8")
    a = sparsa.from_dense(x, fill_value=3)
    assert_same(ufunc_reduce(ufunc, a), ufunc.reduce(x))
    assert_same(ufunc_reduce(ufunc, a, 1, initial=2), ufunc.reduce(x, 1, initial=2))


def test_worked_results():
    r = sparsa.from_dense([[1, 0, 0, 2], [0, 3, 0, 0], [0, 4, 5, 0]])
    assert r.prod(1, stored=True).tolist() == [2, 3, 20]
    assert r.min(1, stored=True).tolist() == [1, 3, 4]
    assert r.mean(1, stored=True).tolist() == [1.5, 3, 4.5]
    assert r.prod(0, stored=True).tolist() == [1, 12, 5, 2]
    assert r.mean(0, stored=True).tolist() == [1, 3.5, 5, 2]
    assert r.argmin(1, stored=True).tolist() == [0, 1, 1]
    assert (-r).argmax(stored=True) == 0


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8"])
@pytest.mark.parametrize("fill", [0, 100])
def test_a_mean_in_a_named_integer_dtype_wraps(dtype, fill):
    x = np.array([[100, 100, 0], [-4, -6, 27]])
    assert_same(sparsa.from_dense(x, fill_value=fill).mean(1, dtype), x.mean(1, dtype))


@pytest.mark.parametrize("name", ["nanmax", "nanmin", "nanmean", "nanvar", "nanstd"])
@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.filterwarnings("error")
def test_a_line_of_nan_gives_numpys_warning(name, fill, dense):
    x = np.array([[np.nan, np.nan], [1, 2]])
    a = sparsa.from_dense(x, fill_value=fill)
    with pytest.warns(RuntimeWarning) as own:
        getattr(np, name)(x, 1)
    with pytest.warns(RuntimeWarning, match=str(own[0].message)):
        getattr(sparsa, name)(a, 1, dense=dense)
    assert_same(getattr(sparsa, name)(a, 0, dense=dense), getattr(np, name)(x, 0))


def test_other_kinds_of_operand():
    x = np.array([[1.0, 0, 2], [0, 0, -4]])
    for operand in (x, x.tolist(), sparsa.from_dense(x).to_scipy()):
        assert_same(sparsa.sum(operand, 0), x.sum(0), sparse=False)
        assert_same(sparsa.argmin(operand, 1), x.argmin(1), sparse=False)
        assert_same(sparsa.norm(operand, 1), np.linalg.norm(x, 1), sparse=False)
        assert type(sparsa.max(operand)) is np.float64


def test_out():
    a = sparsa.from_dense([[1.0, 0, 2], [0, 0, -4]])
    for name in ("sum", "mean", "argmax"):
        out = np.full(3, 7, getattr(a, name)(0).dtype)
        assert getattr(a, name)(0, out=out) is out
        assert_same(out, getattr(dense(a), name)(0))
    out = sparsa.zeros((2,))
    assert a.max(1, out=out) is out
    assert_same(out, [2.0, 0.0], sparse=True)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (np.exceptions.AxisError, lambda a: a.sum(2)),
        (np.exceptions.AxisError, lambda a: a.argmax(-3)),
        (ValueError, lambda a: a.mean((0, -2))),
        (TypeError, lambda a: a.max(0.5)),
        (TypeError, lambda a: a.argmin((0, 1))),
        (TypeError, lambda a: a.sum(dtype=str)),
        (TypeError, lambda a: a.sum(0, out=[0, 0, 0])),
        (ValueError, lambda a: a.sum(0, out=np.empty(2))),
        (ValueError, lambda a: a.max(initial=[1, 2])),
        (TypeError, lambda a: a.var(ddof="1")),
        (ValueError, lambda a: a.std(ddof=1, correction=1)),
        (ValueError, lambda a: sparsa.norm(a, 3)),
        (ValueError, lambda a: sparsa.norm(a, "fro", 0)),
        (NotImplementedError, lambda a: sparsa.norm(a, 2)),
        (TypeError, lambda a: ufunc_reduce(np.subtract, a)),
        (TypeError, lambda a: ufunc_reduce(np.bitwise_or, a)),
    ],
)
def test_errors(error, call):
    with pytest.raises(error, match=r"^[\w.]+: "):
        call(sparsa.from_dense([[1.0, 0, 2], [0, 0, -4]]))


def test_huge_axes():
    n = 2**40
    a = sparsa.coo([[0, 0, n - 1], [0, n - 1, n - 1]], [-1.0, 2.0, 4.0], (n, n))
    assert (a.sum(), a.max(), a.min(), a.prod(), a.any(), a.all()) == (5, 4, -1, 0, True, False)
    assert (a.mean(), a.var(), sparsa.norm(a)) == pytest.approx(
        (5 / n**2, 21 / n**2, 21**0.5), abs=0, rel=1e-12
    )
    assert (sparsa.norm(a, 1), sparsa.norm(a, -np.inf)) == (6, 0)
    assert (a.argmax(), a.argmin(), a.mT.argmax()) == (n * n - 1, 0, n * n - 1)
    assert sparsa.count_nonzero(a + 1) == n * n - 1
    assert sparsa.logsumexp(a) == pytest.approx(80 * np.log(2))
    assert ((a + 1).mean(), (a * 0 - 1).prod()) == (1, 1)
    assert a.sum(0, dense=False).values.tolist() == [-1, 6]
    assert a.argmax(1, dense=False).values.tolist() == [n - 1, n - 1]
    assert a.argmin(0, dense=False).values.tolist() == [0, 1]
    with pytest.raises(MemoryError, match="sum"):
        a.sum(0)


def test_counts_beyond_64_bits_are_exact_or_refused():
    n = 2**40
    a = sparsa.coo([[0, 0, n - 1], [0, n - 1, n - 1]], [-1.0, 2.0, 4.0], (n, n))
    assert sparsa.count_nonzero(a == 0, axis=(0, 1)) == n * n - 3
    assert sparsa.count_nonzero(a == 0, axis=0, dense=False)[n - 1] == n - 2
    with pytest.raises(OverflowError, match="count_nonzero"):
        sparsa.count_nonzero(a == 0, axis=(0, 1), keepdims=True)
    with pytest.raises(OverflowError, match="count_nonzero"):
        sparsa.count_nonzero(a[None] == 0, axis=(1, 2))


@pytest.mark.parametrize(
    ("function", "row"),
    [
        (np.sum, np.float16([6e4, 6e4, 0])),
        (np.sum, np.int64([2**62, 2**62, 0])),
        (np.prod, np.int64([2**40, 2**40, 1])),
        (np.prod, np.float32([1e30, 1e30, 1])),
        (np.add.reduce, np.float16([6e4, 6e4, 0])),
        (np.mean, np.float32([2**24, 1, 0])),
        (np.any, np.float32([0.5, 0, 0])),
    ],
)
def test_the_work_is_done_in_a_dtype_that_holds_out(function, row):
    out = np.zeros(1)
    assert function(sparsa.from_dense(row[None]), axis=1, out=out) is out
    assert_same(out, function(row[None], axis=1, out=np.zeros(1)))


def test_a_narrower_out_rounds_only_the_result():
    x = np.array([[0.5, 0, 0.5]])
    assert_same(np.sum(sparsa.from_dense(x), axis=1, out=np.zeros(1, int)), [1])


@pytest.mark.parametrize(
    ("x", "fill"),
    [
        (np.tile(np.float32([0.1, 10]), 50), 10),
        (np.tile([0.5, 2.0], 1100), 0.5),
        (np.tile([-0.5, 2.0], 1101), -0.5),
        (np.tile([0.5, -2.0], 1101), -2),
        (np.tile([0.5j, 2.0], 1101), 2),
        (np.append(0, np.full(1100, 2.0)), 2),
        (np.append(np.inf, np.full(1100, 0.5)), 0.5),
        (np.full(1100, 2.0), 2),
    ],
)
def test_a_product_leaves_the_range_only_if_its_result_does(x, fill):
    rows = np.stack([x, np.ones_like(x)])
    rows[1, :3] = 3, fill, fill
    a, rtol = sparsa.from_dense(rows, fill_value=fill), len(x) * np.finfo(x.dtype).eps
    assert_same(a.prod(1), rows.prod(1), rtol=rtol)
    assert_same(a[0].prod(), x.prod(), rtol=rtol)


@given(data=st.data(), name=st.sampled_from(["sum", "prod", "max", "min", "any", "all", "nansum"]))
def test_where(name, data):
    a = data.draw(tensors(dtypes=["f8", "i8"], fills=True, special=True))
    mask = data.draw(tensors(data.draw(broadcastable(a.shape)), dtypes=["?"], fills=True))
    options = {"axis": data.draw(axes_of(a.ndim))}
    options |= {"initial": data.draw(st.integers(0, 1))} if name in ("max", "min") else {}
    function = getattr(np, name)
    expected = function(dense(a), where=dense(mask), **options)
    assert_same(function(a, where=mask, **options), expected, rtol=1e-12)
    if a.fill_value == options.get("initial", name in ("prod", "all")):
        assert_same(function(a, where=dense(mask), **options), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (TypeError, "from_dense", lambda a, mask: a.prod(where=mask)),
        (TypeError, "nanmean", lambda a, mask: np.mean(a, where=mask)),
        (TypeError, "nanvar", lambda a, mask: a.var(where=mask)),
        (TypeError, "a.map", lambda a, mask: a.sum(where=mask, stored=True)),
        (TypeError, "bool", lambda a, mask: a.sum(where=mask * 1)),
        (ValueError, "initial", lambda a, mask: a.max(where=mask)),
        (ValueError, "shape", lambda a, mask: a.sum(where=mask[None, None])),
    ],
)
def test_where_names_the_way_out(error, words, call):
    with pytest.raises(error, match=words):
        call(sparsa.from_dense([[1.0, 0, 2], [0, 0, -4]]), np.array([True, False, True]))


@pytest.mark.parametrize("axis", [0, 1])
def test_positions_need_little_memory(axis, peak_bytes):
    x = np.random.default_rng(0).random((600, 600), np.float32) - 0.9
    x[x < -0.4] = 0
    a, twin = (sparsa.asarray(scipy.sparse.csr_array(x)) for _ in "ab")
    assert_same(twin.argmax(axis), x.argmax(axis))
    assert peak_bytes(lambda: a.argmax(axis)) < 2 * a.nbytes


def test_a_full_column_ignores_the_fill_on_several_threads(several_threads):
    x = -np.random.default_rng(0).integers(0, 9, (400, 300)).astype(float)
    x[:, ::7] -= 1
    a = sparsa.from_dense(x)
    assert_same(a.max(0), x.max(0))
    assert_same(a.sum(0), x.sum(0))


def test_the_gradient_of_a_product_whose_halves_overflow():
    import torch

    a = sparsa.from_dense(np.tile([0.5, 2.0], 1100), fill_value=0.5)
    values = torch.tensor(a.values, requires_grad=True)
    a.with_values(values, fill_value=0.5).prod().backward()
    assert_same(values.grad.numpy(), np.full(1100, 0.5))
