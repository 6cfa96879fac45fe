"""Every dtype through every product: NumPy's promotion, wrapping and accumulation."""

import numpy as np
import pytest
from oracle import BFLOAT16, DTYPES, assert_same, dense, make, small_numbers, stored

import sparsa

HALVES = [np.dtype("f2"), BFLOAT16]


def product(x, y):
    """NumPy's, which for bfloat16 would be float32."""
    return (x @ y).astype(x.dtype)


def assert_every_product(a, x, expected):
    """`a @ x` through each kernel: with `x` a matrix, a vector or sparse, and under a mask."""
    mask = make(np.random.default_rng(0), expected.shape, density=0.8).pattern
    b = sparsa.from_dense(x)
    assert_same(a @ x, expected)
    assert_same(a @ x[:, 0], expected[:, 0])
    assert_same(a @ b, expected)
    for operands in [(dense(a), x), (a, b)]:
        assert_same(sparsa.matmul(*operands, mask=mask).values, expected[tuple(mask.coords)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_product(dtype):
    rng = np.random.default_rng(0)
    a, x = make(rng, (9, 21), dtype), small_numbers(rng, (21, 5), dtype)
    if dtype.kind in "iu":
        # Large enough to wrap, and to lose digits on any detour through floats.
        info = np.iinfo(dtype)
        x = rng.integers(info.min, info.max, x.shape, dtype)
    assert_every_product(a, x, product(dense(a), x))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sums_and_duplicates(dtype):
    rng = np.random.default_rng(0)
    a, b = make(rng, (4, 5), dtype), make(rng, (4, 5), dtype)
    coords, values = np.hstack([a.coords, b.coords]), np.concatenate([a.values, b.values])
    assert_same(sparsa.coo(coords, values, a.shape), dense(a) + dense(b))
    assert_same(a + b, dense(a) + dense(b))
    assert_same(a * b, dense(a) * dense(b))
    assert_same(a * 2, dense(a) * 2)
    np.testing.assert_array_equal(stored(a + b), stored(a) | stored(b))


@pytest.mark.parametrize(
    ("left", "right"),
    [("?", "i1"), ("u1", "i1"), ("u8", "i8"), ("i2", "f2"), ("i4", "f4"), ("f8", "c8"), ("q", "l")],
)
def test_mixed_dtypes_promote(left, right):
    rng = np.random.default_rng(0)
    for first, second in [(left, right), (right, left)]:
        a, x = make(rng, (9, 21), first), small_numbers(rng, (21, 5), second)
        assert_every_product(a, x, dense(a) @ x)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_half_precision_accumulates_in_float32(dtype):
    # Adding ones in float16 stalls at 2048, and in bfloat16 at 256.
    a, x = sparsa.from_dense(np.ones((2, 8192), dtype)), np.ones((8192, 5), dtype)
    assert_every_product(a, x, np.full((2, 5), 8192, dtype))
    assert sparsa.coo(np.zeros((1, 8192), int), x[:, 0]).values.tolist() == [8192]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_half_precision_number_is_read_and_rounded_rightly(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    a = sparsa.diags(np.full(len(x), 1.5, dtype))
    expected = (x.astype("f4") * 1.5).astype(dtype)
    np.testing.assert_array_equal((a @ x).astype("f4"), expected.astype("f4"))


def test_many_true_terms_do_not_wrap_to_false():
    a, x = sparsa.from_dense(np.ones((2, 512), bool)), np.ones((512, 5), bool)
    assert_every_product(a, x, np.ones((2, 5), bool))


def test_a_dense_operand_may_be_byte_swapped_or_unaligned():
    a, x = make(np.random.default_rng(0), (9, 21)), np.arange(105.0).reshape(21, 5)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    for odd in (x.astype(x.dtype.newbyteorder()), unaligned):
        assert_every_product(a, odd, dense(a) @ x)
