"""Convolution layers on tensors shaped (batch, *spatial, channels).

Each is its PyTorch namesake with another `forward`, so the two take the same arguments, start from
the same weights and load each other's `state_dict`.
"""

# A layer takes sparse tensors where its base takes dense ones.
# mypy: disable-error-code="misc"

from typing import Any

import torch
from torch.nn.modules.conv import _ConvNd

from sparsa import nn
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor


class _Conv(_ConvNd):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.padding_mode != "zeros":
            raise ValueError(
                f"{type(self).__name__}: padding_mode is {self.padding_mode!r}, "
                "but only 'zeros' is supported; use sparsa.pad for the others"
            )

    def forward(self, x: SparseTensor, sites: Pattern | SparseTensor | None = None) -> SparseTensor:
        """The result, at `sites` if they are given."""
        options = {
            name: getattr(self, name) for name in ("stride", "padding", "dilation", "groups")
        }
        if self.transposed:
            options["output_padding"] = self.output_padding
            return nn.conv_transpose(x, self.weight, self.bias, sites=sites, **options)
        return nn.conv(x, self.weight, self.bias, sites=sites, **options)


class _Submanifold(torch.nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: Any, **kwargs: Any):
        if fixed := sorted(kwargs.keys() & {"stride", "padding", "padding_mode"}):
            raise TypeError(
                f"{type(self).__name__}: it keeps the sites of its input, so it takes no "
                f"{fixed[0]}; a Conv layer does"
            )
        super().__init__(in_channels, out_channels, kernel_size, padding="same", **kwargs)

    def forward(self: Any, x: SparseTensor) -> SparseTensor:
        """The result, on the pattern of `x`."""
        return nn.submanifold_conv(
            x, self.weight, self.bias, dilation=self.dilation, groups=self.groups
        )


class Conv1d(_Conv, torch.nn.Conv1d):
    """`sparsa.nn.conv` over one spatial axis."""


class Conv2d(_Conv, torch.nn.Conv2d):
    """`sparsa.nn.conv` over two spatial axes."""


class Conv3d(_Conv, torch.nn.Conv3d):
    """`sparsa.nn.conv` over three spatial axes."""


class ConvTranspose1d(_Conv, torch.nn.ConvTranspose1d):
    """`sparsa.nn.conv_transpose` over one spatial axis."""


class ConvTranspose2d(_Conv, torch.nn.ConvTranspose2d):
    """`sparsa.nn.conv_transpose` over two spatial axes."""


class ConvTranspose3d(_Conv, torch.nn.ConvTranspose3d):
    """`sparsa.nn.conv_transpose` over three spatial axes."""


class SubmanifoldConv1d(_Submanifold, torch.nn.Conv1d):
    """`sparsa.nn.submanifold_conv` over one spatial axis."""


class SubmanifoldConv2d(_Submanifold, torch.nn.Conv2d):
    """`sparsa.nn.submanifold_conv` over two spatial axes."""


class SubmanifoldConv3d(_Submanifold, torch.nn.Conv3d):
    """`sparsa.nn.submanifold_conv` over three spatial axes."""
