"""Dense NumPy as the oracle: strategies that draw tensors, and a strict comparison."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

import sparsa

HUGE = 2**40
QUOTIENTS = "divide", "truediv", "floor_divide", "floordiv", "divmod"
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = [*map(np.dtype, "?bhilBHILefdFD"), BFLOAT16]
# One of each kind. Each further dtype compiles its own kernels, so most properties draw from these.
COMMON_DTYPES = [np.dtype(code) for code in ("f8", "f4", "i8", "?", "c16")]


def small_numbers(rng, shape, dtype, special=False):
    """Whole numbers near 0, whose sums and products are exact; with `special`, also inf and NaN."""
    dtype = np.dtype(dtype)
    x = rng.integers(0 if dtype.kind in "ub" else -3, 2 if dtype.kind == "b" else 4, shape)
    if dtype.kind == "c":
        x = x + 1j * rng.integers(-3, 4, shape)
    x = np.asarray(x).astype(dtype)
    if special and (dtype.kind == "f" or dtype == BFLOAT16):
        odd = rng.choice([np.inf, -np.inf, np.nan], shape)
        x = np.where(rng.random(shape) < 0.1, odd, x).astype(dtype)
    return x


def make(rng, shape, dtype="f8", sparse_ndim=None, density=0.5, fill=0, special=False):
    """A random tensor, with stored zeros among its values."""
    split = len(shape) if sparse_ndim is None else sparse_ndim
    coords = np.argwhere(rng.random(shape[:split]) < density).T
    values = small_numbers(rng, (coords.shape[1], *shape[split:]), dtype, special)
    return sparsa.coo(coords, values, shape, fill_value=fill)


def shapes(min_rank=0, max_rank=4):
    lengths = st.sampled_from([2, 3, 1, 4, 2, 3, 5, 0])
    return st.lists(lengths, min_size=min_rank, max_size=max_rank).map(tuple)


def generators():
    return st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def tensors(draw, shape=None, dtypes=COMMON_DTYPES, fills=False, special=False, sparse_ndim=None):
    """Tensors of any split and density, in either index form, and lazy views among them."""
    shape = draw(shapes()) if shape is None else shape
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    ndim = len(shape)
    if sparse_ndim is None:
        sparse_ndim = draw(st.sampled_from([ndim, *range(ndim, -1, -1)]))
    choices = (
        [0, 1] + [2] * (dtype.kind != "b") + [np.nan, -np.inf] * (special and dtype.kind == "f")
    )
    fill = draw(st.sampled_from([0, *choices])) if fills else 0
    lazy = sparse_ndim == ndim >= 2 and draw(st.booleans())
    stored_shape = (*shape[:-2], shape[-1], shape[-2]) if lazy else shape
    density = draw(st.sampled_from([0.5, 0.2, 1, 0]))
    a = make(draw(generators()), stored_shape, dtype, sparse_ndim, density, fill, special)
    if sparse_ndim and draw(st.booleans()):
        a = sparsa.csr(a.indptr, a.indices, a.values, a.shape).with_values(
            a.values, fill_value=fill
        )
    a = a.mT if lazy else a
    return a.conj() if dtype.kind == "c" and draw(st.booleans()) else a


@st.composite
def arrays(draw, shape, dtypes=COMMON_DTYPES, special=False):
    """Dense arrays: row-major, column-major, strided or read-only."""
    x = small_numbers(draw(generators()), shape, draw(st.sampled_from(dtypes)), special)
    form = draw(st.sampled_from(["C", "F", "strided", "read-only"]))
    if form == "F" and x.ndim:
        x = np.asfortranarray(x)
    elif form == "strided" and x.ndim:
        x = np.repeat(x[..., ::-1], 2, axis=-1)[..., ::-2]
    x.flags.writeable = form != "read-only"
    return x


@st.composite
def broadcastable(draw, shape):
    """A shape that broadcasts to `shape`."""
    shape = shape[draw(st.sampled_from([0, *range(len(shape) + 1)])) :]
    return tuple(draw(st.sampled_from([n, n, 1])) for n in shape)


def dense(x):
    """The dense form, built from `coords` and `values` by NumPy alone."""
    if not sparsa.is_sparse(x):
        return np.asarray(x)
    result = np.full(x.shape, x.fill_value, x.dtype)
    if x.nnz:
        result[tuple(x.coords)] = x.values if x.sparse_ndim else x.values[0]
    return result


def stored(x):
    """Where `x` stores an element: everywhere, if it is dense."""
    if not sparsa.is_sparse(x):
        return np.ones(np.shape(x), bool)
    return dense(x.with_values(np.ones(x.values.shape, bool), fill_value=False))


def absent_zeros(x):
    """Where `x` is an absent zero: nowhere, unless it is a tensor with fill 0."""
    return ~stored(x) & (sparsa.is_sparse(x) and x.fill_value == 0)


def annihilated(name, operands):
    """Where the elementwise function `name` gives 0 on account of an absent zero, by the rules.

    Also returns the operands whose patterns confine the result.
    """
    shape = np.broadcast_shapes(*map(np.shape, operands))
    zeros, annihilating = np.zeros(shape, bool), []
    for x, other in (operands, operands[::-1]) if len(operands) == 2 else ():
        if not sparsa.is_sparse(x) or x.fill_value != 0:
            continue
        tensor = sparsa.is_sparse(other)
        if not tensor and not np.ndim(other):  # a plain number
            continue
        if name in ("multiply", "mul", "bitwise_and", "and_", "logical_and"):
            zeros |= ~stored(x) & stored(other)
            finite = not tensor or name == "logical_and" or np.isfinite(other.fill_value)
            annihilating += [x] * bool(finite)
        elif name in QUOTIENTS and x is operands[0] and (not tensor or other.shape != shape):
            zeros |= ~stored(x)
            annihilating.append(x)
    return zeros, annihilating


def assert_valid(a):
    """The invariants of a tensor and its pattern."""
    coords, split = a.coords, a.sparse_ndim
    assert all(type(n) is int for n in a.shape)
    assert a.pattern.shape + a.dense_shape == a.shape
    assert coords.shape == (split, a.nnz)
    assert a.values.shape == (a.nnz, *a.dense_shape)
    assert a.values.dtype == a.dtype == a.fill_value.dtype
    positions = list(map(tuple, coords.T.tolist()))
    assert positions == sorted(set(positions))
    assert all(0 <= i < n for p in positions for i, n in zip(p, a.shape, strict=False))
    index_arrays = [coords, a.indices]
    if split and (count := math.prod(a.shape[: split - 1])) < 10**6:
        index_arrays.append(a.indptr)
        rows = np.zeros(a.nnz, np.int64)
        for column, n in zip(coords[:-1], a.shape, strict=False):
            rows = rows * n + column
        assert a.indptr.tolist() == np.searchsorted(rows, np.arange(count + 1)).tolist()
        assert a.indices.tolist() == coords[-1].tolist()
    for indices in index_arrays:
        assert indices.dtype == (np.int32 if indices.max(initial=0) < 2**31 else np.int64)
        assert not indices.flags.writeable


def assert_same(actual, expected, sparse=None, rtol=None):
    """`actual` is valid and has the shape, dtype and values of `expected`; `sparse` is its type."""
    if sparse is not None:
        assert sparsa.is_sparse(actual) == sparse
    if sparsa.is_sparse(actual):
        assert_valid(actual)
    actual, expected = dense(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = 8 * float(ml_dtypes.finfo(actual.dtype).eps) if rtol is None else rtol
    wide = complex if actual.dtype.kind == "c" else float
    np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol=rtol, atol=rtol)


def huge():
    """Three entries on axes that no `indptr` could cover."""
    return sparsa.coo([[0, 5, HUGE - 1], [7, HUGE - 2, 3]], [1.0, 2.0, 3.0], (HUGE, HUGE))


def entries(a):
    """The stored values by position, for a tensor too large to make dense."""
    assert_valid(a)
    return dict(zip(map(tuple, a.coords.T.tolist()), a.values.tolist(), strict=True))


def densified(x):
    if isinstance(x, list | tuple):
        return type(x)(map(densified, x))
    return dense(x) if sparsa.is_sparse(x) else x


def agree(function, *args, sparse=None, **kwargs):
    """`function` gives what it gives on the dense forms, or raises the same kind of error."""
    try:
        expected = function(*densified(args), **{k: densified(x) for k, x in kwargs.items()})
    except (ValueError, TypeError, IndexError, ZeroDivisionError) as error:
        with pytest.raises(ValueError if isinstance(error, ValueError) else type(error)):
            function(*args, **kwargs)
        return
    found = function(*args, **kwargs)
    if isinstance(expected, list | tuple):
        assert type(found) is type(expected)
    else:
        found, expected = [found], [expected]
    for x, y in zip(found, expected, strict=True):
        assert not any(x is operand for operand in args if sparsa.is_sparse(operand))
        assert_same(x, y, sparse)
