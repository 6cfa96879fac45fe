"""Complex products from real kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def product(real: Callable[..., Tensor], fixed: Any, x: Tensor, y: Tensor) -> Tensor:
    """`real(fixed, x, y)`, which is linear in each and takes any strides, also of complex ones."""
    if not x.is_complex():
        return real(fixed, x, y)
    first = real(fixed, x.real, y.real).sub_(real(fixed, x.imag, y.imag))
    return torch.complex(first, real(fixed, x.real, y.imag).add_(real(fixed, x.imag, y.real)))
