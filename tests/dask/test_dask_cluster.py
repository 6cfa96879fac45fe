"""A real cluster of two worker processes on loopback, against the results of one process."""

import os
import time

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, futures_of, wait
from oracle import assert_same, dense, make

import sparsa
from sparsa.dask import from_tensor, load, save

RNG = np.random.default_rng(0)
A, V = make(RNG, (60, 60), density=0.2), RNG.normal(size=60)
MEMORY_LIMIT = 2**30
LOCAL = {"host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def client():
    # Dask's own setting would give workers one thread, and hide whether sparsa does.
    unset = {"distributed.nanny.pre-spawn-environ": {"OPENBLAS_NUM_THREADS": 1}}
    sizes = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": MEMORY_LIMIT}
    with (
        pytest.MonkeyPatch.context() as patch,
        dask.config.set(unset),
    ):
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # so that it is restored
        with LocalCluster(**sizes, **LOCAL) as cluster, Client(cluster) as client:
            yield client


@pytest.fixture
def x(client):
    x = from_tensor(A, 10).persist()
    wait(x)
    return x


@pytest.mark.parametrize(
    "operation",
    [
        lambda a: a.var(axis=0),
        lambda a: np.nanstd(a, axis=1),
        lambda a: (np.sin(a) * a.T).max(axis=1),
        lambda a: np.concatenate([a[5:25], a[::-3]]),
        lambda a: a @ V,
        lambda a: a.T @ V,
        lambda a: a @ a,
        lambda a: np.tensordot(a, a, axes=(0, 0)),
    ],
)
def test_operation(x, operation):
    expected = operation(A)
    assert_same(operation(x).compute(), dense(expected), sparsa.is_sparse(expected), rtol=1e-12)


def test_softmax_rechunking_and_dasks_truncated_svd(x):
    assert_same(sparsa.dask.softmax(x).compute(), dense(sparsa.softmax(A)), sparse=True)
    assert_same(x.rechunk((60, 7)).compute(), dense(A), sparse=True)
    low = from_tensor(A * (np.arange(60) < 4), 30)
    _, values, _ = da.linalg.svd_compressed(low, 4, seed=0)
    assert_same(values.compute(), np.linalg.svdvals(dense(A)[:, :4]), rtol=1e-9)


def test_rechunking_where_dask_would_go_peer_to_peer(x):
    assert_same(x.rechunk((60, 30), method="p2p").compute(), dense(A), sparse=True)
    assert "p2p" in da.ones((60, 60), chunks=(10, 60)).rechunk((60, 30), method="p2p").name


def test_workers_report_sizes_use_one_thread_and_keep_little_idle(client, x):
    sizes = client.nbytes([future.key for future in futures_of(x)], summary=False)
    assert A.nbytes < sum(sizes.values()) < A.nbytes + 1000
    assert client.submit(sparsa.get_num_threads).result() == 1
    kept = client.submit(lambda _: sparsa.host.memory.KEPT_BYTES, futures_of(x)[0])
    assert kept.result() < MEMORY_LIMIT / 4


def test_persisted_blocks_keep_their_plans(client):
    # On one worker, since Dask would move blocks as small as these to balance the load.
    there = {"workers": [min(client.nthreads())]}
    x = client.persist(from_tensor(3 * A, 10), **there)

    def planned():
        count = x.map_blocks(lambda a: np.array([[len(a.pattern._csr.T.plans)]]), dtype=int)
        return count.compute(**there).ravel().tolist()

    assert planned() == [0] * 6
    (x.T @ V).compute(**there)
    assert planned() == [1] * 6


def test_workers_write_parse_and_read(x, tmp_path):
    save(tmp_path / "blocks", x)
    assert_same(load(tmp_path / "blocks").compute(), dense(A), sparse=True)
    sparsa.save(tmp_path / "a.mtx", A)
    assert_same(load(tmp_path / "a.mtx", "3kB").compute(), dense(A), sparse=True)
    file = next((tmp_path / "blocks").glob("*.npz"))
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(ValueError, match=file.name):
        (load(tmp_path / "blocks") @ V).compute()


def test_a_product_survives_the_death_of_a_worker(client, tmp_path):
    save(tmp_path / "blocks", from_tensor(A, 10))
    x, signal = load(tmp_path / "blocks").persist(), tmp_path / "pid"
    wait(x)

    def stall_once(block, block_id=None):
        if block_id == (3, 0) and not signal.exists():
            (tmp_path / "draft").write_text(str(os.getpid()))
            (tmp_path / "draft").rename(signal)
            time.sleep(60)
        return block

    workers = client.run(os.getpid).values()
    product = client.compute(x.T @ (x.map_blocks(stall_once, meta=A) @ V))
    deadline = time.monotonic() + 60
    while not signal.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert int(signal.read_text()) in workers
    assert not product.done()
    psutil.Process(int(signal.read_text())).kill()
    assert_same(product.result(timeout=60), A.T @ (A @ V), rtol=1e-12)
    client.wait_for_workers(2, timeout=60)
