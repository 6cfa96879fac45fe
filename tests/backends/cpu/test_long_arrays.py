"""Building, filtering and reshaping at sizes where kernels take over from NumPy."""

import ml_dtypes
import numpy as np
import pytest
from oracle import assert_same

import sparsa

SHAPE = (37, 41, 103)


def scattered(shape=SHAPE, dtype="f8", density=0.4):
    rng = np.random.default_rng(0)
    return (rng.integers(-40, 40, shape) * (rng.random(shape) < density)).astype(dtype)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "i8", "f8", "c8", "c16"])
def test_from_dense_stores_what_is_not_zero(dtype):
    x = scattered(dtype=dtype)
    if x.dtype.kind in "fc":
        x[0, 0, :3] = -0.0, np.nan, -np.inf
    a = sparsa.from_dense(x)
    assert np.array_equal(a.coords, x.nonzero())
    assert_same(a, x)


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", "f8"])
@pytest.mark.parametrize("threshold", [0.1, np.float64(0.1), 3, 1e300, np.inf])
def test_pruning_compares_alike_at_every_size(dtype, threshold):
    line = np.array([0, 0.1, -0.1, np.nan, 0.0999, 3, -3.1, np.inf, 0.11]).astype(dtype)
    starts, columns = np.arange(3001) * len(line), np.arange(len(line))
    few = sparsa.coo([columns], line).prune(threshold).indices
    many = sparsa.csr(starts, np.tile(columns, 3000), np.tile(line, 3000), (3000, len(line)))
    assert np.array_equal(many.prune(threshold).indices, np.tile(few, 3000))
    assert np.array_equal(many.prune(threshold).indptr, np.arange(3001) * len(few))


@pytest.mark.parametrize("shape", [(7, 2**21 + 1, 3**17), (2**31 + 11, 5, 2**27 - 1)])
def test_flat_positions_are_exact(shape):
    rng = np.random.default_rng(0)
    coords = [rng.choice([0, 1, n // 2, n - 1, *rng.integers(n, size=40)], 60_000) for n in shape]
    a = sparsa.coo(coords, 1.0, shape)
    line = a.reshape(-1)
    assert np.array_equal(line.indices, np.ravel_multi_index(a.coords, shape))
    assert line.reshape(shape).pattern == a.pattern


@pytest.mark.parametrize("dtype", ["i1", "f4", "c16"])
def test_a_large_dense_form_holds_the_fill(dtype):
    x = scattered((1001, 303), dtype) + 1
    assert np.array_equal(sparsa.from_dense(x, fill_value=1).copy().to_dense(), x)


def _assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


REARRANGEMENTS = {
    "flip": lambda x: np.flip(x, (0, -1)),
    "flip the last": lambda x: np.flip(x, -1),
    "roll": lambda x: np.roll(x, (5, -9), (0, -1)),
    "roll flat": lambda x: np.roll(x, 1000),
    "stack": lambda x: np.stack([x, x[::-1]], 1),
    "interleave": lambda x: np.stack([x, x[::-1]], -1),
    "concatenate": lambda x: np.concatenate([x, x[:3], x]),
    "side by side": lambda x: np.concatenate([x, x[..., 5:], x], -1),
    "repeat": lambda x: np.repeat(x, 3, -1),
    "pad": lambda x: np.pad(x, 2, "reflect"),
    "triangle": lambda x: np.triu(x, 3),
    "diagonal": lambda x: np.diagonal(x, -2),
    "steps": lambda x: x[::-2, 1::3],
    "columns": lambda x: x[3:, ..., np.arange(x.shape[-1]) % 3 > 0],
    "rows": lambda x: x[[30, 2, 2, -1], ..., 7:90],
    "elements": lambda x: x[tuple(np.random.default_rng(0).integers(-37, 37, (x.ndim, 20_000)))],
    "inserting": lambda x: _assigned(x, (slice(None, None, 9), ..., [4, 0, 4, -1]), 5),
    "clearing": lambda x: _assigned(x, (..., [4, 90, 4]), 0),
}


@pytest.mark.parametrize("name", REARRANGEMENTS)
@pytest.mark.parametrize("shape", [SHAPE, (700, 230)], ids=str)
def test_rearranging(shape, name):
    x = scattered(shape)
    a = sparsa.from_dense(x)
    for form in (a, sparsa.csr(a.indptr, a.indices, a.values, shape)):
        assert_same(REARRANGEMENTS[name](form), REARRANGEMENTS[name](x))


@pytest.mark.parametrize("shape", [(9000, 9000), (9000, 7000), (7000, 9000)])
def test_a_long_band(shape):
    offsets = [5, -8000, 0, -1, 6999, 9500]
    lengths = [max(0, min(shape[0] + min(k, 0), shape[1] - max(k, 0))) for k in offsets]
    diagonals = [np.arange(n) + 1.0 + k for k, n in zip(offsets, lengths, strict=True)]
    a = sparsa.diags(diagonals, offsets, shape=shape)
    assert a.nnz == sum(lengths)
    assert a.pattern == sparsa.Pattern(a.coords, shape)
    for k, diagonal in zip(offsets, diagonals, strict=True):
        assert np.array_equal(a.diagonal(k).values, diagonal)
    constant = sparsa.diags([1, 2, 3], [0, -1, 5], shape=shape)
    assert [{*constant.diagonal(k).values.tolist()} for k in (0, -1, 5)] == [{1}, {2}, {3}]


@pytest.mark.parametrize("nnz", [3, 40])
def test_random_positions_are_uniform(nnz):
    rng, draws = np.random.default_rng(0), 1500
    places = [sparsa.random(100, nnz=nnz, rng=rng).indices for _ in range(draws)]
    counts, mean = np.bincount(np.concatenate(places), minlength=100), draws * nnz / 100
    assert abs(counts - mean).max() < 4.5 * np.sqrt(mean)


def test_inserting_on_huge_axes():
    rng, shape = np.random.default_rng(0), (2**40, 2**40)
    old, new = rng.integers(60, size=(2, 9000)), rng.integers(70, size=(2, 500)) << [[0], [28]]
    a = sparsa.coo(old, True, shape).astype(float)
    expected = dict.fromkeys(zip(*old.tolist(), strict=True), 1.0)
    expected |= zip(zip(*new.tolist(), strict=True), range(2, 502), strict=True)
    a[tuple(new)] = np.arange(2, 502)
    found = zip(zip(*a.coords.tolist(), strict=True), a.values, strict=True)
    assert [*found] == sorted(expected.items())
