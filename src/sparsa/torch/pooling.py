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
    """Average pooling: `sparsa.nn.avg_pool` as a layer.

    The input is shaped `(batch, *spatial, channels)`.

    Parameters
    ----------
    kernel_size, stride, padding, count_include_pad, stored
        As for `sparsa.nn.avg_pool`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2]], torch.ones(1, 3), (1, 5, 5, 3))
    >>> sparsa.torch.AvgPool(2)(x).shape
    (1, 2, 2, 3)
    """

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        *,
        count_include_pad: bool = True,
        stored: bool = False,
    ) -> None:
        window = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        super().__init__(nn.avg_pool, **window, count_include_pad=count_include_pad, stored=stored)


class MaxPool(_Resampling):
    """Max pooling: `sparsa.nn.max_pool` as a layer.

    The input is shaped `(batch, *spatial, channels)`.

    Parameters
    ----------
    kernel_size, stride, padding, dilation, stored
        As for `sparsa.nn.max_pool`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2]], torch.ones(1, 3), (1, 5, 5, 3))
    >>> sparsa.torch.MaxPool(2)(x).shape
    (1, 2, 2, 3)
    """

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        *,
        dilation: Any = 1,
        stored: bool = False,
    ) -> None:
        window = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        super().__init__(nn.max_pool, **window, dilation=dilation, stored=stored)


class Upsample(_Resampling):
    """Nearest-neighbour upsampling: `sparsa.nn.upsample` as a layer.

    The input is shaped `(batch, *spatial, channels)`.

    Parameters
    ----------
    scale
        As for `sparsa.nn.upsample`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2]], torch.ones(1, 3), (1, 5, 5, 3))
    >>> sparsa.torch.Upsample(2)(x).shape
    (1, 10, 10, 3)
    """

    def __init__(self, scale: Any) -> None:
        super().__init__(nn.upsample, scale=scale)
