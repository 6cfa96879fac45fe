"""Each private name of Dask that sparsa uses still does what sparsa expects of it."""

import operator
from types import SimpleNamespace

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

import sparsa
from sparsa.dask import private

LIMIT = 10**11  # so large that a worker in this process leaves sparsa's recycled memory alone


@pytest.fixture
def client():
    sizes = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": LIMIT}
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(processes=False, **sizes, **local) as client:
        yield client


def test_the_meta_is_an_empty_block():
    meta = private.meta_of(sparsa.dask.from_tensor(sparsa.eye(4).astype("f4"), 2))
    assert (type(meta), meta.shape, meta.dtype) == (sparsa.SparseTensor, (0, 0), np.float32)


def test_a_local_task_is_recognised():
    assert not private.is_called_by_a_task()
    assert dask.delayed(private.is_called_by_a_task)().compute(scheduler="threads")


def test_a_task_on_a_worker_is_recognised_and_knows_the_memory_limit(client):
    (worker,) = client.scheduler_info()["workers"].values()
    assert client.submit(private.is_called_by_a_task).result()
    assert client.submit(private.worker_memory_limit).result() == worker["memory_limit"] > 0
    assert private.worker_memory_limit() is None


def test_dask_calls_the_wrapper_of_its_peer_to_peer_rechunk(monkeypatch):
    shuffle, x = distributed.shuffle, da.ones((4, 4), chunks=(1, 4))
    monkeypatch.setattr(shuffle, "rechunk_p2p", shuffle.rechunk_p2p)  # to restore it afterwards
    private.wrap_p2p_rechunk(shuffle, lambda wrapped, _, args, kwargs: args[0])
    assert x.rechunk((4, 1), method="p2p") is x


def test_operators_and_ufuncs_call_the_wrapper_of_elemwise(monkeypatch):
    x = da.ones(4)
    monkeypatch.setattr(da.core, "elemwise", da.core.elemwise)  # to restore it afterwards
    private.wrap_elemwise(da, lambda wrapped, _, args, kwargs: args[0])
    assert x / x is operator.truediv
    assert np.divide(x, x) is np.divide


def test_a_blockwise_array_fuses_with_the_task_that_uses_it():
    blocks = {(k,): SimpleNamespace(values=np.full(2, k)) for k in range(3)}
    x = private.blockwise_array(
        lambda block: block.values, blocks, "x", ((2, 2, 2),), np.ones(0, int)
    )
    assert (-x).compute().tolist() == [0, 0, -1, -1, -2, -2]
    assert len(dask.optimize(-x)[0].dask) == len(blocks)
