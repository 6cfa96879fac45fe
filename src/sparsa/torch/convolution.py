"""Convolution layers on tensors shaped (batch, *spatial, channels).

Each is its PyTorch namesake with another `forward`, so the two take the same arguments, start from
the same weights and load each other's `state_dict`.
"""

# A layer takes sparse tensors where its base takes dense ones.
# mypy: disable-error-code="misc"

from typing import Any

import torch

from sparsa import nn
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor

Lengths = int | tuple[int, ...]


class _Conv(torch.nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths | str = 0,
        dilation: Lengths = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        _require_zero_padding(self, padding_mode)
        shape = in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(*shape, groups, bias, padding_mode, device, dtype)

    def forward(
        self: Any, x: SparseTensor, sites: Pattern | SparseTensor | None = None
    ) -> SparseTensor:
        """The result, at `sites` if they are given."""
        return nn.conv(x, self.weight, self.bias, sites=sites, **_geometry(self))


class _ConvTranspose(torch.nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths = 0,
        output_padding: Lengths = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Lengths = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        _require_zero_padding(self, padding_mode)
        shape = in_channels, out_channels, kernel_size, stride, padding, output_padding
        super().__init__(*shape, groups, bias, dilation, padding_mode, device, dtype)

    def forward(
        self: Any, x: SparseTensor, sites: Pattern | SparseTensor | None = None
    ) -> SparseTensor:
        """The result, at `sites` if they are given."""
        options = {"sites": sites, "output_padding": self.output_padding, **_geometry(self)}
        return nn.conv_transpose(x, self.weight, self.bias, **options)


class _Submanifold(torch.nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        *,
        dilation: Lengths = 1,
        groups: int = 1,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, 1, "same", dilation
        super().__init__(*shape, groups, bias, "zeros", device, dtype)

    def forward(self: Any, x: SparseTensor) -> SparseTensor:
        """The result, on the pattern of `x`."""
        return nn.submanifold_conv(
            x, self.weight, self.bias, dilation=self.dilation, groups=self.groups
        )


def _geometry(layer: torch.nn.Module) -> dict[str, Any]:
    return {name: getattr(layer, name) for name in ("stride", "padding", "dilation", "groups")}


def _require_zero_padding(layer: torch.nn.Module, mode: str) -> None:
    if mode != "zeros":
        raise ValueError(
            f"{type(layer).__name__}: padding_mode is {mode!r}, "
            "but only 'zeros' is supported; use sparsa.pad for the others"
        )


class Conv1d(_Conv, torch.nn.Conv1d):
    """Sparse convolution over one spatial axis: `sparsa.nn.conv` as a layer.

    The input is shaped `(batch, length, in_channels)`. The result is stored wherever the kernel
    meets a stored site, or at the `sites` that are passed as a second argument.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, stride, padding, dilation, groups, bias, device, dtype
        As for `torch.nn.Conv1d`.
    padding_mode : {"zeros"}

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2]], torch.ones(1, 3), (1, 5, 3))
    >>> sparsa.torch.Conv1d(3, 8, 3)(x).shape
    (1, 3, 8)
    """


class Conv2d(_Conv, torch.nn.Conv2d):
    """Sparse convolution over two spatial axes: `sparsa.nn.conv` as a layer.

    The input is shaped `(batch, height, width, in_channels)`. The result is stored wherever the
    kernel meets a stored site, or at the `sites` that are passed as a second argument.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, stride, padding, dilation, groups, bias, device, dtype
        As for `torch.nn.Conv2d`.
    padding_mode : {"zeros"}

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2]], torch.ones(1, 3), (1, 5, 5, 3))
    >>> sparsa.torch.Conv2d(3, 8, 3)(x).shape
    (1, 3, 3, 8)
    """


class Conv3d(_Conv, torch.nn.Conv3d):
    """Sparse convolution over three spatial axes: `sparsa.nn.conv` as a layer.

    The input is shaped `(batch, depth, height, width, in_channels)`. The result is stored wherever
    the kernel meets a stored site, or at the `sites` that are passed as a second argument.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, stride, padding, dilation, groups, bias, device, dtype
        As for `torch.nn.Conv3d`.
    padding_mode : {"zeros"}

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2], [2]], torch.ones(1, 3), (1, 5, 5, 5, 3))
    >>> sparsa.torch.Conv3d(3, 8, 3)(x).shape
    (1, 3, 3, 3, 8)
    """


class ConvTranspose1d(_ConvTranspose, torch.nn.ConvTranspose1d):
    """Transposed sparse convolution over one spatial axis: `sparsa.nn.conv_transpose` as a layer.

    The input is shaped `(batch, length, in_channels)`. The result is stored wherever a stored site
    reaches, or at the `sites` that are passed as a second argument.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, stride, padding, output_padding, groups, bias, dilation, device, dtype
        As for `torch.nn.ConvTranspose1d`.
    padding_mode : {"zeros"}

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2]], torch.ones(1, 3), (1, 5, 3))
    >>> sparsa.torch.ConvTranspose1d(3, 8, 3)(x).shape
    (1, 7, 8)
    """


class ConvTranspose2d(_ConvTranspose, torch.nn.ConvTranspose2d):
    """Transposed sparse convolution over two spatial axes: `sparsa.nn.conv_transpose` as a layer.

    The input is shaped `(batch, height, width, in_channels)`. The result is stored wherever a
    stored site reaches, or at the `sites` that are passed as a second argument.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, stride, padding, output_padding, groups, bias, dilation, device, dtype
        As for `torch.nn.ConvTranspose2d`.
    padding_mode : {"zeros"}

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2]], torch.ones(1, 3), (1, 5, 5, 3))
    >>> sparsa.torch.ConvTranspose2d(3, 8, 3)(x).shape
    (1, 7, 7, 8)
    """


class ConvTranspose3d(_ConvTranspose, torch.nn.ConvTranspose3d):
    """Transposed sparse convolution over three spatial axes: `sparsa.nn.conv_transpose` as a layer.

    The input is shaped `(batch, depth, height, width, in_channels)`. The result is stored wherever
    a stored site reaches, or at the `sites` that are passed as a second argument.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, stride, padding, output_padding, groups, bias, dilation, device, dtype
        As for `torch.nn.ConvTranspose3d`.
    padding_mode : {"zeros"}

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2], [2]], torch.ones(1, 3), (1, 5, 5, 5, 3))
    >>> sparsa.torch.ConvTranspose3d(3, 8, 3)(x).shape
    (1, 7, 7, 7, 8)
    """


class SubmanifoldConv1d(_Submanifold, torch.nn.Conv1d):
    """Submanifold convolution over one spatial axis: `sparsa.nn.submanifold_conv` as a layer.

    The input is shaped `(batch, length, in_channels)`. The result has the pattern of the input, so
    there is no stride and no padding to choose.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, dilation, groups, bias, device, dtype
        As for `torch.nn.Conv1d`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2]], torch.ones(1, 3), (1, 5, 3))
    >>> sparsa.torch.SubmanifoldConv1d(3, 8, 3)(x).shape
    (1, 5, 8)
    """


class SubmanifoldConv2d(_Submanifold, torch.nn.Conv2d):
    """Submanifold convolution over two spatial axes: `sparsa.nn.submanifold_conv` as a layer.

    The input is shaped `(batch, height, width, in_channels)`. The result has the pattern of the
    input, so there is no stride and no padding to choose.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, dilation, groups, bias, device, dtype
        As for `torch.nn.Conv2d`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2]], torch.ones(1, 3), (1, 5, 5, 3))
    >>> sparsa.torch.SubmanifoldConv2d(3, 8, 3)(x).shape
    (1, 5, 5, 8)
    """


class SubmanifoldConv3d(_Submanifold, torch.nn.Conv3d):
    """Submanifold convolution over three spatial axes: `sparsa.nn.submanifold_conv` as a layer.

    The input is shaped `(batch, depth, height, width, in_channels)`. The result has the pattern of
    the input, so there is no stride and no padding to choose.

    Parameters
    ----------
    in_channels, out_channels : int
        The lengths of the last, dense axis of the input and of the result.
    kernel_size, dilation, groups, bias, device, dtype
        As for `torch.nn.Conv3d`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0], [2], [2], [2]], torch.ones(1, 3), (1, 5, 5, 5, 3))
    >>> sparsa.torch.SubmanifoldConv3d(3, 8, 3)(x).shape
    (1, 5, 5, 5, 8)
    """
