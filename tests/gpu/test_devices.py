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
from sparsa import arrays, nn
from sparsa.backends import EMULATED
from sparsa.backends.cuda.array import OnDevice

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


def test_other_libraries_arrays_come_in_through_dlpack():
    a, x = moved(sparsa.asarray(DENSE)), moved(DENSE)
    foreign = OnDevice(x) if EMULATED else pytest.importorskip("cupy").asarray(DENSE)
    assert_same(fetched(a @ foreign), DENSE @ DENSE)
    assert_same(fetched(a * foreign), DENSE * DENSE)


class Foreign(np.ndarray):
    """For the emulation: like CuPy's array, it exports its strides as they are."""

    def __dlpack_device__(self):
        return arrays.DLPACK_CUDA, 0


def test_a_reversed_foreign_array_comes_in(monkeypatch):
    if EMULATED:
        taken = torch.from_dlpack
        monkeypatch.setattr(torch, "from_dlpack", lambda x: taken(x.__dlpack__()))
    foreign = DENSE.view(Foreign) if EMULATED else pytest.importorskip("cupy").asarray(DENSE)
    assert_same(fetched(moved(sparsa.asarray(DENSE)) @ foreign[::-1]), DENSE @ DENSE[::-1])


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
    command = [sys.executable, "-m", "benchmarks.gpu", "--toy"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| attention" in done.stdout
