"""Every ufunc and operator, and the keywords of ufuncs, against dense NumPy."""

import operator
import warnings

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import (
    DTYPES,
    annihilated,
    arrays,
    assert_same,
    broadcastable,
    dense,
    make,
    shapes,
    tensors,
)

import sparsa

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None},
    key=lambda f: f.__name__,
)
SPECIAL = [
    getattr(scipy.special, name) for name in ["erf", "expit", "gammaln", "xlogy", "airy", "betainc"]
]
BINARY = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
NUMBERS = st.sampled_from([2, 0, -1, 0.5, np.inf, True, 1j, 300, np.float32(3), np.array(2)])
thorough = settings(max_examples=2 * settings().max_examples)


@st.composite
def operands(draw, count, dtypes=DTYPES):
    """At least one is a tensor. Half of the time, the shapes and dtypes are all the same."""
    shape, alike = draw(shapes()), draw(st.booleans())
    dtypes = [draw(st.sampled_from(dtypes))] if alike else dtypes
    found = []
    for kind in draw(st.permutations(["s"] + [draw(st.sampled_from("sdn"))] * (count - 1))):
        own = shape if alike else draw(broadcastable(shape))
        if kind == "s":
            found.append(draw(tensors(own, dtypes, fills=True, special=True)))
        else:
            found.append(draw(arrays(own, dtypes, special=True) if kind == "d" else NUMBERS))
    return found


def plain(x):
    return dense(x) if sparsa.is_sparse(x) else x


def expect(function, given):
    """NumPy's results, with absent zeros kept, and whether each is sparse."""
    results = function(*map(plain, given))
    results = [np.array(x) for x in (results if isinstance(results, tuple) else [results])]
    sparse = [all(sparsa.is_sparse(x) or np.ndim(x) == 0 for x in given)] * len(results)
    zeros, annihilating = annihilated(function.__name__, given)
    results[0][zeros] = 0
    sparse[0] |= bool(annihilating)
    return results, sparse


def check(function, given):
    try:
        expected, sparse = expect(function, given)
    except (TypeError, OverflowError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else OverflowError):
            function(*given)
        return
    except ValueError:  # an integer to a negative power
        with pytest.raises(ValueError):
            function(*given)
        return
    results = function(*given)
    results = results if isinstance(results, tuple) else [results]
    for result, *wanted in zip(results, expected, sparse, strict=True):
        assert_same(result, *wanted)


@thorough
@given(data=st.data(), ufunc=st.sampled_from(UFUNCS + SPECIAL))
def test_ufuncs(data, ufunc):
    check(ufunc, data.draw(operands(ufunc.nin)))


@pytest.mark.parametrize("ufunc", UFUNCS + SPECIAL, ids=lambda f: f.__name__)
def test_each_ufunc(ufunc):
    rng = np.random.default_rng(0)
    for dtype in ("f8", "u1"):
        check(ufunc, [make(rng, (3, 4), dtype, special=True) for _ in range(ufunc.nin)])


@thorough
@given(data=st.data(), name=st.sampled_from([*BINARY, *COMPARISONS, "divmod"]))
def test_binary_operators(data, name):
    check(getattr(operator, f"__{name}__", divmod), data.draw(operands(2)))


@given(data=st.data(), name=st.sampled_from(["neg", "pos", "abs", "invert"]))
def test_unary_operators(data, name):
    check(getattr(operator, name), data.draw(operands(1)))


@given(data=st.data(), name=st.sampled_from([name for name in BINARY if name != "pow"]))
def test_in_place_operators(data, name):
    given = data.draw(operands(2, ["f8", "f4", "i8", "u1", "?"]))
    a, b = given if sparsa.is_sparse(given[0]) else given[::-1]
    function, before, sharing = getattr(operator, f"__i{name}__"), dense(a), a.conj()
    try:
        function(before.copy(), plain(b))
    except (TypeError, ValueError, OverflowError):
        with pytest.raises((TypeError, ValueError, OverflowError)):
            function(a, b)
        assert_same(a, before)
        return
    (expected,), _ = expect(getattr(operator, f"__{name}__"), [a, b])
    assert function(a, b) is a
    assert_same(a, expected.astype(before.dtype), sparse=True)
    assert_same(sharing, before)


@pytest.mark.parametrize("shape", [(2,), (3, 2), (2, 3, 2)])
def test_a_dense_array_takes_a_product_in_place(shape):
    x, y = np.arange(np.prod(shape)).reshape(shape), np.array([[1, 0], [2, 3]])
    expected, alias = x @ y, x
    x @= sparsa.asarray(y)
    assert_same(alias, expected)
    for unfit in y[0], y[:, :1]:
        with pytest.raises(ValueError, match="square"):
            x @= sparsa.asarray(unfit)


def test_in_place_errors_and_products():
    a = sparsa.asarray([[1, 0], [2, 3]])
    with pytest.raises(TypeError, match="cannot cast"):
        a += 0.5
    with pytest.raises(ValueError, match="shape"):
        a *= np.ones((3, 2, 2), int)
    with pytest.raises(ValueError, match="shape"):
        a @= np.ones((2, 1), int)
    alias = a
    a @= a
    a **= 2
    assert_same(alias, [[1, 0], [64, 81]], sparse=True)


def test_dense_arrays_are_updated_in_place():
    a, x = sparsa.eye(2), np.ones((2, 2))
    alias = x
    x += a
    x *= a
    assert_same(alias, 2 * np.eye(2), sparse=False)


@given(data=st.data(), sparse_out=st.booleans(), sparse_mask=st.booleans())
def test_out_and_where(data, sparse_out, sparse_mask):
    given = data.draw(
        operands(2, ["f8", "i8"]).filter(
            lambda xs: xs[0] != 1j if type(xs[0]) is complex else type(xs[1]) is not complex
        )
    )
    shape = np.broadcast_shapes(*map(np.shape, given))
    own = data.draw(broadcastable(shape))
    mask = data.draw(tensors(own, ["?"], fills=True) if sparse_mask else arrays(own, ["?"]))
    out = data.draw(tensors(shape, ["f4"], fills=True))
    expected = np.subtract(*map(plain, given), out=dense(out), where=dense(mask))
    out = out if sparse_out else dense(out)
    assert np.subtract(*given, out=out, where=mask) is out
    assert_same(out, expected)
    chosen = np.broadcast_to(dense(mask), shape)
    assert_same(dense(np.subtract(*given, where=mask))[chosen].astype("f4"), expected[chosen])


def test_dtype_casting_and_several_outs():
    x = np.array([[200, 0], [0, 100]], "u1")
    a = sparsa.asarray(x)
    assert_same(np.add(a, a, dtype="i4"), np.add(x, x, dtype="i4"), sparse=True)
    assert_same(np.multiply(a, 2, dtype="f4"), np.multiply(x, 2, dtype="f4"), sparse=True)
    assert_same(np.add(a, 1.5, dtype=int, casting="unsafe"), x.astype(int) + 1)
    assert_same(np.less(a, 150, dtype=bool), x < 150)
    with pytest.raises(TypeError):
        np.add(a, 1.5, dtype=int)
    outs = np.empty((2, 2)), sparsa.zeros((3, 2, 2))
    np.modf(a / 16, out=outs)
    assert_same(outs[0], np.modf(x / 16)[0])
    assert_same(outs[1], np.broadcast_to(np.modf(x / 16)[1], (3, 2, 2)))


@given(data=st.data(), ufunc=st.sampled_from([np.add, np.multiply]))
def test_outer(data, ufunc):
    a, b = (data.draw(tensors(data.draw(shapes(0, 2)), fills=True)) for _ in "ab")
    for x, y in ((a, b), (a, dense(b)), (dense(a), b)):
        assert_same(ufunc.outer(x, y), ufunc.outer(dense(a), dense(b)))


@pytest.mark.parametrize(
    ("ufunc", "left", "right"),
    [
        (np.matmul, (2, 3, 4), (4, 2)),
        (np.vecdot, (2, 3, 4), (3, 4)),
        (np.matvec, (2, 3, 4), (2, 4)),
        (np.vecmat, (3,), (2, 3, 4)),
    ],
)
def test_products(ufunc, left, right):
    rng = np.random.default_rng(1)
    a, b = make(rng, left, "c16"), make(rng, right, "c16")
    for x, y in ((a, b), (a, dense(b)), (dense(a), b)):
        assert_same(ufunc(x, y), ufunc(dense(a), dense(b)))
    with pytest.raises(ValueError):
        ufunc(a, np.ones(7))


def test_reduce_and_the_other_methods():
    a = make(np.random.default_rng(2), (3, 4))
    assert_same(np.maximum.reduce(a, axis=1), dense(a).max(axis=1))
    out = np.empty(4)
    assert np.add.reduce(a, out=out) is out
    assert_same(out, dense(a).sum(axis=0))
    with pytest.raises(TypeError, match=r"add\.accumulate"):
        np.add.accumulate(a)


def test_unknown_operands_answer_for_themselves():
    class Other:
        def __radd__(self, other):
            return "radd"

        def __rmatmul__(self, other):
            return "rmatmul"

    class Overriding:
        def __array_ufunc__(self, *args, **kwargs):
            return "override"

    a = sparsa.eye(2)
    assert (a + Other(), a @ Other(), np.add(a, Overriding())) == ("radd", "rmatmul", "override")
    with pytest.raises(TypeError):
        a * None


def test_lists_and_scipy_arrays_are_operands():
    a, other = sparsa.eye(2), scipy.sparse.csr_array([[0.0, 2], [0, 3]])
    assert_same(a + other, [[1.0, 2], [0, 4]], sparse=True)
    assert_same(np.multiply(other, a), [[0.0, 0], [0, 3]], sparse=True)
    assert_same([2, 3] * a, [[2.0, 0], [0, 3]], sparse=True)


def test_masked_elements_do_not_warn():
    a = sparsa.eye(2)
    with warnings.catch_warnings(action="error"):
        assert_same(np.divide(1, a, out=np.zeros((2, 2)), where=a != 0), np.eye(2))
