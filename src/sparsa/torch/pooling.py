"""Layers that change the resolution of a grid. Each takes the arguments of its function."""

from collections.abc import Callable
from typing import Any

import torch

from sparsa import nn
from sparsa.core.tensor import SparseTensor


class _Resampling(torch.nn.Module):
    def __init__(self, function: Callable[..., SparseTensor], **options: Any) -> None:
        super().__init__()
        self.function, self.options = function, options

    def forward(self, x: SparseTensor) -> SparseTensor:
        """The function of `x`."""
        return self.function(x, **self.options)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.options.items())


class AvgPool(_Resampling):
    """`sparsa.nn.avg_pool`."""

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0, **options: Any):
        super().__init__(
            nn.avg_pool, kernel_size=kernel_size, stride=stride, padding=padding, **options
        )


class MaxPool(_Resampling):
    """`sparsa.nn.max_pool`."""

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0, **options: Any):
        super().__init__(
            nn.max_pool, kernel_size=kernel_size, stride=stride, padding=padding, **options
        )


class Upsample(_Resampling):
    """`sparsa.nn.upsample`."""

    def __init__(self, scale: Any) -> None:
        super().__init__(nn.upsample, scale=scale)
