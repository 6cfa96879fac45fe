"""The CUDA back end beside torch.sparse and CuPy, on generated inputs."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from benchmarks.entries import Dense, Entries
from benchmarks.libraries.torch import EMULATED
from benchmarks.operands import Operands
from benchmarks.suites import operations
from benchmarks.table import SAME, Case, Row, Suite, coo, csr

# The first of each is a toy, which is small enough for Triton's interpreter and not otherwise run.
MATRICES = (
    *("powerlaw-40", "powerlaw-10k", "powerlaw-1m", "powerlaw-10m", "uniform-6m", "uniform-20m"),
    *("stencil-13m", "window-8m", "pruned-2m"),
)
SQUARED = ("powerlaw-40", "powerlaw-10k", "uniform-6m", "stencil-13m")  # fit for every library
BATCHES = ("ragged-3x4", "ragged-512x48", "ragged-32x4096")
MASKS = ("window-toy", "window-20", "window-100", "window-long", "uniform-330k")
HEADS = 8


def _cases(row: Row, options: Namespace) -> Iterator[Case]:
    names, widths = (
        (row.on[:1], (min(row.widths[0], 4),)) if options.toy else (row.on[1:], row.widths)
    )
    for name, dtype, width in product(names, row.dtypes, widths):
        if dtype != "float64" or width in (1, 64):
            yield Case(row.name, name, dtype, interface="cuda", width=width, seed=options.seed)


def _rolled(o: Operands) -> Entries:
    return Entries.of(o["a"].to_scipy()[np.roll(np.arange(o.shape[0]), 1)])


def _bias(o: Operands) -> Dense:
    """What a boolean mask would be turned into on each call."""
    bias = np.full(o.shape, -np.inf, o.case.dtype)
    bias[tuple(o.pattern.coords)] = 0
    return Dense(bias)


def _pieces(o: Operands) -> list[Entries]:
    rows, height = o["a"].to_scipy().reshape(-1, o.shape[2]).tocsr(), o.shape[1]
    return [Entries.of(rows[start : start + height]) for start in range(0, rows.shape[0], height)]


OPERANDS = operations.OPERANDS | {
    "b": _rolled,
    "pieces": _pieces,
    "mask": lambda o: replace(o.pattern, values=np.ones(o.pattern.nnz, np.float32)),
    "bias": _bias,
    "qkv": lambda o: o.signed(3, HEADS, o.shape[0], o.case.width),
}


def masked(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], bias)[0]


def trained(attend: Callable[..., Tensor], qkv: Tensor, mask: object) -> Tensor:
    leaves = [x.detach().requires_grad_() for x in qkv]
    return torch.autograd.grad(attend(*leaves, mask), leaves, qkv[0])[2]


def _row(name: str, code: str, **fields: object) -> Row:
    return Row(code, name=name, **{"on": MATRICES, "fresh": False} | fields)


_product = partial(_row, dtypes=("float32", "float64"), widths=operations.WIDTHS)
_structure = partial(_row, fresh=True)
_attention = partial(_row, on=MASKS, widths=(64,))
_ATTEND, _MASKED = "sparsa.nn.attention(*qkv, mask.pattern)", csr("masked(*qkv, bias)")
_TRAINED = {
    "code": "trained(sparsa.nn.attention, qkv, mask.pattern)",
    "torch": csr("trained(masked, qkv, bias)"),
}

ROWS = [
    _product("spmv", "a @ v", torch=csr(SAME), cupy=SAME, widths=(1,)),
    _product("spmm", "a @ x", torch=csr(SAME), cupy=SAME),
    _row("spmm_t", "a.T @ y", torch=csr("a.t() @ y"), cupy=SAME, widths=(64,)),
    _row(
        "spmm_batch",
        "a @ x",
        torch=(coo("torch.bmm(a, x)"), csr("torch.stack([*map(torch.matmul, pieces, x)])")),
        on=BATCHES,
        widths=(64,),
    ),
    _product(
        "sddmm",
        "sparsa.matmul(y, k.T, mask=a.pattern).values",
        torch=csr("torch.sparse.sampled_addmm(a, y, k.T, beta=0).values()"),
    ),
    _row("softmax", "sparsa.softmax(a).values", torch=coo("torch.sparse.softmax(a, 1).values()")),
    _row(
        "row_sum",
        "a.sum(1)",
        torch=csr("a @ torch.ones(a.shape[1], device=a.device)"),
        cupy="a.sum(1).ravel()",
    ),
    _attention("attention", _ATTEND, torch=(_MASKED, csr("attention_by_head(mask, *qkv)"))),
    _attention("attention and gradient", **_TRAINED),
    _attention("bfloat16 attention", _ATTEND, torch=_MASKED, dtypes=("bfloat16",)),
    _attention("bfloat16 attention and gradient", **_TRAINED, dtypes=("bfloat16",)),
    _structure("first spmm", "a @ x", torch=csr(SAME), widths=(64,)),
    _structure(
        "build", "sparsa.coo(*shuffled)", torch=coo("torch.sparse_coo_tensor(*shuffled).coalesce()")
    ),
    _structure("add", "a + b", torch=csr(SAME), cupy=SAME),
    _structure("transpose", "a.T.copy()", torch=csr("a.t().to_sparse_csr()"), cupy="a.T.tocsr()"),
    # On the CPU, PyTorch's columns come out unsorted.
    _structure(
        "spgemm",
        "a @ r",
        torch=csr("sorted_rows(a @ r)" if EMULATED else SAME),
        cupy=SAME,
        on=SQUARED,
    ),
]
SUITES = {
    "gpu": Suite(ROWS, globals(), OPERANDS, _cases, tolerance=1e-3, tolerances={"bfloat16": 3e-2})
}
