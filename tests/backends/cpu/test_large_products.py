"""Products large enough for threads, strips, split rows, reordered rows and wide accumulators.

Values are small whole numbers wherever the comparison is exact, so no order of summation matters.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import dense, make, small_numbers, stored

import sparsa

pytestmark = pytest.mark.usefixtures("several_threads")


def with_row_lengths(rng, lengths, columns, dtype="f8"):
    rows = np.repeat(np.arange(len(lengths)), lengths)
    values = small_numbers(rng, len(rows), dtype)
    return sparsa.coo([rows, rng.integers(0, columns, len(rows))], values, (len(lengths), columns))


def with_values(rng, structure):
    coords = np.nonzero(structure)
    return sparsa.coo(coords, small_numbers(rng, len(coords[0]), "f8"), structure.shape)


def times(a, x):
    """`a @ x` entry by entry, for a matrix that is too large to make dense."""
    result = np.zeros((a.shape[0], *x.shape[1:]), x.dtype)
    np.add.at(result, a.coords[0], (a.values * x[a.coords[1]].T).T)
    return result


MATRICES = {
    "uniform": lambda rng: make(rng, (700, 600), density=0.1),
    "half dense": lambda rng: make(rng, (300, 400)),
    "banded": lambda rng: sparsa.diags([1.0, -2, 3, 1, 2], [-40, -1, 0, 1, 40], shape=(900, 900)),
    "mesh": lambda rng: with_values(
        rng, np.kron(stored(make(rng, (150, 200), density=0.05)), np.ones((3, 6)))
    ),
    "power law": lambda rng: with_row_lengths(rng, np.minimum(rng.zipf(1.6, 900) - 1, 2000), 800),
    "long rows": lambda rng: with_row_lengths(rng, [3, 30_000, 0, 9000, 5000, 1, 40_000], 12_000),
    "mostly empty": lambda rng: with_row_lengths(rng, 400 * (rng.random(1000) < 0.05), 900),
}


@pytest.fixture(scope="module", params=MATRICES)
def matrix(request):
    return MATRICES[request.param](np.random.default_rng(0))


@pytest.mark.parametrize("width", [(), (7,), (64,)], ids=str)
def test_dense_on_either_side(matrix, width):
    rng, full = np.random.default_rng(1), dense(matrix)
    x, y = (small_numbers(rng, (n, *width), "f8") for n in matrix.shape[::-1])
    a = sparsa.coo(matrix.coords, matrix.values, matrix.shape)
    # A pattern may choose another method once it has been used.
    for _ in range(3):
        assert_array_equal(a @ x, full @ x)
        assert_array_equal(a.mT @ y, full.T @ y)
        assert_array_equal(y.T @ a, y.T @ full)
        assert_array_equal(x.T @ a.mT, x.T @ full.T)


@pytest.mark.parametrize("width", [7, 64])
def test_sampled_product(matrix, width):
    rng = np.random.default_rng(1)
    x, y = (small_numbers(rng, (n, width), "f8") for n in matrix.shape)
    expected = np.where(stored(matrix), x @ y.T, 0)
    assert_array_equal(dense(sparsa.matmul(x, y.T, mask=matrix)), expected)
    assert_array_equal(dense(sparsa.matmul(y, x.T, mask=matrix.mT)), expected.T)


def test_sparse_on_both_sides(matrix):
    rng = np.random.default_rng(1)
    other = make(rng, (matrix.shape[1], 150), density=0.03)
    for a, b in [(matrix, other), (other.mT, matrix.mT), (matrix, matrix.mT)]:
        product, expected = a @ b, dense(a) @ dense(b)
        structure = stored(a).astype("f4") @ stored(b).astype("f4")
        assert_array_equal(product.coords, np.nonzero(structure))
        assert_array_equal(dense(product), expected)
        assert a.pattern @ b.pattern == product.pattern
        mask = make(rng, product.shape, density=0.1)
        assert_array_equal(sparsa.matmul(a, b, mask=mask).values, expected[stored(mask)])


def test_sum_and_transpose(matrix):
    other = make(np.random.default_rng(1), matrix.shape, density=0.05)
    total = sparsa.add(matrix, other, alpha=2, beta=-1)
    assert_array_equal(total.coords, np.nonzero(stored(matrix) | stored(other)))
    assert_array_equal(dense(total), 2 * dense(matrix) - dense(other))
    assert_array_equal((matrix * other).coords, np.nonzero(stored(matrix) & stored(other)))
    assert_array_equal(matrix.mT.coords, np.nonzero(stored(matrix).T))
    assert_array_equal(matrix.mT.values, dense(matrix).T[stored(matrix).T])


@pytest.mark.parametrize(
    ("dtype", "widths"),
    [("f4", range(1, 301)), ("f8", [1, 9, 65, 129, 257, 300]), ("c16", [3, 100, 300])],
)
def test_every_width(dtype, widths):
    rng = np.random.default_rng(0)
    a = make(rng, (60, 50), dtype, density=0.3)
    full, (i, j) = dense(a), a.coords
    for width in widths:
        x, y = small_numbers(rng, (50, width), dtype), small_numbers(rng, (60, width), dtype)
        # A guard row on each side shows a store that strays.
        room = np.full((62, width), np.nan, dtype)
        sparsa.matmul(a, x, out=room[1:-1])
        assert_array_equal(room[1:-1], full @ x, f"width {width}")
        assert np.isnan(room[[0, -1]]).all()
        assert_array_equal(sparsa.matmul(y, x.T, mask=a).values, (y @ x.T)[i, j], f"width {width}")


@pytest.mark.parametrize("width", [1, 7, 64])
def test_absent_zeros_never_meet_their_nan_neighbours(width):
    rng = np.random.default_rng(0)
    a = make(rng, (400, 600), density=0.2)
    a = a.with_values(a.values * (a.coords % 2).all(axis=0)).prune()
    x, y = (small_numbers(rng, (n, width), "f8") for n in (600, 400))
    expected = dense(a) @ x, dense(a).T @ y, (y @ x.T)[stored(a)]
    x[::2] = y[::2] = np.nan
    for _ in range(3):
        assert_array_equal(a @ x, expected[0])
        assert_array_equal(a.mT @ y, expected[1])
        assert_array_equal(sparsa.matmul(y, x.T, mask=a).values, expected[2])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("width", [(), (7,), (64,)], ids=str)
def test_short_uneven_rows_give_the_same_bits_every_time(width, transposed):
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 7, 20_000)
    lengths[[5, 17_000]] = 6000
    a = with_row_lengths(rng, lengths, 20_000)
    a = a.with_values(rng.normal(size=a.nnz))
    a, x = a.mT if transposed else a, rng.normal(size=(20_000, *width))
    first, *later = [a @ x for _ in range(4)]
    np.testing.assert_allclose(first, times(a, x), atol=1e-10)
    assert [result.tobytes() == first.tobytes() for result in later] == [True] * 3


@pytest.mark.parametrize("columns", [150_000, 5_000_000, 2**31 + 5, 2**50])
def test_very_wide_sparse_product(columns):
    rng = np.random.default_rng(0)
    a = with_row_lengths(rng, rng.choice([0, 1, 3, 60], 200), 300)
    narrow = make(rng, (300, 2000), density=0.04)
    places = np.sort([0, *rng.choice(columns - 2, 1998, replace=False) + 1, columns - 1])
    b = sparsa.coo([narrow.coords[0], places[narrow.indices]], narrow.values, (300, columns))
    i, j = np.nonzero(stored(a).astype("f4") @ stored(narrow).astype("f4"))
    product = a @ b
    assert_array_equal(product.coords, [i, places[j]])
    assert_array_equal(product.values, (dense(a) @ dense(narrow))[i, j])
    assert_array_equal(sparsa.matmul(a, b, mask=product).values, product.values)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_ragged_and_broadcast_batches(dtype):
    rng = np.random.default_rng(0)
    density = np.array([0, 0.5, 0.02, 0, 0.2, 0])[:, None, None]
    a = make(rng, (6, 150, 150), dtype, density=density)
    x, b = small_numbers(rng, (2, 6, 150, 7), dtype), make(rng, (150, 150), dtype, density=0.1)
    for view, full in [(a, dense(a)), (a.mT.conj(), dense(a).mT.conj())]:
        assert_array_equal(view @ x, full @ x)
        assert_array_equal(view @ x[0, 0], full @ x[0, 0])
        assert_array_equal(x.mT @ view, x.mT @ full)
        assert_array_equal(dense(view @ a), full @ dense(a))
        assert_array_equal(dense(b @ view), dense(b) @ full)
        sampled = sparsa.matmul(x, x.mT, mask=view)
        assert_array_equal(dense(sampled), np.where(stored(view), x @ x.mT, 0))
    assert_array_equal(b @ x, dense(b) @ x)


@pytest.mark.parametrize("width", [(), (7,)], ids=str)
@pytest.mark.parametrize("shift", [0, 1, 300])
@pytest.mark.parametrize("sparse_first", [True, False])
def test_out_may_overlap_the_dense_operand(sparse_first, shift, width):
    rng = np.random.default_rng(0)
    a, room = make(rng, (600, 600), density=0.1), small_numbers(rng, (900, *width), "f8")
    x, out = room[:600], room[shift : shift + 600]
    expected = dense(a) @ x
    if sparse_first:
        sparsa.matmul(a, x, out=out)
    else:
        sparsa.matmul(x.T, a.mT, out=out.T)
    assert_array_equal(out, expected)


def test_out_may_overlap_the_sparse_operand():
    rng = np.random.default_rng(0)
    a, x = make(rng, (600, 600), density=0.1), small_numbers(rng, (600, 7), "f8")
    expected = dense(a) @ x
    assert_array_equal(sparsa.matmul(a, x, out=a.values[-4200:].reshape(600, 7)), expected)
    expected = dense(a) @ dense(a)
    assert sparsa.matmul(a, a, out=a) is a
    assert_array_equal(dense(a), expected)


def like_rows(rng, kind, dtype, size=None):
    """Enough entries for rows that repeat or shift their columns to go several at a time."""
    if kind == "mesh":
        nodes = stored(make(rng, (150, 200), density=0.05))
        structure = np.repeat(np.repeat(nodes, rng.integers(1, 6, 150), 0), 3, 1)
    else:
        offsets = {"stencil": [-40, -1, 0, 1, 40], "band": range(-35, 36), "four": [0, 1, 2, 3]}[
            kind
        ]
        size = size or 12_000 // len(offsets) + 400
        structure = sparsa.diags([True] * len(offsets), offsets, shape=(size, size + 3)).to_dense()
        structure[rng.integers(0, size, size // 400)] = False
    coords = np.nonzero(structure)
    return sparsa.coo(coords, rng.normal(size=len(coords[0])).astype(dtype), structure.shape)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", ["mesh", "stencil", "band", "four"])
def test_like_rows_give_the_same_bits_every_time(kind, dtype):
    rng = np.random.default_rng(0)
    a = like_rows(rng, kind, dtype)
    x = rng.normal(size=a.shape[1]).astype(dtype)
    x[[50, 300]], a.values[[1000, 5000]] = np.nan, np.inf
    first, *later = [a @ x for _ in range(3)]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(first, times(a, x), atol=1e-4)
    for result in later:
        assert_array_equal(result, first)


def assert_sparse_product(a, b):
    expected = a.to_scipy() @ b.to_scipy()
    expected.sort_indices()
    product = a @ b
    assert_array_equal(product.indptr, expected.indptr)
    assert_array_equal(product.indices, expected.indices)
    assert_array_equal(product.values, expected.data)
    assert a.pattern @ b.pattern == product.pattern


def test_rows_that_a_sample_misjudges():
    """Most rows of the product are narrow and share columns; a stretch of them is neither."""
    rng, n = np.random.default_rng(0), 4000
    a = sparsa.diags([1.0, 2, 3, 1, 2, 1], range(6), shape=(n, n))
    rows = np.repeat(np.arange(n), 6)
    columns = rows + np.tile(np.arange(6), n)
    for start in (0, 700, 2100, 3900):
        odd = (start <= rows) & (rows < start + 20)
        extra = np.repeat(rows[odd], 20), rng.integers(0, 500_000, 20 * odd.sum())
        assert_sparse_product(a, sparsa.coo(np.hstack([[rows, columns], extra]), 1.0, (n, 500_000)))


@pytest.mark.parametrize("special", [1, np.inf])
def test_a_crowded_operand_keeps_its_absent_zeros(special):
    rng = np.random.default_rng(0)
    a, b = make(rng, (40, 3000), density=0.3), make(rng, (3000, 53), density=0.15)
    a, b = (x.with_values(np.abs(x.values) + 1) for x in (a, b))
    a.values[7], b.values[[5, 900]] = special, np.inf
    b = b * sparsa.from_dense(np.arange(53) % 7 > 0)
    assert_sparse_product(a, b)
    assert_sparse_product(a.mT.copy().mT, b.mT.copy().mT)


@pytest.mark.parametrize(("dtype", "width"), [("f4", 7), ("c8", 3), ("i4", 2), ("f8", 64)])
def test_many_uneven_rows_take_nothing_from_the_next(dtype, width):
    rng = np.random.default_rng(0)
    a = with_row_lengths(rng, rng.integers(0, 10, 32_000) * (np.arange(32_000) > 5), 32_000, dtype)
    # Each row keeps near the diagonal, as in a mesh.
    i, j = a.coords
    a = sparsa.coo([i, (i + j % 20) % 32_000], a.values, a.shape)
    x = small_numbers(rng, (32_000, width), dtype)
    if x.dtype.kind == "f":
        a.values[::97], x[::89] = np.nan, np.nan
    assert_array_equal(a @ x, times(a, x))
    assert_array_equal(a.mT @ x, times(a.mT, x))


@pytest.mark.parametrize(("reach", "dtype", "width"), [(25, "f4", 256), (70, "f8", 192)])
def test_a_wide_band_times_rows_that_would_clash_in_the_cache(reach, dtype, width):
    rng = np.random.default_rng(0)
    a = with_values(rng, abs(np.subtract.outer(range(400), range(400))) <= reach).astype(dtype)
    x = small_numbers(rng, (2, 400, 2 * width), dtype)[..., ::2]
    assert_array_equal(a @ x[0], dense(a) @ x[0])
    assert_array_equal(a.mT @ x, dense(a).T @ x)


def test_a_matrix_of_mostly_empty_rows():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 7, 200_000) * (rng.random(200_000) < 0.07)
    lengths[[0, 5000, -1]] = 0, 30_000, 0
    a, x = with_row_lengths(rng, lengths, 20_000), small_numbers(rng, 20_000, "f8")
    assert_array_equal(a @ x, times(a, x))
    assert_array_equal(x @ a.mT.copy(), times(a, x))


@pytest.mark.parametrize("columns", [[0, 1, 2], [1, 0, 2]])
def test_a_diagonal_scales_only_stored_entries(columns):
    d = sparsa.coo([range(3), columns], [np.inf, 2, 3], (3, 3))
    a = sparsa.from_dense([[0, 1, 0], [2, 0, 3], [0, 0, 0]])
    assert_sparse_product(d, a)
    assert_sparse_product(a, d)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("left", "right"), [("stencil", "four"), ("four", "band")])
def test_a_product_of_shifted_rows(left, right, dtype):
    rng = np.random.default_rng(0)
    a, b = (like_rows(rng, kind, dtype, 2600) for kind in (left, right))
    a, b = (x.with_values(np.ceil(np.abs(x.values))) for x in (a[:, :-3], b))
    a.values[3000], b.values[5000] = np.inf, np.nan
    assert_sparse_product(a, b)


@pytest.mark.parametrize("columns", [16, 53])
def test_a_crowded_operand_is_never_made_dense(columns, peak_bytes):
    rng, rows = np.random.default_rng(0), 1_000_000 // columns
    a, b = make(rng, (24, rows), density=0.5), make(rng, (rows, columns), density=0.6)
    a, b = (x.with_values(np.abs(x.values) + 1) for x in (a, b))
    assert_sparse_product(a, b)
    assert peak_bytes(lambda: a @ b) < 8 * b.size


def test_a_crowded_operand_and_mostly_empty_rows_take_little_memory(peak_bytes):
    rng = np.random.default_rng(0)
    a = sparsa.pad(make(rng, (200, 1000), density=0.9), ((0, 19_800), (0, 0)))
    a, b = (x.with_values(np.abs(x.values) + 1) for x in (a, make(rng, (1000, 4000), density=0.1)))
    assert_sparse_product(a, b)
    assert peak_bytes(lambda: a @ b) < 3 * (a @ b).nbytes
