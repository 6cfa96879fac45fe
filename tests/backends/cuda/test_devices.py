"""Moving between devices, and what does and does not travel."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from devices import DEVICE, fetched, moved
from emulation import two_devices
from oracle import assert_same
from torch.utils._python_dispatch import TorchDispatchMode

import sparsa
from sparsa import nn
from sparsa.backends.cuda import launching
from sparsa.dense import arrays
from sparsa.dense.devices import EMULATED

DENSE = np.array([[1, 0, 2], [0, 0, 3], [4, 5, 6]], np.float32)


def test_there_and_back(tmp_path):
    a = sparsa.asarray(DENSE).mT.to_device("cuda")
    assert a.device.type == DEVICE.type
    assert a.to_device("cpu").device.type == "cpu"
    assert a.coords.tolist() == np.argwhere(DENSE.T).T.tolist()
    sparsa.save(tmp_path / "a.npz", a)
    for back in (
        fetched(pickle.loads(pickle.dumps(a))),
        sparsa.load(tmp_path / "a.npz"),
        a.to_scipy(),
    ):
        assert_same(sparsa.asarray(back), DENSE.T)
    assert "data:image/png" in a._repr_html_()


def test_indices_go_once_and_cannot_be_written():
    host = sparsa.asarray(DENSE)
    a, b = host.to_device("cuda"), host.with_values(moved(host.values))
    assert a.pattern is b.pattern is not host.pattern
    torch.from_dlpack(a.indices).zero_()
    with pytest.raises(TypeError):
        a.indices[0] = 2
    assert a.indices.tolist() == host.indices.tolist()


class Waits(TorchDispatchMode):
    """Notes the operations whose result the host has to wait for, and any array made from it."""

    WAITING = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "lift_fresh", "equal")

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.found += [name for name in self.WAITING if name in function.__name__]
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    "product",
    [
        lambda a, x: a @ x,
        lambda a, x: a.mT @ x[:, 0],
        lambda a, x: sparsa.softmax(sparsa.matmul(x, x.T, mask=a)) @ x,
        lambda a, x: sparsa.matmul(a, a, mask=a).values[:, None] * x[0],
        lambda a, x: nn.attention(x, x, x, a.pattern, bias=a),
        lambda a, x: nn.aggregate(a, x, "max") + nn.aggregate(a, x, "mean"),
    ],
)
def test_a_repeated_product_and_its_gradient_never_wait(product, on_device_alone):
    a, x = moved(sparsa.random((9, 9), 0.6, rng=0)), moved(np.ones((9, 2))).requires_grad_()
    a.values.requires_grad_()
    with Waits() as first:
        (product(a, x) + a.sum(0)[0]).sum().backward()
    assert first.found
    if not EMULATED:
        torch.cuda.set_sync_debug_mode("error")
    try:
        with on_device_alone(), Waits() as later:
            product(a, x).sum().backward()
    finally:
        if not EMULATED:
            torch.cuda.set_sync_debug_mode("default")
    assert not later.found


@pytest.mark.parametrize(
    "mix",
    [
        lambda here, there: here @ there.to_dense(),
        lambda here, there: there @ here.to_dense(),
        lambda here, there: there @ here,
        lambda here, there: here + there,
        lambda here, there: there * here.to_dense(),
        lambda here, there: sparsa.vstack([here, there]),
        lambda here, there: sparsa.einsum("ij,jk", here, there),
        lambda here, there: sparsa.matmul(there.to_dense(), there.to_dense(), mask=here),
        lambda here, there: nn.attention(*[there.to_dense()] * 3, here),
        lambda here, there: nn.aggregate(here, there.to_dense()),
    ],
)
def test_operands_on_different_devices_are_refused(mix):
    here = sparsa.asarray(DENSE)
    with pytest.raises(ValueError, match=r"is on .*, and one of shape .* is on .*to_device"):
        mix(here, here.to_device("cuda"))


@pytest.mark.parametrize(
    "function", [lambda a: a @ a.to_dense(), lambda a: a @ a.values[:3], lambda a: a.sum(1)]
)
def test_a_result_can_be_changed_in_place(function):
    def slope(a):
        function(a).mul_(2).sum().backward()
        return a.values.grad.tolist()

    a = moved(sparsa.asarray(DENSE))
    a.values.requires_grad_()
    twice = 2 * torch.autograd.grad(function(a).sum(), a.values)[0]
    assert slope(a) == twice.tolist()


def test_one_pattern_meets_operands_that_lie_in_every_way(monkeypatch):
    monkeypatch.setattr(launching, "KEPT", 5)
    a, rng = moved(sparsa.random((6, 8), 0.5, dtype="f4", rng=0)), np.random.default_rng(0)
    for _ in range(3):
        store = moved(rng.random((9, 20), "f4"))
        b = a.with_values(moved(rng.random(2 * a.nnz + 1, "f4"))[1::2])
        views = store[:8, :16], store[:8, 1:17], store[1:, 4:16], store[:8, 3], store[:8, :8].T
        for x in (*views, store[:1].expand(8, 20)):
            for y in (x, x.clone(), x.detach()):
                assert_same(fetched(b @ y), fetched(b.to_dense()) @ fetched(y), rtol=1e-5)
    assert len(a.pattern._csr.plans[launching.recorded]) <= 5


@pytest.mark.skipif(EMULATED, reason="needs CUDA graphs")
def test_a_repeated_product_can_be_captured_in_a_graph():
    a, x = moved(sparsa.asarray(DENSE)), moved(DENSE)
    a @ x
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        product = a @ x
    x.mul_(2)
    graph.replay()
    assert product.tolist() == (2 * DENSE @ DENSE).tolist()


class Foreign:
    """For the emulation: like CuPy's array, it exports its strides as they are."""

    def __init__(self, array):
        self.array = array

    def __getattr__(self, name):
        if name not in ("shape", "ndim", "dtype", "strides", "copy"):
            raise AttributeError(name)
        return (lambda: Foreign(self.array.copy())) if name == "copy" else getattr(self.array, name)

    def __getitem__(self, key):
        return Foreign(self.array[key])

    def __dlpack__(self, **options):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return arrays.DLPACK_CUDA, 0


@pytest.mark.parametrize(
    "function",
    [
        lambda a, x: a @ x,
        lambda a, x: a @ x[::-1],
        lambda a, x: a * x,
        lambda a, x: a + x,
        lambda a, x: sparsa.matmul(x, x, mask=a),
        lambda a, x: sparsa.einsum("ij,jk", x, a),
        lambda a, x: a.with_values(x[0][[0, 1, 2, 0, 1, 2]]),
        lambda a, x: nn.attention(x, x, x, a),
        lambda a, x: nn.aggregate(a, x, "max"),
        lambda a, x: nn.linear(x, a, x[0]),
    ],
)
def test_other_libraries_arrays_come_in_through_dlpack(function, monkeypatch):
    if EMULATED:
        taken = torch.from_dlpack
        monkeypatch.setattr(torch, "from_dlpack", lambda x: taken(x.__dlpack__()))
    foreign = Foreign(DENSE) if EMULATED else pytest.importorskip("cupy").asarray(DENSE)
    a = sparsa.asarray(DENSE)
    found, due = (sparsa.to_dense(x) for x in (function(moved(a), foreign), function(a, DENSE)))
    assert_same(fetched(found), due, rtol=1e-6)


def test_layers_move_with_their_module():
    x = moved(DENSE)
    with two_devices():
        dense = torch.nn.Linear(3, 3).to(DEVICE)
        layer, loaded = sparsa.torch.Linear.from_linear(dense), sparsa.torch.Linear(3, 3).to(DEVICE)
        loaded.load_state_dict(layer.state_dict())
        torch.testing.assert_close(layer(x), dense(x))
        torch.testing.assert_close(loaded(x), dense(x))


@pytest.mark.skipif(not EMULATED, reason="a GPU needs no help to refuse these")
@pytest.mark.parametrize(
    "refused",
    [
        lambda x: x + torch.ones(3),
        lambda x: x * DENSE,
        lambda x: x.long() @ x.long(),
        lambda x: x.cumsum(0),
    ],
)
def test_the_emulation_refuses_what_a_gpu_would(refused):
    x = moved(DENSE)
    with two_devices(), pytest.raises(AssertionError, match=r"device|CUDA"):
        refused(x)


@pytest.mark.skipif(EMULATED, reason="needs streams")
def test_work_goes_on_the_current_stream():
    a, x = moved(sparsa.asarray(DENSE)), moved(np.zeros(3, np.float32))
    a @ x
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert (a @ x.add_(1)).tolist() == DENSE.sum(1).tolist()


def test_the_benchmark_runs_at_toy_size():
    command = [sys.executable, "-m", "benchmarks", "gpu", "--toy"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| `attention`" in done.stdout
