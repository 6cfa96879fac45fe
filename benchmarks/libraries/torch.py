"""torch.sparse in both of its main formats, and what any library needs for PyTorch's values."""

import os
import tracemalloc
from collections.abc import Callable, Sequence
from itertools import accumulate
from time import perf_counter
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from benchmarks import timing
from benchmarks.entries import Array, Dense, Entries, Triples, UnsuitableError
from benchmarks.table import Case

EMULATED = os.environ.get("SPARSA_EMULATE_CUDA") == "1"
GPU = torch.cuda.is_available() and not EMULATED
VERSION = torch.__version__ + (f" on {torch.cuda.get_device_name()}" if GPU else "")
VERSION += " with CUDA emulated, so that times mean nothing" * EMULATED
FORMATS, xp = ("csr", "coo"), torch
ALL_THREADS = torch.get_num_threads()


def _tensor(x: Array, case: Case) -> Tensor:
    bfloat16 = x.dtype.name == "bfloat16"
    result = torch.from_numpy(x.view(np.int16) if bfloat16 else x)
    result = result.view(torch.bfloat16) if bfloat16 else result
    if case.interface == "cuda" and not EMULATED:
        return result.cuda()
    # A copy has the alignment of PyTorch's allocator, but would not keep the gaps of a stride.
    return result.clone() if result.is_contiguous() else result


def convert(operand: Any, format: str, case: Case) -> Any:
    tracked = case.interface == "backward"
    if isinstance(operand, Dense):
        return _tensor(operand.array, case).requires_grad_(tracked)
    if isinstance(operand, Triples):
        return _tensor(operand.coords, case).long(), _tensor(operand.values, case), operand.shape
    if not isinstance(operand, Entries):
        return _tensor(operand, case) if isinstance(operand, np.ndarray) else operand
    values, shape = _tensor(operand.values, case), operand.shape
    if format == "coo":
        coords = _tensor(operand.coords, case).long()
        a = torch.sparse_coo_tensor(coords, values, shape, is_coalesced=True)
    elif operand.is_csr:
        # The indices stay int32, which is what the MKL inside PyTorch takes.
        indptr, indices = _tensor(operand.indptr, case), _tensor(operand.coords[1], case)
        a = torch.sparse_csr_tensor(indptr, indices, values, shape)
    else:
        raise UnsuitableError("CSR holds only matrices")
    return a.requires_grad_(tracked)


def export(result: Any, case: Case) -> Entries | Array | None:
    if not isinstance(result, Tensor):
        return None
    if result.layout == torch.strided:
        return (result.float() if result.dtype == torch.bfloat16 else result).numpy(force=True)
    entries = result.detach().to_sparse_coo()
    if result.layout not in (torch.sparse_coo, torch.sparse_csr):
        entries = entries.coalesce()
    # The public accessors would first sort a result that is not in order, and so hide that.
    coords, values = export(entries._indices(), case), export(entries._values(), case)
    return Entries(coords, tuple(result.shape), values)


def _numbers(x: Any) -> Any:
    return x if not isinstance(x, Tensor) or x.layout == torch.strided else x.values()


def wrap(
    call: Callable[..., Any],
    operands: Sequence[Any],
    case: Case,
    leaf: Callable[[Any], Any] = lambda x: x,
    numbers: Callable[[Any], Any] = _numbers,
) -> Callable[..., Any]:
    """Under the interface "backward", `call` and then the gradient of each operand."""
    torch.set_num_threads(case.threads or ALL_THREADS)
    torch.cuda.empty_cache()  # the other workers need that memory
    if case.interface != "backward":
        return call
    slope = torch.ones_like(numbers(call(*operands)))
    places = [k for k, x in enumerate(operands) if getattr(leaf(x), "requires_grad", False)]

    def step(*operands: Any) -> Any:
        result, leaves = call(*operands), [leaf(operands[k]) for k in places]
        torch.autograd.grad(numbers(result), leaves, slope, allow_unused=True)
        return result

    return step


def _once_idle() -> float:
    torch.cuda.synchronize()
    return perf_counter()


# Launches overlap within a group, as they would in a loop.
CLOCK = timing.Clock(_once_idle, 0.005) if GPU else timing.CPU


def peak_on_device(call: Callable[[], Any]) -> int:
    if not GPU:
        return 0
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def peak_on_host(call: Callable[[], Any]) -> int:
    """The peak of NumPy's allocations plus that of PyTorch's, which need not coincide."""
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        call()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return peak + max(accumulate(event.nbytes() for event in events))


def sorted_rows(a: Tensor) -> Tensor:
    """The CSR product leaves columns unsorted. PyTorch cannot sort them, but SciPy can."""
    arrays = a.values().numpy(), a.col_indices().numpy(), a.crow_indices().numpy()
    (result := sp.csr_array(arrays, shape=tuple(a.shape))).sort_indices()
    indptr, indices, values = map(torch.from_numpy, (result.indptr, result.indices, result.data))
    return torch.sparse_csr_tensor(indptr, indices, values, result.shape)


def sliced(a: Tensor, box: Sequence[slice]) -> Tensor:
    """The result is in order without being coalesced again."""
    for axis, part in enumerate(box):
        if (length := part.stop - part.start) < a.shape[axis]:
            a = a.narrow_copy(axis, part.start, length)
    return a


def mttkrp(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    i, j, k = a.indices()
    terms = b.index_select(0, j).mul_(c.index_select(0, k)).mul_(a.values()[:, None])
    return b.new_zeros(a.shape[0], b.shape[1]).index_add_(0, i, terms)


def attention_by_head(mask: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    def head(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = torch.sparse.sampled_addmm(mask, q, k.T, beta=0, alpha=q.shape[-1] ** -0.5)
        return torch.sparse.mm(torch.sparse.softmax(scores.to_sparse_coo(), 1), v)

    return torch.stack([*map(head, q, k, v)])
