"""The kernels behind elementwise arithmetic, on inputs that fill their vectors and threads."""

import numpy as np
import pytest
from oracle import assert_same, dense, make, stored

import sparsa
from sparsa.backends.cpu.runtime import machine

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def ragged(rng, shape, dtype, density):
    """Rows from empty to full."""
    chosen = rng.random(shape) < density * rng.choice([0, 0.1, 1, 1, 4], (*shape[:-1], 1))
    return sparsa.asarray((chosen * rng.integers(1, 9, shape)).astype(dtype))


@pytest.mark.parametrize("blocks", [True, False])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "i1", "f2"])
@pytest.mark.parametrize(
    ("shape", "density"), [((90, 200), 0.3), ((900, 12), 0.2), ((40, 300, 20), 0.002)]
)
def test_two_patterns(shape, density, dtype, blocks, monkeypatch):
    monkeypatch.setattr(machine, "AVX512", machine.AVX512 and blocks)
    rng = np.random.default_rng(0)
    a, b = (ragged(rng, shape, dtype, density) for _ in "ab")
    x, y = dense(a), dense(b)
    assert_same((a + 1) - (b + 3), x - y - 2)
    assert_same(a * b, x * y)
    assert_same(a / b, x / y)
    np.testing.assert_array_equal(stored(a + b), stored(a) | stored(b))
    np.testing.assert_array_equal(stored(a * b), stored(a) & stored(b))


@pytest.mark.parametrize("step", [2**31 // 300, 2**40])
def test_columns_at_the_limits_of_their_dtype(step):
    rng = np.random.default_rng(1)
    a, b = (make(rng, (20, 300)) for _ in "ab")

    def stretched(t):
        columns = 300 * step - 1 - (299 - t.coords[1].astype(int)) * step
        return sparsa.coo([t.coords[0], columns], t.values, (20, 300 * step))

    for ufunc in (np.add, np.multiply, np.maximum):
        found, expected = ufunc(stretched(a), stretched(b)), stretched(ufunc(a, b))
        assert_same(ufunc(a, b), ufunc(dense(a), dense(b)))
        assert found.pattern == expected.pattern
        assert_same(found.values, expected.values)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u1", "f2", "?"])
def test_one_pattern(dtype):
    rng = np.random.default_rng(2)
    a = ragged(rng, (5, 151, 301), dtype, 0.5)
    x, b = dense(a), a.with_values(a.values[::-1])
    assert a.nnz > 2**16
    for found, expected in [(a * 3, x * 3), (a + b, x + dense(b)), (a > 2, x > 2), (a / 2, x / 2)]:
        assert found.pattern is a.pattern
        assert_same(dense(found), expected)
    for shape in [(5, 151, 1), (5, 1, 1), (151, 1), (301,), (5, 1, 301), x.shape]:
        factors = rng.integers(0, 5, shape).astype("f4")
        assert_same(dense(factors * a), factors * x)
        assert_same(dense(a / factors), np.where(x, x / factors, 0))


@pytest.mark.parametrize("lengths", [[160_000], [0, 5_000, 0, 140_000, 3, 14_997, 0]])
def test_threads_share_an_enormous_row(lengths):
    rng = np.random.default_rng(3)
    x, y = np.zeros((2, len(lengths), 200_000))
    for i, length in enumerate(lengths):
        x[i, rng.choice(200_000, length, replace=False)] = 1
    y[rng.random(y.shape) < 0.1] = 2
    a, b = sparsa.asarray(x), sparsa.asarray(y)
    assert_same(a + b, x + y)
    assert_same(a * b, x * y)


LINED_UP = {
    "number": lambda a, y: y,
    "one pattern": lambda a, y: a.with_values(np.full_like(a.values, y)),
    "two patterns": lambda a, y: sparsa.coo(np.nonzero(np.ones(a.shape)), y, a.shape),
    "rows": lambda a, y: np.full((len(a), 1), y),
    "columns": lambda a, y: np.full(a.shape[1], y),
}


@pytest.mark.parametrize("rows", [4, 2000])
@pytest.mark.parametrize("dtype", ["f8", "f2"])
@pytest.mark.parametrize("other", LINED_UP)
def test_errors_follow_errstate_at_any_size(other, dtype, rows):
    a, limits = ragged(np.random.default_rng(5), (rows, 100), dtype, 0.5), np.finfo(dtype)
    for error, ufunc, x, y in [
        ("divide", np.divide, 1, 0),
        ("over", np.multiply, limits.max, 2),
        ("over", np.add, limits.max, limits.max / 2),
        ("invalid", np.multiply, np.inf, 0),
        ("invalid", np.subtract, np.inf, np.inf),
        ("under", np.multiply, limits.smallest_subnormal, 0.25),
    ]:
        a.values[:], b = 1, LINED_UP[other](a, limits.dtype.type(y))
        a.values[-1] = x
        with np.errstate(all="ignore"):
            expected = ufunc(a, b)
        with np.errstate(**{error: "raise"}), pytest.raises(FloatingPointError, match=error):
            ufunc(a, b)
        with np.errstate(**{error: "warn"}), pytest.warns(RuntimeWarning, match=error):
            assert_same(dense(ufunc(a, b)), dense(expected))


@np.errstate(all="raise")
def test_what_is_absent_raises_no_error():
    a = ragged(np.random.default_rng(5), (2000, 100), "f8", 0.5)
    sums = a.sum(axis=1, keepdims=True)
    assert not sums.all()
    assert_same((a / sums).sum(axis=1), np.sign(sums[:, 0]))
    assert np.isinf((a * np.full((2000, 1), np.inf)).values).all()


@pytest.mark.parametrize("split", [1, 2])
@pytest.mark.parametrize(
    "call", [np.log, lambda a: 1 / a, lambda a: np.ones(2) / a, lambda a: (a + 1) // a]
)
def test_an_absent_zero_follows_errstate(call, split):
    a = sparsa.from_dense([[1.0, 2], [0, 0]], sparse_ndim=split)
    with np.errstate(all="ignore"):
        expected = call(dense(a))
        call(a)  # which must not be remembered as harmless
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert_same(dense(call(a)), expected)
    with np.errstate(all="raise"):
        with pytest.raises(FloatingPointError, match="divide by zero"):
            call(a)
        call(a[:1])


@np.errstate(all="raise")
def test_a_fill_raises_no_error_where_an_entry_stands():
    assert (np.array([0.0, 2]) ** sparsa.from_dense([1.0, -1], fill_value=-1)).tolist() == [0, 0.5]


@pytest.mark.parametrize("rows", [4, 2000])
@pytest.mark.parametrize("dtype", ["f8", "f2", "c8"])
def test_sums_follow_errstate(dtype, rows):
    a = sparsa.asarray(np.full((rows, 50), np.finfo(dtype).max, dtype))
    calls = [np.sum, np.nansum, lambda a: a.sum(0), lambda a: a.sum(1, initial=1)]
    calls += [lambda a: sparsa.from_dense(a, sparse_ndim=1).sum(1)]
    calls += [np.mean, lambda a: a.prod(1)] * (dtype == "f8")
    with np.errstate(all="raise"):
        for call in calls:
            with pytest.raises(FloatingPointError, match="overflow"):
                call(a)
        a.values[:] = 0
        a.values[0] = np.inf
        assert np.isinf(a.sum())
        a.values[1] = -np.inf
        with pytest.raises(FloatingPointError, match="invalid"):
            a.sum(1)
        a.values[1] = np.nan
        assert np.isnan(a.sum())


@pytest.mark.parametrize("rows", [4, 2000])
def test_norms_and_products_report_no_errors(rows):
    a = sparsa.asarray(np.full((rows, 50), 1e308))
    blocks, x = sparsa.from_dense(a, sparse_ndim=1), np.full((50, 2), 1e308)
    with np.errstate(all="raise"):
        results = [sparsa.norm(a), a @ sparsa.diags(x[:, 0]), sparsa.einsum("ij->i", a)]
        results += [a @ x, a.T @ a, blocks @ x, blocks.T @ a, sparsa.vdot(a, a), (a + 2) @ x]
    assert all(np.isinf(dense(result)).all() for result in results)


def test_memory_follows_the_result(peak_bytes):
    a, b = (sparsa.random((2000, 2000), 0.05, rng=seed) for seed in (0, 1))
    for call in (lambda: a + b, lambda: a * b, lambda: np.maximum(a, b), lambda: a * np.ones(2000)):
        result = call()
        assert peak_bytes(call) <= a.nbytes + b.nbytes + 2 * result.nbytes


@pytest.mark.parametrize("view", [np.s_[:, ::2], np.s_[::-1, :300]], ids=["strided", "reversed"])
def test_a_dense_operand_that_is_not_row_major(view):
    a, x = sparsa.random((300, 300), 0.1, rng=0), np.arange(180_000.0).reshape(300, 600)[view]
    for operand in (x, x.T):
        np.testing.assert_array_equal(operand - a, operand - a.to_dense())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("ufunc", [np.exp, np.log1p, np.tanh, np.sqrt, np.reciprocal])
def test_every_half_precision_number_gives_numpys_bits(ufunc, dtype):
    every = np.tile(np.arange(2**16, dtype=np.uint16), 2).view(dtype)
    a = sparsa.coo([np.arange(len(every))], every)
    with np.errstate(all="ignore"):
        found, expected = (x.astype("f4") for x in (ufunc(a).values, ufunc(every)))
    np.testing.assert_array_equal(found, expected)
