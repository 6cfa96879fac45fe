"""What a GPU refuses, or does otherwise each time, made an error under the emulation too.

A tensor that would be on the host is marked, on its storage. Every other one is on the device.
"""

import contextlib
import functools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from sparsa.backends.cuda import launching
from sparsa.dense.devices import EMULATED
from sparsa.torch import adapter

FACTORIES = ("arange", "empty", "eye", "full", "ones", "rand", "zeros")
FLOATS_ONLY = {"addmm", "addmv", "baddbmm", "bmm", "dot", "mm", "mv", "vdot"}
IN_ANY_ORDER = {"cumsum", "index_add", "index_reduce", "put", "scatter_add", "scatter_reduce"}


def tensors_in(*given):
    return [x for x in tree_leaves(given) if torch.is_tensor(x) and x.layout == torch.strided]


def is_on_host(x):
    return x.layout == torch.strided and hasattr(x.untyped_storage(), "on_host")


def on_host(result):
    for x in tensors_in(result):
        x.untyped_storage().on_host = True
    return result


class Rules(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, given = function.__name__.split(".")[0].rstrip("_"), tensors_in(args, kwargs)
        here, there = ([x for x in given if is_on_host(x) is side] for side in (True, False))
        result = function(*args, **kwargs or {})
        if name == "lift_fresh" or (here and not there):
            return on_host(result)
        assert name == "copy" or not any(x.ndim for x in here), f"{name} mixes the two devices"
        if given and name in FLOATS_ONLY | IN_ANY_ORDER:
            inexact = given[0].is_floating_point() or given[0].is_complex()
            assert inexact or name not in FLOATS_ONLY, f"CUDA has no {name} of integers"
            assert not inexact or name not in IN_ANY_ORDER, f"CUDA's {name} adds in any order"
        return result


def _made(factory, *args, **kwargs):
    result = factory(*args, **kwargs)
    return on_host(result) if kwargs.get("device") is None else result


@contextlib.contextmanager
def two_devices():
    if not EMULATED:
        yield
        return
    to, numpy, start = torch.Tensor.to, torch.Tensor.numpy, launching._start

    def sent(x, *args, **kwargs):
        if not (is_on_host(x) and any(isinstance(y, torch.device) for y in args)):
            return to(x, *args, **kwargs)
        x = to(x, *args, **kwargs).clone()
        del x.untyped_storage().on_host
        return x

    def read(x, force=False):
        assert force or is_on_host(x), "NumPy cannot read a tensor on the device"
        with _disable_current_modes():
            return numpy(x, force=force)

    def started(kernel, programs, arguments):
        assert not any(map(is_on_host, tensors_in(arguments))), "a kernel cannot read the host"
        with _disable_current_modes():
            return start(kernel, programs, arguments)

    with pytest.MonkeyPatch.context() as patch, Rules():
        for name in FACTORIES:
            patch.setattr(torch, name, functools.partial(_made, getattr(torch, name)))
        patch.setattr(torch.Tensor, "to", sent)
        patch.setattr(torch.Tensor, "numpy", read)
        patch.setattr(launching, "_start", started)
        patch.setattr(adapter, "device_of", lambda x: None if is_on_host(x) else x.device)
        yield
