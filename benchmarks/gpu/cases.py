"""Each operation on generated inputs, as every library's user would write it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

import sparsa
from benchmarks import generators

TARGETS = {"spmv": 1, "spmm": 1.5, "sddmm": 1.5, "softmax": 3, "ragged": 3, "attention": 3}


class Case(NamedTuple):
    operation: str
    label: str
    inputs: int
    """Their bytes."""
    calls: dict[str, Callable[[], Any]]
    """By formulation. sparsa's comes first, and each gives a dense array or the stored values."""


def cases(device: torch.device, toy: bool) -> Iterator[Case]:
    """One at a time, so that only one is on the device."""
    scale = 20_000 if toy else 1
    matrices = {
        "uniform": partial(
            generators.uniform, 1_000_000 // scale, 20_000_000 // scale // (1 + 9 * toy)
        ),
        "powerlaw": partial(
            generators.power_law, 500_000 // scale, 10_000_000 // scale // (1 + 4 * toy)
        ),
        "stencil": partial(generators.stencil, 2 if toy else 80),
        "pruned": partial(generators.pruned, *((8, 16) if toy else (4096, 4096))),
    }
    for name, build in matrices.items():
        yield from _of_matrix(name, build(), (3,) if toy else (16, 64, 256), device)
    for count, size, entries in [(3, 4, 20)] if toy else [(512, 48, 80_000), (32, 4096, 4_000_000)]:
        yield _ragged(generators.ragged(count, size, entries).rows, count, device)
    for length, reach in [(8, 1)] if toy else [(4096, 20), (4096, 100)]:
        yield _attention(
            generators.window(length, reach), 2 if toy else 8, 4 if toy else 64, device
        )


def _tensors(rows: sp.csr_array, device: torch.device) -> tuple[sparsa.SparseTensor, torch.Tensor]:
    values = torch.rand(rows.nnz, device=device)
    indptr, indices = (torch.from_numpy(x).to(device) for x in (rows.indptr, rows.indices))
    peer = torch.sparse_csr_tensor(indptr, indices, values, rows.shape, check_invariants=False)
    return sparsa.csr(indptr, indices, values, rows.shape), peer


def _with_cupy(peer: torch.Tensor, x: torch.Tensor) -> dict[str, Callable[[], Any]]:
    if not x.is_cuda:
        return {}
    import cupy
    import cupyx.scipy.sparse

    parts = peer.values(), peer.col_indices(), peer.crow_indices()
    matrix = cupyx.scipy.sparse.csr_matrix(
        tuple(map(cupy.from_dlpack, parts)), shape=tuple(peer.shape)
    )
    # Column-major, so that CuPy need not copy it for cuSPARSE on each call.
    operand = cupy.asfortranarray(cupy.from_dlpack(x))
    return {"cupy": lambda: matrix @ operand}


def _of_matrix(
    name: str, rows: sp.csr_array, widths: tuple[int, ...], device: torch.device
) -> Iterator[Case]:
    a, peer = _tensors(rows, device)
    coo = peer.to_sparse_coo()
    calls = {
        "sparsa": lambda: sparsa.softmax(a).values,
        "torch": lambda: torch.sparse.softmax(coo, 1).values(),
    }
    yield Case("softmax", name, a.nbytes, calls)
    for shape in [(), *zip(widths)]:
        x = torch.rand(a.shape[1], *shape, device=device)
        calls = {"sparsa": partial(sparsa.matmul, a, x), "torch": partial(torch.matmul, peer, x)}
        label = f"{name} x{shape[0]}" if shape else name
        yield Case(
            "spmm" if shape else "spmv", label, a.nbytes + x.nbytes, calls | _with_cupy(peer, x)
        )
        if shape:
            y = torch.rand(a.shape[0], *shape, device=device)
            calls = {
                "sparsa": lambda x=x, y=y: sparsa.matmul(y, x.T, mask=a.pattern).values,
                "torch": lambda x=x, y=y: torch.sparse.sampled_addmm(peer, y, x.T, beta=0).values(),
            }
            yield Case("sddmm", label, a.pattern.nbytes + x.nbytes + y.nbytes, calls)


def _ragged(rows: sp.csr_array, count: int, device: torch.device) -> Case:
    size = rows.shape[1]
    a = _tensors(rows, device)[0].reshape(count, size, size)
    x, coo = torch.rand(count, size, 64, device=device), a.to_torch("coo")
    blocks = [a[k].to_torch("csr") for k in range(count)]
    calls = {
        "sparsa": lambda: a @ x,
        "torch bmm": lambda: torch.bmm(coo, x),
        "torch loop": lambda: torch.stack([block @ x[k] for k, block in enumerate(blocks)]),
    }
    return Case("ragged", f"{count} of {size} x64", a.nbytes + x.nbytes, calls)


def _attention(rows: sp.csr_array, heads: int, width: int, device: torch.device) -> Case:
    mask, peer = _tensors(rows, device)
    q, k, v = torch.rand(3, heads, rows.shape[0], width, device=device)
    allowed = torch.from_numpy(np.asarray(rows.toarray(), bool)).to(device)

    def by_head(h: int) -> torch.Tensor:
        scores = torch.sparse.sampled_addmm(peer, q[h], k[h].T, beta=0, alpha=width**-0.5)
        return torch.sparse.softmax(scores.to_sparse_coo(), 1) @ v[h]

    attend = torch.nn.functional.scaled_dot_product_attention
    calls = {
        "sparsa": lambda: sparsa.nn.attention(q, k, v, mask.pattern),
        "torch sparse": lambda: torch.stack([by_head(h) for h in range(heads)]),
        "torch dense": lambda: attend(q[None], k[None], v[None], allowed)[0],
    }
    label = f"length {rows.shape[0]}, {mask.density:.0%}"
    return Case("attention", label, mask.pattern.nbytes + 3 * q.nbytes, calls)
