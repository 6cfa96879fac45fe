"""Tensors as the blocks of Dask arrays, on the schedulers of one process."""

import pickle
import threading

import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed.protocol import deserialize, deserialize_bytes, serialize, serialize_bytes
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import BFLOAT16, assert_same, dense, make, shapes, small_numbers, tensors
from processes import run

import sparsa
from sparsa.dask import from_tensor

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RNG = np.random.default_rng(0)
A, B = make(RNG, (11, 9), density=0.3), make(RNG, (11, 9), density=0.3)
CUBE = make(RNG, (7, 5, 6), density=0.2)
V, W = RNG.normal(size=9), RNG.normal(size=(11, 3))

# Each runs on Dask arrays, on tensors for the type of its result, and on dense arrays.
OPERATIONS = {
    "add": lambda a, b: a + 2 * b,
    "multiply": lambda a, b: a * b,
    "fill": lambda a, b: np.exp(a) - b,
    "compare": lambda a, b: a > b,
    "cast": lambda a, b: a.astype(int),
    "where": lambda a, b: np.where(a > 0, a, b),
    "scale columns": lambda a, b: a * V,
    "scale rows": lambda a, b: a / (abs(a).sum(axis=1, keepdims=True) + 1),
    "by a reduction": lambda a, b: a - a.mean(),
    "with a tensor": lambda a, b: B * a + B,
    "slice": lambda a, b: a[2:9, 1::2],
    "reverse": lambda a, b: a[::-1],
    "row": lambda a, b: a[4],
    "element": lambda a, b: a[4, 2],
    "rows": lambda a, b: a[[7, 0, 7, 3]],
    "columns": lambda a, b: a[:, [8, 0, 2]],
    "mask": lambda a, b: a[a.sum(axis=1) > 0],
    "computed rows": lambda a, b: a[b.argmax(axis=1)],
    "new axis": lambda a, b: a[:, None],
    "transpose": lambda a, b: a.T,
    "reshape": lambda a, b: a.reshape(11, 3, 3),
    "concatenate": lambda a, b: np.concatenate([a, b]),
    "side by side": lambda a, b: np.concatenate([a, b], axis=1),
    "stack": lambda a, b: np.stack([a, b], axis=1),
    "zeros_like": lambda a, b: np.zeros_like(a),
    "vector": lambda a, b: a @ V,
    "transposed vector": lambda a, b: a.T @ W[:, 0],
    "vector first": lambda a, b: W[:, 0] @ a,
    "matrix": lambda a, b: a.T @ W,
    "matrix first": lambda a, b: W.T @ a,
    "normal": lambda a, b: a.T @ (a @ V),
    "sparse": lambda a, b: a @ b.T,
    "gram": lambda a, b: a.T @ b,
    "sparse tensor": lambda a, b: a @ B.T,
    "dot": lambda a, b: a.dot(V),
    "tensordot": lambda a, b: np.tensordot(a, b, axes=(0, 0)),
    "tensordot dense": lambda a, b: np.tensordot(a, W, axes=(0, 0)),
    "einsum": lambda a, b: np.einsum("ij,kj->ik", a, b),
}
REDUCTIONS = "sum prod min max any all mean var std nansum nanmean nanvar nanstd".split()  # noqa: SIM905


@pytest.mark.parametrize("chunks", [4, (4, 5)], ids=str)
@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(name, chunks):
    operation = OPERATIONS[name]
    result = operation(from_tensor(A, chunks), from_tensor(B, 3))
    assert isinstance(result, da.Array)
    expected = dense(operation(dense(A), dense(B)))
    assert_same(result.compute(), expected, sparsa.is_sparse(operation(A, B)), rtol=1e-12)


def test_rechunking_and_products_of_batches():
    x = from_tensor(CUBE, 2)
    assert_same(x.rechunk((7, 2, 4)).compute(), dense(CUBE), sparse=True)
    assert_same(x.transpose(2, 0, 1).compute(), dense(CUBE).transpose(2, 0, 1), sparse=True)
    expected = dense(CUBE) @ dense(CUBE).mT
    assert_same((x @ x.transpose(0, 2, 1)).compute(), expected, sparse=True)


@settings(max_examples=150)
@given(st.data(), st.sampled_from(REDUCTIONS), shapes(1, 3).filter(all), st.booleans())
def test_reduction(data, name, shape, keepdims):
    a = data.draw(tensors(shape, [np.dtype("f8")], fills=True, special=True))
    chunks = tuple(data.draw(st.integers(1, n)) for n in shape)
    axis = data.draw(st.sampled_from([None, *range(len(shape)), (0, -1)[: len(shape)]]))
    result = getattr(da, name)(from_tensor(a, chunks), axis, keepdims=keepdims, split_every=2)
    # Dask's own answer on dense blocks, which differs from NumPy's among infinities.
    expected = getattr(da, name)(da.from_array(dense(a), chunks), axis, keepdims=keepdims)
    result, expected = dask.compute(result, expected, scheduler="sync")
    assert sparsa.is_sparse(result) or type(result) is type(expected)
    assert_same(result, expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "i8", "c16"])
def test_moments_in_other_dtypes(dtype):
    a = make(np.random.default_rng(1), (11, 9), dtype)
    x = from_tensor(a, 4)
    assert_same(x.var(axis=0, ddof=1).compute(), dense(a).var(axis=0, ddof=1), False, rtol=1e-5)
    assert_same(x.mean(axis=1).compute(), dense(a).mean(axis=1), False, rtol=1e-5)


def test_higher_moments_and_a_large_mean():
    centred = dense(A) - dense(A).mean(axis=0)
    assert_same(da.moment(from_tensor(A, 4), 3, axis=0).compute(), (centred**3).mean(0), rtol=1e-12)
    assert_same((from_tensor(A, 4) + 1e9).var(axis=0).compute(), dense(A).var(axis=0), rtol=1e-6)


@pytest.mark.parametrize("a", [A, CUBE], ids=["matrix", "cube"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_argmax(a, axis):
    assert_same(from_tensor(a, 3).argmax(axis=axis).compute(), dense(a).argmax(axis=axis))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max"])
def test_reducing_one_of_three_huge_axes_stays_sparse(name):
    a = sparsa.coo([[0, 3, 5], [1, 1, 999_999], [2, 2, 7]], [1.0, 2.0, 4.0], (6, 10**6, 10**6))
    result = getattr(from_tensor(a, 1), name)(axis=0).compute()
    assert result.nnz == 2
    assert sparsa.allclose(result, getattr(a, name)(axis=0))


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x.var(axis=0),
        lambda x: da.std(x, axis=1),
        lambda x: np.nanvar(x, axis=0),
        lambda x: x.var(),
        lambda x: x.mean(axis=0),
        lambda x: x.max(axis=1),
        lambda x: x @ np.ones(x.shape[1]),
        lambda x: x.T @ np.ones((x.shape[0], 2)),
        lambda x: x @ x,
        lambda x: da.tensordot(x, x, axes=(0, 0)),
        lambda x: x.rechunk((-1, 5000)),
        lambda x: sparsa.dask.softmax(x, axis=0),
    ],
)
def test_no_block_becomes_dense(operation, peak_bytes):
    rng = np.random.default_rng(0)
    a = sparsa.coo(rng.integers(20_000, size=(2, 20_000)), rng.random(20_000), (20_000, 20_000))
    operation(from_tensor(a, 5000)).compute()  # compiles
    x = from_tensor(a, 5000)
    assert peak_bytes(operation(x).compute) < 12e6  # a dense block has 800e6


@settings(max_examples=60)
@given(tensors(fills=True), st.sampled_from([None, "40B", 1, 2, -1]))
def test_any_tensor_comes_back(a, chunks):
    assert_same(from_tensor(a, chunks).compute(scheduler="sync"), dense(a), sparse=True)


@pytest.mark.parametrize("rows", [10**3, 10**12])
def test_blocks_have_about_equal_entry_counts(rows):
    rng = np.random.default_rng(0)
    coords = (rows * rng.random(20_000) ** 2).astype(int), rng.integers(10**6, size=20_000)
    a = sparsa.coo(coords, np.ones(20_000), (rows, 10**6))
    x = from_tensor(a, f"{a.nbytes // 8 + 1}B")
    counts = [block.nnz for block in dask.compute(*x.to_delayed().flat)]
    assert (x.numblocks, sum(counts)) == ((8, 1), a.nnz)
    assert max(counts) < 1.1 * min(counts)


def test_later_writes_do_not_reach_the_blocks():
    a = A.copy()
    x = from_tensor(a, 4)
    a.values[:] = 7
    assert_same(x.compute(), dense(A))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: from_tensor(np.eye(3)), TypeError, "from_tensor.*dense"),
        (lambda: from_tensor(from_tensor(A)), TypeError, "already"),
        (lambda: from_tensor(A, 0), ValueError, "from_tensor: chunks is 0"),
        (lambda: from_tensor(A, "many"), ValueError, "from_tensor: chunks is 'many'"),
        (lambda: from_tensor(A, ((5, 5), (9,))), ValueError, "from_tensor: chunks"),
        (lambda: sparsa.dask.softmax(A), TypeError, "needs a Dask array"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        sparsa.softmax,
        sparsa.sum,
        sparsa.asarray,
        sparsa.to_dense,
        lambda x: sparsa.matmul(x, V),
        lambda x: sparsa.matmul(A.T, x),
        lambda x: sparsa.concatenate([A, x]),
    ],
)
def test_functions_refuse_a_dask_array_without_computing_it(call):
    x = from_tensor(A, 4).map_blocks(lambda _: 1 / 0, meta=A)
    with pytest.raises(TypeError, match="not gathered by accident"):
        call(x)


def test_operators_leave_a_dask_array_to_dask_and_functions_take_a_dense_one():
    x = from_tensor(B, 4)
    assert_same(np.multiply(A, x).compute(), dense(A) * dense(B), sparse=True)
    assert_same((A.T @ x).compute(), dense(A).T @ dense(B), sparse=True, rtol=1e-12)
    assert_same(sparsa.matmul(A, da.from_array(V, 4)), dense(A) @ V, rtol=1e-12)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("a", [A, A.mT, A + 1, (A + 1).mT], ids=["plain", "view", "fill", "both"])
def test_block_products_on_either_side(a, width):
    left, right = W[: a.shape[0], :width].T, W[: a.shape[1], :width]
    assert_same(np.matmul(a, right), dense(a) @ right, rtol=1e-12)
    assert_same(np.matmul(left, a), left @ dense(a), rtol=1e-12)


@pytest.mark.parametrize("chunks", [4, (4, 5)], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(chunks, axis):
    result = sparsa.dask.softmax(from_tensor(A, chunks), axis)
    assert result.npartitions >= 3
    assert_same(result.compute(), dense(sparsa.softmax(A, axis)), sparse=True)


def test_persisted_blocks_keep_their_plans_and_are_not_transposed():
    x = from_tensor(A, 4).persist()
    layouts = [block.pattern._csr for block in x.dask.values()]
    plans = []
    for _ in range(2):
        (x.T @ (x @ V)).compute()
        plans.append([layout.T.plans[V.dtype] for layout in layouts])
    assert plans[0] == plans[1]
    assert not any("indptr" in vars(layout.T) for layout in layouts)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [2, 11, 203])
def test_a_narrow_transposed_product_builds_no_transpose(dtype, width):
    a = make(np.random.default_rng(0), (300, 200), dtype)
    x, w = (
        from_tensor(a, 100).persist(),
        small_numbers(np.random.default_rng(1), (300, width), dtype),
    )
    assert_same((x.T @ w).compute(), dense(a).T @ w)
    assert_same((w.T @ x).compute(), w.T @ dense(a))
    assert width > 100 or not any(
        "indptr" in vars(block.pattern._csr.T) for block in x.dask.values()
    )


def test_a_long_column_keeps_the_digits_of_single_precision():
    n = 10**6
    a = sparsa.coo([np.arange(n), np.zeros(n, int)], np.full(n, 0.1, "f4"), (n, 2))
    product = (from_tensor(a, -1).T @ np.ones((n, 2), "f4")).compute()
    assert_same(product, np.array([[n / 10] * 2, [0] * 2], "f4"), rtol=1e-4)


def test_size():
    a = make(np.random.default_rng(0), (100, 100))
    assert a.nbytes <= sizeof(a) == sizeof(a.T) < a.nbytes + 200


def test_tokens_follow_content_alone():
    a = make(np.random.default_rng(0), (6, 6))
    before = tokenize(a)
    a.T @ np.ones((6, 2))
    same = a, a.copy(), pickle.loads(pickle.dumps(a)), sparsa.asarray(a.to_scipy())
    assert {tokenize(x, ensure_deterministic=True) for x in same} == {before}
    others = a, a.T, a * 2, a + 1, a.astype("f2"), a.astype(BFLOAT16), a.reshape(4, 9), a[::-1]
    others += (a.with_values(a.values, fill_value=1),)
    assert len({*map(tokenize, others)}) == len(others)


def test_serialising_copies_no_values_and_leaves_caches_behind():
    a = make(np.random.default_rng(0), (100, 100))
    a = sparsa.csr(a.indptr, a.indices, a.values, a.shape)
    a.T @ np.ones((100, 2))
    header, frames = serialize(a)
    assert sum(memoryview(frame).nbytes for frame in frames) < a.nbytes + 1000
    back = deserialize(header, frames)
    assert np.shares_memory(back.values, a.values)
    assert back.pattern == a.pattern


@settings(max_examples=60)
@given(tensors(dtypes=[np.dtype("f8"), np.dtype("c16"), BFLOAT16], fills=True))
def test_any_tensor_survives_spilling(a):
    back = deserialize_bytes(serialize_bytes(a))
    assert_same(back, dense(a), sparse=True)
    assert tokenize(back) == tokenize(a)


def test_a_task_uses_one_thread_while_other_callers_keep_theirs(monkeypatch):
    monkeypatch.delenv("SPARSA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(5), raising=False)
    started, seen, counts = threading.Event(), threading.Event(), []

    def task():
        started.set()
        seen.wait(60)
        return sparsa.get_num_threads()

    def bystander():
        started.wait(60)
        counts.append(sparsa.get_num_threads())
        seen.set()

    try:
        sparsa.set_num_threads(None)
        thread = threading.Thread(target=bystander)
        thread.start()
        assert dask.delayed(task)().compute() == 1
        thread.join()
        assert counts == [5] == [sparsa.get_num_threads()]
        sparsa.set_num_threads(3)
        assert dask.delayed(task)().compute() == 3
    finally:
        sparsa.set_num_threads(None)


def test_a_thread_outside_dask_is_examined_once(monkeypatch):
    monkeypatch.delenv("SPARSA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(5), raising=False)
    asked = []
    monkeypatch.setattr("sparsa.host.threads._in_task", lambda: asked.append(1))
    try:
        sparsa.set_num_threads(None)
        assert [sparsa.get_num_threads() for _ in range(3)] == [5] * 3
        assert asked == [1]
        sparsa.set_num_threads(2)
        assert sparsa.get_num_threads() == 2
    finally:
        sparsa.set_num_threads(None)


def test_dask_may_be_imported_first_and_its_tasks_start_no_kernel_threads():
    script = """
        import os, threading
        import dask.array as da, numpy as np, psutil, sparsa
        os.sched_getaffinity = lambda _: range(4)
        def native():
            return psutil.Process().num_threads() - threading.active_count()
        n = 200_000
        sparsa.set_num_threads(1)
        a = sparsa.csr(np.arange(n + 1), np.arange(n), np.ones(n), (n, n))
        x = da.from_array(a, chunks=(n // 2, n))
        a @ np.ones(n)
        sparsa.set_num_threads(None)
        before = native()
        print((x @ np.ones(n)).sum().compute(), native() - before)
        a @ np.ones(n)
        print(native() - before)
    """
    assert run(script) == "200000.0 0\n3"
