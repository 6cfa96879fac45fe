"""Matrix products against dense NumPy, over every kind of operand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    COMMON_DTYPES,
    absent_zeros,
    arrays,
    assert_same,
    broadcastable,
    dense,
    shapes,
    stored,
    tensors,
)

import sparsa


def terms(x, y):
    """Every scalar product of `x @ y`, with the summed axis last."""
    x = x[..., None, :] if x.ndim > 1 and y.ndim > 1 else x
    if y.ndim > 1:
        y = np.swapaxes(y, -1, -2)
        y = y[..., None, :, :] if x.ndim > 1 else y
    with np.errstate(all="ignore"):
        return x * y


def expected_product(a, b):
    """NumPy's product, in which an absent zero annihilates stored and dense numbers."""
    products = terms(dense(a), dense(b))
    annihilated = terms(absent_zeros(a), stored(b)) | terms(stored(a), absent_zeros(b))
    with np.errstate(all="ignore"):
        return np.sum(products, axis=-1, where=~annihilated, dtype=products.dtype)


@st.composite
def operands(draw, kinds, **options):
    batch = draw(shapes(max_rank=2))
    m, k, n = draw(shapes(3, 3))
    left = draw(st.sampled_from([(m, k), (k,), (*draw(broadcastable(batch)), m, k)]))
    right = draw(st.sampled_from([(k, n), (k,), (*draw(broadcastable(batch)), k, n)]))
    dense_options = {key: value for key, value in options.items() if key != "fills"}
    return [
        draw(tensors(shape, **options) if kind == "s" else arrays(shape, **dense_options))
        for kind, shape in zip(kinds, (left, right), strict=True)
    ]


KINDS = pytest.mark.parametrize("kinds", ["sd", "ds", "ss"])


@KINDS
@given(data=st.data())
def test_product_is_numpys(kinds, data):
    a, b = data.draw(operands(kinds, fills=True))
    sparse = kinds == "ss"
    if kinds == "sd":
        sparse = bool(a.dense_shape) and a.fill_value == 0
    elif kinds == "ds":
        sparse = len(b.dense_shape) >= min(b.ndim, 2) and b.fill_value == 0
    assert_same(a @ b, dense(a) @ dense(b), sparse=sparse)


@KINDS
@given(data=st.data())
@pytest.mark.filterwarnings("ignore:invalid value")
def test_absent_zero_stays_zero_against_inf_and_nan(kinds, data):
    a, b = data.draw(operands(kinds, dtypes=["f8"], fills=True, special=True))
    assert_same(a @ b, expected_product(a, b))


@given(data=st.data())
def test_pattern_of_a_product_follows_from_patterns(data):
    a, b = (sparsa.from_dense(stored(x)) for x in data.draw(operands("ss", dtypes=["?"])))
    product = (a * 0) @ (b * 0)
    np.testing.assert_array_equal(stored(product), dense(a) @ dense(b))
    assert product.pattern == a.pattern @ b.pattern


@pytest.mark.parametrize("kinds", ["dd", "sd", "ds", "ss"])
@given(data=st.data())
def test_masked_product(kinds, data):
    dtypes = [data.draw(st.sampled_from(COMMON_DTYPES))]
    a, b = data.draw(operands(kinds, dtypes=dtypes, fills=True))
    full = np.asarray(dense(a) @ dense(b))
    mask = data.draw(tensors(data.draw(broadcastable(full.shape)), dtypes=["?", "f8"]))
    result = sparsa.matmul(a, b, mask=mask)
    selected = dense(mask) if mask.dtype == bool else stored(mask)
    assert_same(result, np.where(selected, full, full.dtype.type(0)), sparse=True)
    np.testing.assert_array_equal(stored(result), np.broadcast_to(stored(mask), full.shape))
    assert result.fill_value == 0


@KINDS
@given(data=st.data())
def test_out_receives_the_product(kinds, data):
    a, b = data.draw(operands(kinds, dtypes=["f8", "f4"]))
    expected = np.asarray(dense(a) @ dense(b))
    out = np.full(expected.shape, np.nan, order=data.draw(st.sampled_from("CF")))
    assert sparsa.matmul(a, b, out=out) is out
    assert_same(out, expected.astype(float))


@KINDS
@given(data=st.data())
def test_gemm(kinds, data):
    a, b = data.draw(operands(kinds, dtypes=["f8", "i8"]))
    product = dense(a) @ dense(b)
    shape = data.draw(broadcastable(np.shape(product)))
    c = data.draw(tensors(shape, fills=True) | arrays(shape))
    assert_same(sparsa.gemm(a, b, c, alpha=2, beta=-0.5), 2 * product - 0.5 * dense(c))
    assert_same(sparsa.gemm(a, b, alpha=0.5), 0.5 * product)


def test_a_fill_loses_no_digits_to_a_large_stored_position():
    a = sparsa.coo([[0, 1], [0, 3]], [0.0, 2.0], (3, 4), fill_value=1)
    for large in (1e30, np.inf):
        x = np.array([large, 1, 2, 3])
        np.testing.assert_array_equal((a @ x)[1:], [large, large])
        np.testing.assert_array_equal((a @ x)[0], 6 if large < np.inf else np.nan)
