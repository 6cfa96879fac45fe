"""Each operation on generated inputs, as every library's user would write it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

import sparsa
from benchmarks import generators

TARGETS = {"spmv": 1, "spmm": 1.5, "sddmm": 1.5, "softmax": 3, "ragged": 3, "attention": 3}
MATRICES = {
    "uniform-20m": partial(generators.uniform, 1_000_000, 20_000_000),
    "uniform-6m": partial(generators.uniform, 1_500_000, 6_000_000),
    "powerlaw-10m": partial(generators.power_law, 500_000, 10_000_000),
    "powerlaw-1m": partial(generators.power_law, 100_000, 1_000_000),
    "powerlaw-10k": partial(generators.power_law, 2_500, 10_000),
    "stencil-13m": partial(generators.stencil, 80),
    "window-8m": partial(generators.window, 65_536, 64),
    "pruned-2m": partial(generators.pruned, 4096, 4096),
}
# Their squares fit in memory for every library.
SQUARED = ("uniform-6m", "powerlaw-10k", "stencil-13m", "toy")
WIDTHS = {torch.float32: (1, 7, 16, 64, 100, 256), torch.float64: (1, 64)}


class Case(NamedTuple):
    operation: str
    label: str
    inputs: int
    """The bytes that must be read, with matrices in compressed rows."""
    calls: dict[str, Callable[[], Any]]
    """By formulation. sparsa's comes first, and each gives a dense array or the stored values."""
    indexed: bool = False
    """Whether the result has a new index beside each value."""


def cases(device: torch.device, toy: bool) -> Iterator[Case]:
    """One at a time, so that only one is on the device."""
    builders = {"toy": partial(generators.power_law, 12, 40)} if toy else MATRICES
    with ThreadPoolExecutor() as pool:
        matrices = dict(zip(builders, pool.map(lambda f: f(), builders.values()), strict=True))
    for name, rows in matrices.items():
        for dtype, widths in ({torch.float32: (1, 3)} if toy else WIDTHS).items():
            yield from _products(name, *_tensors(rows, device, dtype), widths)
        yield from _of_values(name, *_tensors(rows, device))
        yield from _of_structure(name, *_tensors(rows, device))
    for count, size, entries in [(3, 4, 20)] if toy else [(512, 48, 80_000), (32, 4096, 4_000_000)]:
        yield _ragged(generators.ragged(count, size, entries).rows, count, device)
    masks = {"window": partial(generators.window, 8, 1)} if toy else MASKS
    for name, build in masks.items():
        for dtype in [torch.float32] if toy else [torch.float32, torch.bfloat16]:
            yield from _attention(name, build(), (2, 4) if toy else (8, 64), device, dtype)


MASKS = {
    "narrow window": partial(generators.window, 4096, 20),
    "wide window": partial(generators.window, 4096, 100),
    "long window": partial(generators.window, 16_384, 128),
    "random": partial(generators.uniform, 4096, 330_000),
}


def _tensors(
    rows: sp.csr_array, device: torch.device, dtype: torch.dtype = torch.float32
) -> tuple[sparsa.SparseTensor, torch.Tensor]:
    values = torch.rand(rows.nnz, device=device, dtype=dtype)
    indptr, indices = (torch.from_numpy(x).to(device) for x in (rows.indptr, rows.indices))
    peer = torch.sparse_csr_tensor(indptr, indices, values, rows.shape, check_invariants=False)
    return sparsa.csr(indptr, indices, values, rows.shape), peer


def _index_bytes(a: sparsa.SparseTensor) -> int:
    return a.indptr.nbytes + a.indices.nbytes


def _bytes(a: sparsa.SparseTensor) -> int:
    return _index_bytes(a) + a.values.nbytes


def _with_cupy(function: Callable[..., Any], *operands: torch.Tensor) -> dict[str, Any]:
    """The formulation `function` of the operands as CuPy's, if they are on a GPU."""
    if not operands[0].is_cuda:
        return {}
    import cupy
    import cupyx.scipy.sparse

    def converted(x: torch.Tensor) -> Any:
        if x.layout is torch.strided:
            # Column-major, so that CuPy need not copy it for cuSPARSE on each call.
            return cupy.asfortranarray(cupy.from_dlpack(x))
        parts = map(cupy.from_dlpack, (x.values(), x.col_indices(), x.crow_indices()))
        return cupyx.scipy.sparse.csr_matrix(tuple(parts), shape=tuple(x.shape))

    return {"cupy": partial(function, *map(converted, operands))}


def _products(
    name: str, a: sparsa.SparseTensor, peer: torch.Tensor, widths: tuple[int, ...]
) -> Iterator[Case]:
    name += " float64" if a.dtype is torch.float64 else ""
    for width in widths:
        label, shape = (name, ()) if width == 1 else (f"{name} x{width}", (width,))
        x, y = (torch.rand(n, *shape, device=a.device, dtype=a.dtype) for n in a.shape[::-1])
        calls = {"sparsa": lambda x=x: a @ x, "torch": lambda x=x: peer @ x}
        calls |= _with_cupy(lambda matrix, x: matrix @ x, peer, x)
        yield Case("spmm" if shape else "spmv", label, _bytes(a) + x.nbytes, calls)
        if shape:
            calls = {
                "sparsa": lambda x=x, y=y: sparsa.matmul(y, x.T, mask=a.pattern).values,
                "torch": lambda x=x, y=y: torch.sparse.sampled_addmm(peer, y, x.T, beta=0).values(),
            }
            yield Case("sddmm", label, _index_bytes(a) + x.nbytes + y.nbytes, calls)


def _of_values(name: str, a: sparsa.SparseTensor, peer: torch.Tensor) -> Iterator[Case]:
    coo, x = peer.to_sparse_coo(), torch.rand(a.shape[0], 64, device=a.device)
    calls = {
        "sparsa": lambda: sparsa.softmax(a).values,
        "torch": lambda: torch.sparse.softmax(coo, 1).values(),
    }
    yield Case("softmax", name, a.values.nbytes + a.indptr.nbytes, calls)
    calls = {"sparsa": lambda: a.T @ x, "torch": lambda: peer.t() @ x}
    calls |= _with_cupy(lambda matrix, x: matrix.T @ x, peer, x)
    yield Case("transposed spmm", f"{name} x64", _bytes(a) + x.nbytes, calls)
    calls = {"sparsa": lambda: a.sum(1), "torch": lambda: peer @ torch.ones_like(x[:, 0])}
    yield Case(
        "row sum",
        name,
        a.values.nbytes + a.indptr.nbytes,
        calls | _with_cupy(lambda m: m.sum(1).ravel(), peer),
    )


def _of_structure(name: str, a: sparsa.SparseTensor, peer: torch.Tensor) -> Iterator[Case]:
    """On operands that have nothing cached."""

    def fresh(a: sparsa.SparseTensor) -> sparsa.SparseTensor:
        pattern = sparsa.Pattern.of_rows(a.indptr, a.indices, a.shape)
        return sparsa.SparseTensor.of(pattern, a.values)

    x = torch.rand(a.shape[1], 64, device=a.device)
    calls = {"sparsa": lambda: fresh(a) @ x, "torch": lambda: peer @ x}
    yield Case("first spmm", f"{name} x64", _bytes(a) + x.nbytes, calls)
    calls = {
        "sparsa": lambda: fresh(a).T.copy().values,
        "torch": lambda: peer.t().to_sparse_csr().values(),
    }
    yield Case(
        "transpose", name, _bytes(a), calls | _with_cupy(lambda m: m.T.tocsr().data, peer), True
    )
    b = sparsa.roll(a, 1, 0)
    parts = torch.from_dlpack(b.indptr), torch.from_dlpack(b.indices), b.values
    other = torch.sparse_csr_tensor(*parts, b.shape, check_invariants=False)
    calls = {
        "sparsa": lambda: (fresh(a) + fresh(b)).values,
        "torch": lambda: (peer + other).values(),
    }
    yield Case(
        "add", name, 2 * _bytes(a), calls | _with_cupy(lambda m, n: (m + n).data, peer, other), True
    )
    coords = torch.from_dlpack(a.coords).long()[:, torch.randperm(a.nnz, device=a.device)]
    triples = partial(torch.sparse_coo_tensor, coords, a.values, a.shape, check_invariants=False)
    calls = {
        "sparsa": lambda: sparsa.coo(coords, a.values, a.shape).values,
        "torch": lambda: triples().coalesce().values(),
    }
    yield Case("build", name, coords.nbytes + a.values.nbytes, calls, True)
    if name in SQUARED:
        calls = {"sparsa": lambda: (fresh(a) @ fresh(a)).values}
        if a.values.is_cuda:  # on the CPU its columns come out unsorted
            calls["torch"] = lambda: (peer @ peer).values()
        yield Case(
            "spgemm", name, 2 * _bytes(a), calls | _with_cupy(lambda m: (m @ m).data, peer), True
        )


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
    return Case("ragged", f"{count} of {size} x64", _bytes(a) + x.nbytes, calls)


def _attention(
    name: str, rows: sp.csr_array, shape: tuple[int, int], device: torch.device, dtype: torch.dtype
) -> Iterator[Case]:
    (mask, peer), (heads, width) = _tensors(rows, device), shape
    q, k, v = operands = torch.rand(3, heads, rows.shape[0], width, device=device, dtype=dtype)
    allowed = torch.from_numpy(np.asarray(rows.toarray(), bool)).to(device)
    # A boolean mask would be turned into this on each call.
    bias = torch.zeros_like(allowed, dtype=dtype).masked_fill_(~allowed, -torch.inf)

    def own(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return sparsa.nn.attention(q, k, v, mask.pattern)

    def dense(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], bias)[0]

    def by_head(h: int) -> torch.Tensor:
        scores = torch.sparse.sampled_addmm(peer, q[h], k[h].T, beta=0, alpha=width**-0.5)
        return torch.sparse.softmax(scores.to_sparse_coo(), 1) @ v[h]

    def trained(attend: Callable[..., torch.Tensor]) -> torch.Tensor:
        leaves = [x.detach().requires_grad_() for x in operands]
        return torch.autograd.grad(attend(*leaves), leaves, q)[2]

    calls = {"sparsa": lambda: own(q, k, v), "torch dense": lambda: dense(q, k, v)}
    if dtype is torch.float32:
        calls["torch sparse"] = lambda: torch.stack([by_head(h) for h in range(heads)])
    label = f"{name}, length {rows.shape[0]}, {mask.density:.1%}"
    operation = "attention" if dtype is torch.float32 else "bfloat16 attention"
    yield Case(operation, label, _index_bytes(mask) + operands.nbytes, calls)
    calls = {"sparsa": partial(trained, own), "torch dense": partial(trained, dense)}
    yield Case(f"{operation} and gradient", label, _index_bytes(mask) + 2 * operands.nbytes, calls)
