"""These tests run on a GPU or, with SPARSA_EMULATE_CUDA=1 and TRITON_INTERPRET=1, without one."""

import contextlib

import pytest
from emulation import two_devices

from sparsa.backends.cuda import segments, spgemm
from sparsa.dense.devices import EMULATED
from sparsa.torch import adapter


@pytest.fixture(autouse=True)
def small_pieces(request, monkeypatch):
    """On small inputs, rows are still cut over several levels, and products into pieces."""
    if "large" not in request.module.__name__ or EMULATED:
        monkeypatch.setattr(segments, "LONGEST", 4)
        monkeypatch.setattr(segments, "SHORT", 2)
        monkeypatch.setattr(spgemm, "SMALLEST_PIECE", 16)


@pytest.fixture
def on_device_alone(monkeypatch):
    """A context in which no array may be copied to the host. Single numbers may."""
    to_numpy = adapter.to_numpy

    def numbers_only(x, operation=""):
        assert x.ndim == 0, f"an array of shape {tuple(x.shape)} went to the host"
        return to_numpy(x)

    @contextlib.contextmanager
    def context():
        with monkeypatch.context() as patch, two_devices():
            patch.setattr(adapter, "to_numpy", numbers_only)
            yield

    return context
