"""Results that cannot fit are refused, and recycled memory is never still in use."""

import numpy as np
import pytest
from oracle import dense, make

import sparsa

N = 2**20  # a square of this side takes terabytes
HUGE = sparsa.coo([[1], [2]], [1.0], (2**45, 3))


def line(shape):
    return sparsa.from_dense(np.ones(shape))


TOO_LARGE = {
    "to_dense": lambda: HUGE.to_dense(),
    "to_dense beyond 64 bits": lambda: sparsa.zeros((2**62, 2**62)).to_dense(),
    "indptr": lambda: HUGE.indptr,
    "nnz_per_batch": lambda: sparsa.zeros((2**45, 2, 2)).nnz_per_batch,
    "times a vector": lambda: HUGE @ np.ones(3),
    "times a matrix": lambda: HUGE @ np.ones((3, 2)),
    "transposed": lambda: np.ones(3) @ HUGE.mT.copy(),
    "dense outer product": lambda: sparsa.zeros((N, 1)) @ np.ones((1, N)),
    "product with a fill": lambda: (HUGE + 1) @ sparsa.eye(3),
    "plus dense": lambda: HUGE + np.ones(3),
    "broadcast": lambda: HUGE + line(3),
    "broadcast product": lambda: line((N, 1)) * line((1, N)),
    "dense blocks": lambda: sparsa.from_dense(HUGE.mT, sparse_ndim=1),
    "eye": lambda: sparsa.eye(2**45),
    "random": lambda: sparsa.random((N, N), 0.5),
}


@pytest.mark.parametrize("call", TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_result_that_cannot_fit_is_refused_with_its_size(call):
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB \([\d,]+ bytes\)"):
        call()


@pytest.fixture
def little_memory(monkeypatch):
    """The system reports 100 MiB free."""
    import psutil

    memory, swap = psutil.virtual_memory(), psutil.swap_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory._replace(available=100 << 20))
    monkeypatch.setattr(psutil, "swap_memory", lambda: swap._replace(free=0))


@pytest.mark.usefixtures("little_memory")
def test_a_product_beyond_2_to_the_31_entries_is_counted_and_refused_first(peak_bytes):
    a, b = line((50_000, 1)), line((1, 50_000))

    def multiply():
        with pytest.raises(MemoryError, match="2,500,000,000 entries"):
            a @ b

    assert peak_bytes(multiply) < 50 << 20


SIDE = 5000  # a square of float64 with this side takes 200 MB, and 300 MB with its indices
ONES, ROW, UNIT = np.ones(SIDE), line(SIDE), sparsa.eye(SIDE)
JUST_TOO_LARGE = {
    "outer": lambda: np.outer(ROW, ROW),
    "outer of dense vectors": lambda: sparsa.outer(np.ones(2 * SIDE), ONES),
    "outer with a dense vector": lambda: np.outer(ONES, ROW),
    "broadcast sum": lambda: ROW[:, None] + ROW,
    "broadcast_to": lambda: np.broadcast_to(ROW, (SIDE, SIDE)),
    "tril": lambda: np.tril(UNIT + 1),
    "triu": lambda: np.triu(UNIT + 1, -SIDE),
    "join": lambda: np.vstack([UNIT, np.broadcast_to(1.0, UNIT.shape)]),
    "join of fills": lambda: np.vstack([UNIT, UNIT + 1]),
    "rows": lambda: ROW[None][np.zeros(SIDE, int)],
    "columns": lambda: ROW[:, None][:, np.zeros(SIDE, int)],
    "repeat": lambda: ROW[None].repeat(SIDE, 0),
    "assignment": lambda: UNIT.copy().__setitem__(..., 1),
    "setdiag": lambda: sparsa.zeros((SIDE**2,) * 2).setdiag(1),
    "diags": lambda: sparsa.diags([1.0] * 5, range(5), shape=(SIDE**2 // 5,) * 2),
    "tolist": UNIT.tolist,
}


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("call", JUST_TOO_LARGE.values(), ids=JUST_TOO_LARGE)
def test_the_refusal_comes_before_any_large_allocation(call, peak_bytes):
    def refused():
        with pytest.raises(MemoryError, match="needs"):
            call()

    assert peak_bytes(refused) < 50 << 20


PRODUCTS = {
    "sparse @ dense": lambda a, x: a @ x,
    "transposed": lambda a, x: a.mT @ x,
    "sampled": lambda a, x: sparsa.matmul(x, x.T, mask=a),
    "sparse @ sparse": lambda a, x: a @ a,
    "softmax": lambda a, x: sparsa.softmax(a),
}


@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_peak_memory_is_at_most_twice_the_inputs_plus_the_output(product, peak_bytes):
    # The square of this band has 30 times more scalar products than entries.
    a = sparsa.diags([1.0] * 61, range(-30, 31), shape=(5000, 5000))
    x = np.ones((5000, 7))
    output = product(a, x).nbytes
    fresh = sparsa.csr(a.indptr, a.indices, a.values, a.shape)
    assert peak_bytes(lambda: product(fresh, x)) <= 2 * (fresh.nbytes + x.nbytes + output)


def with_diagonal(a):
    a.setdiag(1)
    return a


REARRANGEMENTS = {
    "pad": lambda a: sparsa.pad(a, 2, "reflect"),
    "repeat rows": lambda a: a.repeat(2, 0),
    "repeat columns": lambda a: a.repeat(2, 1),
    "flip": sparsa.flip,
    "roll": lambda a: sparsa.roll(a, 1, 0),
    "setdiag": with_diagonal,
    "kron": lambda a: sparsa.kron(a, sparsa.eye(2, dtype="f4")),
}


@pytest.mark.parametrize("call", REARRANGEMENTS.values(), ids=REARRANGEMENTS)
def test_peak_memory_of_rearranging_entries(call, peak_bytes):
    a = sparsa.random((5000, 5000), 0.004, dtype="f4", rng=0)
    first, fresh = (sparsa.csr(a.indptr, a.indices, a.values, a.shape) for _ in range(2))
    limit = 2 * (fresh.nbytes + call(first).nbytes)
    assert peak_bytes(lambda: call(fresh)) <= limit


HOLDERS = {
    "the array": lambda result: result,
    "a slice": lambda result: result[5:9],
    "a view of a view": lambda result: result.T[::2].view("i8"),
    "a memoryview": lambda result: result.data,
    "an array over its buffer": lambda result: np.frombuffer(result),
    "a DLPack import": np.from_dlpack,
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_memory_that_a_view_holds_is_never_reused(hold):
    a, x = sparsa.eye(3000), np.ones((3000, 7))
    held = hold(a @ x)
    before = np.array(held)
    for scale in range(2, 6):
        assert not np.shares_memory(a @ (scale * x), held)
    np.testing.assert_array_equal(held, before)


def test_indices_outlive_their_tensor():
    rng = np.random.default_rng(0)
    a, b = (make(rng, (400, 400), density=0.05) for _ in "ab")
    held = (a @ a).indices[::2]
    before = held.copy()
    for _ in range(3):
        assert not np.shares_memory((b @ b).indices, held)
    np.testing.assert_array_equal(held, before)


def test_recycled_memory_leaves_no_trace_in_a_result():
    x = np.full((3000, 7), np.nan)
    for _ in range(3):
        assert np.isnan(sparsa.eye(3000) @ x).all()
        assert not (sparsa.zeros((3000, 3000)) @ x).any()
        assert not (sparsa.zeros((3000, 3000)).mT @ x).any()
        assert not sparsa.zeros((3000, 7)).to_dense().any()


def test_release_memory_frees_idle_blocks_alone(peak_bytes):
    a, x = sparsa.eye(30_000), np.ones((30_000, 7))
    live = 2 * a @ x
    sparsa.release_memory()
    assert peak_bytes(lambda: a @ x) >= x.nbytes
    np.testing.assert_array_equal(dense(live), 2 * x)
