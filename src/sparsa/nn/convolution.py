"""Convolutions over sparse sites. They follow PyTorch, except that the channels come last."""

import math
from typing import Any

from sparsa import primitives
from sparsa.core.axes import Shape, as_integer, as_shape
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, traits
from sparsa.dense.arrays import Array
from sparsa.nn import neighbours, windows
from sparsa.nn.operands import as_dense, as_sites, require_zero_fill
from sparsa.primitives.layouts import Rulebook


def conv(
    x: SparseTensor,
    weight: Array,
    bias: Array | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    sites: Pattern | SparseTensor | None = None,
) -> SparseTensor:
    """Convolve a sparse grid, as PyTorch's `conv1d`, `conv2d` and `conv3d` do a dense one.

    Parameters
    ----------
    x : SparseTensor, shape (batch, *spatial, channels)
        The input. The channels must be its only dense axis, and its fill value must be 0.
    weight : array, shape (out_channels, channels / groups, *kernel)
        The filters, in PyTorch's layout.
    bias : array, shape (out_channels,), optional
        It is added only at the stored sites of the result.
    stride : int or tuple of int, default 1
        The step between windows, for all spatial axes or for each.
    padding : int, sequence, "same" or "valid", default 0
        The zeros around the grid. A sequence has a number or a `(before, after)` pair for each
        spatial axis. "same" needs stride 1.
    dilation : int or tuple of int, default 1
        The distance between the taps of the kernel.
    groups : int, default 1
        The number of groups of channels that do not mix.
    sites : Pattern or SparseTensor, optional
        Compute the result at exactly these sites. By default it is stored wherever the kernel
        covers a site of `x`.

    Returns
    -------
    SparseTensor, shape (batch, *out_spatial, out_channels)

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> x = sparsa.coo([[0], [2]], [[1.0]], (1, 6, 1))
    >>> sparsa.nn.conv(x, np.array([[[1.0, 2.0, 3.0]]]), padding=1).to_dense().ravel()
    array([0., 3., 2., 1., 0., 0.])
    """
    return _conv(x, weight, bias, stride, padding, dilation, groups, sites, "conv")


def submanifold_conv(
    x: SparseTensor, weight: Array, bias: Array | None = None, *, dilation: Any = 1, groups: int = 1
) -> SparseTensor:
    """Convolve a sparse grid at its own sites only, so that the pattern never grows.

    This is `conv` with `padding="same"` and `sites=x`.

    Parameters
    ----------
    x : SparseTensor, shape (batch, *spatial, channels)
        The input. The channels must be its only dense axis, and its fill value must be 0.
    weight : array, shape (out_channels, channels / groups, *kernel)
        The filters, in PyTorch's layout.
    bias : array, shape (out_channels,), optional
        It is added only at the stored sites.
    dilation : int or tuple of int, default 1
        The distance between the taps of the kernel, for all spatial axes or for each.
    groups : int, default 1
        The number of groups of channels that do not mix.

    Returns
    -------
    SparseTensor, shape (batch, *spatial, out_channels)
        It has the pattern of `x`.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> x = sparsa.coo([[0, 0], [2, 3]], [[1.0], [10.0]], (1, 6, 1))
    >>> sparsa.nn.submanifold_conv(x, np.array([[[1.0, 2.0, 3.0]]])).to_dense().ravel()
    array([ 0.,  0., 32., 21.,  0.,  0.])
    """
    return _conv(x, weight, bias, 1, "same", dilation, groups, x, "submanifold_conv")


def conv_transpose(
    x: SparseTensor,
    weight: Array,
    bias: Array | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    sites: Pattern | SparseTensor | None = None,
) -> SparseTensor:
    """Apply a transposed convolution to a sparse grid, as PyTorch does to a dense one.

    Parameters
    ----------
    x : SparseTensor, shape (batch, *spatial, channels)
        The input. The channels must be its only dense axis, and its fill value must be 0.
    weight : array, shape (channels, out_channels / groups, *kernel)
        The filters, in PyTorch's layout.
    bias : array, shape (out_channels,), optional
        It is added only at the stored sites of the result.
    stride : int or tuple of int, default 1
        The stride of the convolution that this transposes, for all spatial axes or for each.
    padding : int, sequence, "same" or "valid", default 0
        How much is cut off the borders of the result. It takes the same forms as in `conv`.
    output_padding : int or tuple of int, default 0
        How much is added to the far side of the result. It must be less than the larger of `stride`
        and `dilation`. If it is 0, the shape of `sites` decides it.
    dilation : int or tuple of int, default 1
        The distance between the taps of the kernel.
    groups : int, default 1
        The number of groups of channels that do not mix.
    sites : Pattern or SparseTensor, optional
        Compute the result at exactly these sites. Pass the input of a strided `conv` to return to
        its pattern, as a U-Net does. By default the result is stored wherever the kernel reaches
        from a site of `x`.

    Returns
    -------
    SparseTensor, shape (batch, *out_spatial, out_channels)

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> x = sparsa.coo([[0], [1]], [[1.0]], (1, 3, 1))
    >>> sparsa.nn.conv_transpose(x, np.array([[[1.0, 2.0]]]), stride=2).to_dense().ravel()
    array([0., 0., 1., 2., 0., 0.])
    """
    name = "conv_transpose"
    x, weight, bias, groups = _operands(x, weight, bias, groups, name, transposed=True)
    coarse, rank = x.pattern, x.ndim - 2
    window = windows.as_window(rank, tuple(weight.shape[2:]), stride, dilation, padding, name)
    least = [
        (n - 1) * slide.stride + slide.span + 1 - slide.before - slide.after
        for slide, n in zip(window, coarse.shape[1:], strict=True)
    ]
    limits = tuple(max(slide.stride, slide.dilation) for slide in window)
    extras = windows.per_axis(output_padding, rank, "output_padding", name, least=0)
    if any(extra >= limit for extra, limit in zip(extras, limits, strict=True)):
        raise ValueError(
            f"{name}: output_padding is {output_padding}, but it must be below {limits}, "
            "the larger of stride and dilation"
        )
    fine = _as_pattern(sites, name)
    if fine is not None and fine.ndim == coarse.ndim and not any(extras):
        axes = zip(fine.shape[1:], least, limits, strict=True)
        extras = tuple(min(max(n - low, 0), limit - 1) for n, low, limit in axes)
    lengths = tuple(low + extra for low, extra in zip(least, extras, strict=True))
    if min(lengths) < 1 or 0 in coarse.shape[1:]:
        raise ValueError(
            f"{name}: x of shape {x.shape} and weight of shape {tuple(weight.shape)} "
            f"leave nothing of a result with padding {padding}"
        )
    shape = as_shape((coarse.shape[0], *lengths), name)
    fine = neighbours.reachable(coarse, window, shape, upwards=True) if fine is None else fine
    _require_shape(fine, shape, name)
    rulebook = neighbours.rulebook_between(coarse, fine, window).T
    return SparseTensor._from_parts(
        fine, _convolved(rulebook, x.values, weight, bias, groups, transposed=True)
    )


def _conv(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    sites: Any,
    operation: str,
) -> SparseTensor:
    x, weight, bias, groups = _operands(x, weight, bias, groups, operation, transposed=False)
    fine, kernel = x.pattern, tuple(weight.shape[2:])
    window = windows.as_window(x.ndim - 2, kernel, stride, dilation, padding, operation)
    shape = windows.coarse_shape(fine.shape, window, operation)
    coarse = _as_pattern(sites, operation)
    coarse = neighbours.reachable(fine, window, shape, upwards=False) if coarse is None else coarse
    _require_shape(coarse, shape, operation)
    rulebook = neighbours.rulebook_between(coarse, fine, window)
    return SparseTensor._from_parts(
        coarse, _convolved(rulebook, x.values, weight, bias, groups, transposed=False)
    )


def _operands(
    x: Any, weight: Any, bias: Any, groups: Any, operation: str, transposed: bool
) -> tuple[SparseTensor, Array, Array | None, int]:
    x, weight = as_sites(x, operation), as_dense(weight, "weight", operation)
    require_zero_fill(x, operation)
    bias = None if bias is None else arrays.as_array(bias, operation)
    traits.require_one_library(
        (x._storage.values, weight, bias), f"{operation} of x, weight and bias"
    )
    groups, shape = as_integer(groups, "groups", operation), tuple(weight.shape)
    both = f"{operation}: x has shape {x.shape} and weight has shape {shape}"
    if len(shape) != x.ndim or 0 in shape:
        layout = "channels, out_channels" if transposed else "out_channels, channels"
        raise ValueError(
            f"{both}, but weight must be ({layout} / groups, *kernel), "
            f"with {x.ndim - 2} kernel axes and no empty axis"
        )
    if groups < 1 or shape[0] % groups:
        raise ValueError(f"{both}, whose first axis cannot be split into {groups} groups")
    channels, out = (shape[0], shape[1] * groups)[:: 1 if transposed else -1]
    if channels != x.shape[-1]:
        raise ValueError(
            f"{both}, which with groups={groups} takes {channels} channels, not {x.shape[-1]}"
        )
    if bias is not None and tuple(bias.shape) != (out,):
        raise ValueError(
            f"{operation}: bias has shape {tuple(bias.shape)}, "
            f"but weight of shape {shape} gives {out} channels"
        )
    return x, weight, bias, groups


def _as_pattern(sites: Any, operation: str) -> Pattern | None:
    if sites is None or isinstance(sites, Pattern):
        return sites
    if not isinstance(sites, SparseTensor):
        raise TypeError(
            f"{operation}: sites must be a pattern or a sparse tensor, not {type(sites).__name__}"
        )
    return sites.pattern


def _require_shape(sites: Pattern, shape: Shape, operation: str) -> None:
    if sites.shape != shape:
        raise ValueError(
            f"{operation}: sites has the sparse axes {sites.shape}, but the result has {shape}"
        )


def _convolved(
    rulebook: Rulebook,
    values: Array,
    weight: Array,
    bias: Array | None,
    groups: int,
    transposed: bool,
) -> Array:
    """The values of the result. `weight` is rearranged to (taps, groups, in, out) on the way."""
    if bias is not None:
        weight, bias = arrays.promote(weight, bias)
    values, weight = arrays.promote(values, weight)
    xp, (first, second, *kernel) = arrays.namespace(values), weight.shape
    weight = xp.reshape(weight, (groups, first // groups, second, math.prod(kernel)))
    weight = xp.permute_dims(weight, (3, 0, 1, 2) if transposed else (3, 0, 2, 1))
    values = xp.reshape(values, (len(values), groups, weight.shape[2]))
    if bias is not None:
        bias = xp.reshape(arrays.promote(weight, bias)[1], (groups, weight.shape[3]))
    out = primitives.convolve(rulebook, values, weight, bias)
    return xp.reshape(out, (len(out), groups * weight.shape[3]))
