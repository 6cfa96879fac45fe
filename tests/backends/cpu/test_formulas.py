"""Elementwise work on values that are large enough to go block by block."""

import threading

import numpy as np
import pytest
import scipy.special
from oracle import BFLOAT16
from processes import run

import sparsa
from sparsa import tuning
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
    monkeypatch.setattr(tuning, "FORMULA_BLOCK", 2000)
    monkeypatch.setattr(tuning, "FORMULA_THREAD_ELEMENTS", 2000)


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


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "f8", "c16"])
def test_where_is_numpys(dtype):
    x, y = numbers(dtype), numbers("i2", seed=1)
    truth = y > 0
    for operands in [(x, y), (x, -0.0), (True, x), (1, 2), (x[::-1], y), (x[:1], y)]:
        for condition in (truth, y):
            expected = np.where(condition, *operands)
            result = arrays.evaluate(np.where, condition, *operands)
            assert (result.dtype, result.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize("ufunc", [np.add, np.divide, np.maximum])
@pytest.mark.parametrize("dtype", ["?", "i1", "f2", BFLOAT16, "f4", "c16"])
def test_two_tensors_on_one_pattern(ufunc, dtype):
    x, y = numbers(dtype), numbers(dtype, seed=1)
    a = tensor(x)
    for errors in ("ignore", "warn"):
        with np.errstate(all=errors):
            assert_values(ufunc(a, a.with_values(y)), ufunc(x, y))


def test_a_view_stays_a_view():
    x = numbers("c16")
    assert np.shares_memory(arrays.evaluate(np.real, x), x)


def test_several_results_and_operands_that_are_not_read():
    x = np.arange(1.0, LENGTH)
    np.testing.assert_array_equal(arrays.evaluate(np.divmod, x, 7), np.divmod(x, 7))
    assert arrays.evaluate(lambda x, y: -y, x[:, None], np.ones(2)).tolist() == [-1, -1]


callers = []


def noted(x):
    callers.append(threading.get_ident())
    return np.exp(x)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_blocks_stay_within_the_thread_count(threads):
    sparsa.set_num_threads(threads)
    callers.clear()
    before = threading.active_count()
    arrays.evaluate(noted, np.ones(100 * LENGTH))
    assert len(callers) > 100
    assert len(set(callers)) <= threads
    assert threading.active_count() == before


def test_a_forked_child_and_an_exit_handler_compute():
    script = """
        import atexit, os
        import numpy as np, sparsa
        a = sparsa.coo([np.arange(2**20)], -1.0)
        check = lambda: print(abs(a).values.min(), flush=True)
        check()
        atexit.register(check)
        if hasattr(os, "fork") and os.fork():
            os.wait()
            os._exit(0)
        check()
    """
    assert run(script, SPARSA_NUM_THREADS=3).split() == ["1.0"] * 3


def test_an_error_in_many_blocks_is_reported_once():
    with pytest.warns(RuntimeWarning, match="divide") as caught:
        arrays.evaluate(np.log, np.zeros(LENGTH))
    assert len(caught) == 1
    with np.errstate(all="raise", divide="ignore"):
        assert np.isneginf(arrays.evaluate(np.log, np.zeros(LENGTH))).all()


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


def test_numbers_that_compare_equal_are_told_apart():
    a = tensor(np.ones(LENGTH, "i1"))
    assert [np.maximum(a, x).dtype for x in (1, 1.0, True)] == ["i1", "f8", "i1"]
    for zero, sign in ((0.0, 1), (-0.0, -1)):
        result = np.copysign(a + 1, zero)
        assert (result.values[-1], result.fill_value) == (2 * sign, sign)


@pytest.mark.parametrize("place", range(500, LENGTH, 2000))
def test_the_error_state_of_scipy_is_followed_in_every_block(place):
    values = np.full(LENGTH, 3.5)
    values[place] = -1
    with scipy.special.errstate(all="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        scipy.special.gammaln(sparsa.from_dense(values, fill_value=2))


def test_a_result_of_objects_is_refused_as_it_is_for_a_small_tensor():
    with pytest.raises(TypeError, match="dtype object is not supported"):
        np.frompyfunc(abs, 1, 1)(sparsa.from_dense(np.ones(LENGTH)))


def test_dropping_imaginary_parts_warns_once():
    with pytest.warns(np.exceptions.ComplexWarning) as warnings:
        arrays.astype(np.ones(LENGTH, complex), np.dtype("f2"))
    assert len(warnings) == 1
