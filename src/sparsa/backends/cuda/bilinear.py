"""Complex products from real kernels."""

from collections.abc import Callable

import torch
from torch import Tensor


def product(real: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """`real`, which is linear in each operand and takes any strides, also of complex ones."""
    if not x.is_complex():
        return real(x, y)
    first = real(x.real, y.real).sub_(real(x.imag, y.imag))
    return torch.complex(first, real(x.real, y.imag).add_(real(x.imag, y.real)))
