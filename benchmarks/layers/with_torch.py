"""A pruned linear layer in plain PyTorch. The dense forms are spared masking their weight."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.layers.cases import Form, Linear

VERSION = torch.__version__


def forms(case: Linear) -> dict[str, Form]:
    x, weight, bias, g = map(torch.tensor, case.operands())
    stored, full = weight != 0, weight.to_sparse_csr()
    # int32, which is what the MKL inside PyTorch takes.
    indices = full.crow_indices().int(), full.col_indices().int()
    csr = torch.sparse_csr_tensor(*indices, full.values(), weight.shape, check_invariants=True)
    for leaf in x, weight, bias, csr:
        leaf.requires_grad_()

    def form(w: Tensor, forward: Callable[[], Tensor]) -> Form:
        return Form(
            lambda: (y := forward(), *torch.autograd.grad(y, (x, w, bias), g)),
            lambda gradient: gradient.to_dense()[stored],
        )

    found = {"dense": form(weight, lambda: functional.linear(x, weight, bias))}
    if torch.backends.mkldnn.is_available():
        # On some CPUs oneDNN is much faster than the BLAS that `linear` calls by default.
        found["dense, oneDNN"] = form(
            weight, lambda: functional.linear(x.to_mkldnn(), weight, bias).to_dense()
        )
    if case.density <= 0.1:
        found["csr"] = form(csr, lambda: torch.sparse.mm(csr, x.T).T + bias)
        # With a reduction named, PyTorch runs kernels of its own instead of MKL's.
        found["csr, reduce"] = form(
            csr, lambda: torch.sparse.mm(csr, x.T.contiguous(), "sum").T + bias
        )
    return found
