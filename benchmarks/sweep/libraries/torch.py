"""torch.sparse, in both of its main formats, and what any library needs for PyTorch's values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.operands import Array
from benchmarks.sweep.cases import Case
from benchmarks.sweep.digest import Digest, of_dense, of_entries
from benchmarks.sweep.libraries import dense
from benchmarks.sweep.operands import Dense, Entries, UnsuitableError

NAMES = {"np": np, "xp": torch, "torch": torch}
FORMATS = ("csr", "coo")
ALL_THREADS = torch.get_num_threads()


def tensor(x: Array) -> torch.Tensor:
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def convert(operand: Any, format: str, case: Case) -> Any:
    tracked = case.interface == "backward"
    if isinstance(operand, Dense):
        return tensor(operand.array).requires_grad_(tracked)
    if not isinstance(operand, Entries):
        return tensor(operand) if isinstance(operand, np.ndarray) else operand
    values, coords = tensor(operand.values).clone(), torch.tensor(operand.coords)
    if format == "coo":
        a = torch.sparse_coo_tensor(coords.long(), values, operand.shape, is_coalesced=True)
    elif operand.is_csr:
        a = torch.sparse_csr_tensor(torch.tensor(operand.indptr), coords[1], values, operand.shape)
    else:
        raise UnsuitableError("CSR holds only matrices")
    return a.requires_grad_(tracked)


def array(x: torch.Tensor) -> Array:
    return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)


def digest(result: Any) -> Digest | None:
    if not isinstance(result, torch.Tensor):
        return dense.digest(result)
    if result.layout == torch.strided:
        return of_dense(array(result))
    entries = result.detach().to_sparse_coo()
    entries = (
        entries if result.layout in (torch.sparse_coo, torch.sparse_csr) else entries.coalesce()
    )
    return of_entries(Entries(array(entries._indices()), array(entries._values()), entries.shape))


def _numbers(x: Any) -> Any:
    return x if not isinstance(x, torch.Tensor) or x.layout == torch.strided else x.values()


def with_backward(
    function: Callable[..., Any],
    operands: Sequence[Any],
    leaf: Callable[[Any], Any] = lambda x: x,
    numbers: Callable[[Any], Any] = _numbers,
) -> Callable[..., Any]:
    """`function`, then the gradient of each operand and of each parameter of a module."""
    slope = torch.ones_like(numbers(function(*operands)))
    modules = [x for x in operands if isinstance(x, torch.nn.Module)]
    parameters = [parameter for module in modules for parameter in module.parameters()]
    places = [k for k, x in enumerate(operands) if getattr(leaf(x), "requires_grad", False)]

    def step(*operands: Any) -> Any:
        result = function(*operands)
        leaves = [leaf(operands[k]) for k in places] + parameters
        torch.autograd.grad(numbers(result), leaves, slope, allow_unused=True)
        return result

    return step


def use_threads(case: Case) -> None:
    torch.set_num_threads(case.threads or ALL_THREADS)


def prepare(function: Callable[..., Any], operands: list[Any], case: Case) -> Callable[..., Any]:
    use_threads(case)
    return with_backward(function, operands) if case.interface == "backward" else function
