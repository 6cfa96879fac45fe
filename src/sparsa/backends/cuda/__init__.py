"""The CUDA back end: Triton kernels and PyTorch's sort, scan and search, on CUDA tensors."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sparsa.backends.cuda import kernels
    from sparsa.primitives.backend import Backend

    _checked: Backend = kernels
