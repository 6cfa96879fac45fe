"""Elementwise work on values that are large enough to go block by block."""

import numpy as np
import pytest
from oracle import BFLOAT16

import sparsa
from sparsa import tuning
from sparsa.backends.cpu.kernels.elementwise import steps
from sparsa.backends.cpu.kernels.elementwise.tracing import Input, trace
from sparsa.dense import arrays

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

LENGTH = 10_007  # some blocks, and then no whole vector


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(tuning, "FUSED_ELEMENTS", 1000)
    monkeypatch.setattr(tuning, "THREADED_CAST_BYTES", 1000)
    monkeypatch.setattr(tuning, "THREADED_UFUNC_BYTES", 0)


def numbers(dtype, shape=LENGTH, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 30, shape) * (rng.random(shape) < 0.9)
    if np.dtype(dtype).kind not in "biu":
        x.flat[5:9] = np.nan, np.inf, -np.inf, -0.0
    return (x + 1j * x[::-1] if np.dtype(dtype).kind == "c" else x).astype(dtype)


def tensor(values):
    return sparsa.coo(np.arange(len(values))[None], values, (len(values) + 1, *values.shape[1:]))


def assert_values(found, expected):
    assert found.dtype == expected.dtype
    wide = np.float32 if expected.dtype == BFLOAT16 else expected.dtype
    np.testing.assert_array_equal(found.values.astype(wide), expected.astype(wide))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", BFLOAT16, "f4", "c16"])
@pytest.mark.parametrize(
    "formula",
    [
        np.abs,
        np.sqrt,
        np.tanh,
        np.nan_to_num,
        np.copy,
        lambda x: x * 2.5,
        lambda x: x > 3,
        lambda x: np.power(x, 3),
        lambda x: np.round(x, 1) if x.dtype != bool else x,
        lambda x: np.clip(x, -3, 1000),
        lambda x: np.clip(x, 1, None),
        lambda x: np.round(x) if x.dtype != bool else x,
        lambda x: np.isclose(x, 20, atol=np.inf),
        lambda x: np.where(x, x, 1),
        lambda x: np.isclose(x, 20, 0.5, equal_nan=True),
    ],
)
def test_the_bits_are_numpys(formula, dtype):
    x = numbers(dtype)
    assert_values(formula(tensor(x)), formula(x))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        pair.split(">")
        for pair in [
            "f8>f2",
            "f4>c16",
            "c16>c8",
            "c8>?",
            "f4>?",
            "f8>i2",
            "f4>u4",
            "i8>?",
            "u1>i4",
            "i8>u1",
        ]
    ],
)
def test_casts(source, target):
    x = numbers(source)
    if np.dtype(target).kind in "iu":
        x = np.abs(np.nan_to_num(x, posinf=0, neginf=0))
    if target == "f2":
        x[:2] = 1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40  # rounding twice would move these
    assert_values(tensor(x).astype(target), x.astype(target))


@pytest.mark.parametrize("shape", [(701, 1, 1), (5,), (3, 1), (701, 3, 1), (701, 3, 5)])
def test_dense_axes_broadcast(shape):
    x, y = numbers("f4", (700, 3, 5)), np.asfortranarray(numbers("f8", shape, 1) + 0.5)
    assert_values(tensor(x) * y, x * (y[:700] if len(y) == 701 else y))


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x,
        lambda x: x.astype(np.longdouble),
        lambda x: x.astype("u8"),
        lambda x: np.longdouble(2) * x,
        lambda x: np.asarray(x) + 1,
        lambda x: x + np.size(x),
        np.add.accumulate,
    ],
)
def test_numpy_computes_a_formula_that_has_no_steps(formula):
    x = np.arange(1.0, LENGTH)
    assert trace(formula, 1, Input(x.dtype, 1)) is None
    np.testing.assert_array_equal(arrays.evaluate(formula, x), formula(x), strict=True)


def test_a_formula_that_branches_on_its_elements_is_left_to_numpy():
    with pytest.raises(ValueError, match="ambiguous"):
        arrays.evaluate(lambda x: x + 1 if x > 0 else x - 1, np.ones(LENGTH))


def test_errors_are_reported_as_numpy_is_told_to():
    x = np.ones(LENGTH)
    x[7000], x[9000] = 0, -1
    with pytest.warns(RuntimeWarning) as caught:
        np.log(tensor(x))
    assert {str(w.message).split()[0] for w in caught} == {"divide", "invalid"}
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        np.sqrt(tensor(x))
    with pytest.raises(ValueError, match="negative"):
        2 ** tensor(x.astype(int))
    with pytest.raises(OverflowError):
        tensor(x.astype("i1")) + 1000
    assert (tensor(x.astype("i1")) < 1000).values.all()


def test_numpy_lends_its_loops():
    assert trace(np.log1p, 1, Input(np.dtype("f4"), 1)) is not None


def test_numpy_computes_where_it_lends_no_loop(monkeypatch):
    monkeypatch.setattr(steps, "_CAPSULE", b"the name of another layout")
    monkeypatch.setattr(steps, "ufunc_loop", steps.ufunc_loop.__wrapped__)
    with pytest.raises(ValueError, match="name"):
        steps.ufunc_loop(np.hypot, (np.dtype("f8"),) * 3)
    x = np.arange(1.0, LENGTH)
    assert_values(np.hypot(tensor(x), 0.123), np.hypot(x, 0.123))


def test_numbers_that_compare_equal_are_told_apart():
    a = tensor(np.ones(LENGTH, "i1"))
    assert [np.maximum(a, x).dtype for x in (1, 1.0, True)] == ["i1", "f8", "i1"]
    for zero, sign in ((0.0, 1), (-0.0, -1)):
        result = np.copysign(a + 1, zero)
        assert (result.values[-1], result.fill_value) == (2 * sign, sign)
