"""Without a GPU: the Triton kernels compile for real ones, and asking for one fails clearly."""

import importlib
import pkgutil

import numpy as np
import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

import sparsa
from sparsa.backends import cuda


def launches(monkeypatch, dtype, index):
    """The kernels, with their arguments, that the primitives start on a matrix with a long row."""
    from sparsa.backends.cuda import kernels, launching, merging
    from sparsa.backends.cuda.array import OnDevice
    from sparsa.primitives.layouts import Layout

    def ones(*shape, dtype=dtype):
        return OnDevice(torch.ones(shape, dtype=dtype))

    found, n = [], 1088
    monkeypatch.setattr(launching, "_start", lambda kernel, _, given: found.append((kernel, given)))
    indptr, indices = torch.tensor([0, n] + [n + 16] * (n - 1)), torch.arange(n + 16) % n
    a, values = Layout(OnDevice(indptr.to(index)), OnDevice(indices.to(index)), n), ones(n + 16)
    kernels.spmm(a.T, values, ones(1, n, 64), 1, None, None)
    kernels.sddmm(a, ones(n, 64), ones(n, 64))
    kernels.masked_spgemm(a, values, a, values, a)
    if dtype is torch.float32:
        kernels.spmm(a, values, ones(n), 0, None, None)
        kernels.extreme_spmm("max", a, ones(n + 16, 2), ones(n, 2, 8), True)
        kernels.segment_reduce("squares", a.T, values, 0, 1, np.dtype("f8"))
        kernels.locate(a, a.indices, a.indices)
        monkeypatch.setattr(merging, "search", lambda *given: (given[2], given[2] < 0))
        kernels.merge(a, a, True)
    if not dtype.is_floating_point:
        kernels.segment_reduce("xor", a.T, values, 1, n, None)
        kernels.segment_reduce("min", a.T, values, 1, n, None)
        return found
    kernels.segment_reduce("prod", a, values, 2.0, 2**40, None)
    rows = a if dtype is torch.float32 else a.T
    kernels.segment_softmax(rows, values)
    kernels.segment_softmax_grad(rows, values, values)
    q, bias = ones(2, n, 64), ones(1, n + 16, dtype=torch.promote_types(dtype, torch.float32))
    if dtype is not torch.float16:
        kernels.attention_grad(a, q, q, q, q, bias, 0.5, True)
    kernels.attention(a, q, q, q, None, 0.5)
    if dtype is not torch.float64:
        indptr, indices = (
            torch.arange(65, dtype=index) * 64,
            torch.arange(64, dtype=index).repeat(64),
        )
        block, q = Layout(OnDevice(indptr), OnDevice(indices), 64), ones(2, 64, 16)
        bias = ones(1, 64 * 64, dtype=torch.float32) if index is torch.int64 else None
        kernels.attention_grad(block, q, q, q, q, bias, 0.5, bias is not None)
    return found


def compiled(kernel, arguments, capability):
    """`kernel` specialised on `arguments` as a launch would do it, and compiled."""
    target = GPUTarget("cuda", capability, 32)
    backend = make_backend(target)
    binder = create_function_from_signature(kernel.signature, kernel.params, backend)
    options, *source = kernel._pack_args(backend, dict(arguments), *binder(**arguments))
    return triton.compile(ASTSource(kernel, *source), target, vars(options))


@pytest.mark.parametrize(
    ("dtype", "index", "capability"),
    [
        (torch.float32, torch.int32, 90),
        (torch.float32, torch.int64, 80),
        (torch.bfloat16, torch.int32, 80),
        (torch.float16, torch.int32, 90),
        (torch.float64, torch.int64, 90),
        (torch.bool, torch.int32, 80),
        (torch.uint64, torch.int32, 90),
    ],
    ids=str,
)
def test_kernels_compile_without_atomics(monkeypatch, dtype, index, capability):
    started = launches(monkeypatch, dtype, index)
    for kernel, arguments in started:
        code = compiled(kernel, arguments, capability).asm
        assert code["cubin"]
        assert f".target sm_{capability}" in code["ptx"]
        if arguments.get("full") == 2**40:
            assert "%full: i64" in code["ttir"]
        assert "atom." not in code["ptx"] and "\tred." not in code["ptx"]
    if dtype is torch.float32:
        names = (
            module.name for module in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}.")
        )
        members = (x for name in names for x in vars(importlib.import_module(name)).values())
        kernels = {
            x for x in members if isinstance(x, triton.JITFunction) and "program_id" in x.src
        }
        assert {kernel for kernel, _ in started} == kernels


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(RuntimeError, match="to_device: PyTorch cannot use cuda, because"):
        sparsa.eye(2).to_device("cuda")
