"""Changing the resolution of a grid of sites without weights: pooling and upsampling."""

import math
import numbers
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import as_shape
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.nn import neighbours, windows
from sparsa.nn.operands import as_floats, as_sites
from sparsa.ops.align import gathering
from sparsa.ops.operands import as_sparse
from sparsa.primitives.layouts import Layout

EXACT_LENGTH = 2**50  # up to here, dividing by a scale in float64 is off by less than one place


def avg_pool(
    x: SparseTensor,
    kernel_size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    count_include_pad: bool = True,
    stored: bool = False,
) -> SparseTensor:
    """Average a sparse grid over windows, as PyTorch's average pooling does a dense one.

    Parameters
    ----------
    x : SparseTensor, shape (batch, *spatial, channels)
        The input. The channels must be its only dense axis.
    kernel_size : int or tuple of int
        The size of the window, for all spatial axes or for each.
    stride : int or tuple of int, optional
        The step between windows. By default, `kernel_size`.
    padding : int, sequence, "same" or "valid", default 0
        The zeros around the grid. It takes the same forms as in `conv`.
    count_include_pad : bool, default True
        Whether the padding counts in the divisor.
    stored : bool, default False
        Average only the stored sites of each window. By default, absent sites count as the fill
        value.

    Returns
    -------
    SparseTensor, shape (batch, *out_spatial, channels)
        It is stored wherever the window covers a site of `x`. Integers and booleans give float64.

    Examples
    --------
    >>> import sparsa
    >>> x = sparsa.coo([[0], [2]], [[6.0]], (1, 4, 1))
    >>> sparsa.nn.avg_pool(x, 2).values, sparsa.nn.avg_pool(x, 2, stored=True).values
    (array([[3.]]), array([[6.]]))
    """
    x, window, pattern, pools = _pools(x, kernel_size, stride, 1, padding, "avg_pool")
    counts_padding = count_include_pad and not stored
    if (
        counts_padding
        and x.fill_value != 0
        and any(slide.before or slide.after for slide in window)
    ):
        raise ValueError(
            f"avg_pool: the fill value of x is {x.fill_value}, so padding with 0 would leave no "
            "single fill; pass count_include_pad=False"
        )
    values = as_floats(x.values)
    dtype = arrays.dtype_of(values)
    exact = dtypes.accumulator(dtype)

    def build() -> tuple[Array, Array]:
        """The weight of each site in each of its pools, and that of each pool's absent sites."""
        sizes = counts = primitives.segment_sizes(pools)
        if counts_padding:
            taps = math.prod(slide.size for slide in window)
            sizes = arrays.full((pattern.nnz,), taps, dtypes.FLOAT64, counts)
        elif not stored:
            sizes = _sizes(pattern, x.pattern, window)
        return primitives.segment_broadcast(pools, (1 / sizes).astype(exact)), 1 - counts / sizes

    # Dividing each site before the sum, instead of dividing the sum, avoids overflow.
    weights, absent = x.pattern._cached(
        ("pool weights", window, counts_padding, stored, exact), build
    )
    means = primitives.spmm(pools, weights, arrays.astype(values, exact))
    if x.fill_value != 0 and not stored:
        with np.errstate(all="ignore"):
            absent = np.where(absent > 0, absent * x.fill_value.item(), 0).astype(exact)
        means = means + arrays.asarray_like(absent[:, None], means)
    return SparseTensor._from_parts(pattern, arrays.astype(means, dtype), x.fill_value)


def max_pool(
    x: SparseTensor,
    kernel_size: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    stored: bool = False,
) -> SparseTensor:
    """Take the maximum of a sparse grid over windows, as PyTorch's max pooling does.

    Of equal maxima, the first stored one gets the gradient.

    Parameters
    ----------
    x : SparseTensor, shape (batch, *spatial, channels)
        The input, which must be real. The channels must be its only dense axis.
    kernel_size : int or tuple of int
        The size of the window, for all spatial axes or for each.
    stride : int or tuple of int, optional
        The step between windows. By default, `kernel_size`.
    padding : int, sequence, "same" or "valid", default 0
        The border around the grid, in the same forms as in `conv`. It never gives the maximum.
    dilation : int or tuple of int, default 1
        The distance between the taps of the window.
    stored : bool, default False
        Take the maximum of only the stored sites, as Paddle and spconv do. By default, absent sites
        count as the fill value.

    Returns
    -------
    SparseTensor, shape (batch, *out_spatial, channels)
        It is stored wherever the window covers a site of `x`.

    Examples
    --------
    >>> import sparsa
    >>> x = sparsa.coo([[0], [2]], [[-6.0]], (1, 4, 1))
    >>> sparsa.nn.max_pool(x, 2).values, sparsa.nn.max_pool(x, 2, stored=True).values
    (array([[0.]]), array([[-6.]]))
    """
    x, window, pattern, pools = _pools(x, kernel_size, stride, dilation, padding, "max_pool")
    if arrays.dtype_of(x).kind == "c":
        raise TypeError(f"max_pool: dtype {x.dtype} is complex, and so has no maximum")
    values = x.values
    ones = arrays.full((pools.nnz, 1), 1, arrays.dtype_of(x), values)
    largest = primitives.extreme_spmm("max", pools, ones, values[:, None])
    largest = largest.reshape(pattern.nnz, x.shape[-1])  # the gradient of an index would copy
    if not stored:
        gaps = x.pattern._cached(
            ("gaps", window),
            lambda: primitives.segment_sizes(pools) < _sizes(pattern, x.pattern, window),
        )
        _, gaps, fill = arrays.unify(largest, gaps[:, None], np.full((), x.fill_value))
        where = arrays.namespace(largest).where
        if x.fill_value == x.fill_value:
            largest = arrays.evaluate(_filled, largest, gaps, fill, where)
        else:
            largest = where(gaps, fill, largest)
    return SparseTensor._from_parts(pattern, largest, x.fill_value)


def _filled(largest: Array, gaps: Array, fill: Array, where: Any) -> Array:
    return where(gaps & (largest < fill), fill, largest)


def upsample(x: SparseTensor, scale: Any) -> SparseTensor:
    """Resample a sparse grid by its nearest neighbours.

    Position `i` of an axis of the result holds what was at `floor(i / scale)`.

    Parameters
    ----------
    x : SparseTensor
        Usually of shape (batch, *spatial, channels).
    scale : float or sequence of float
        One positive factor for all spatial axes, one for each of them, or one for every axis of
        `x`.

    Returns
    -------
    SparseTensor
        An axis of length `n` in `x` has length `floor(n * scale)`.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.upsample(sparsa.asarray([1, 0, 2]), [1.5]).to_dense()
    array([1, 1, 0, 2])
    """
    x = as_sparse(x, "upsample")
    scales = _scales(scale, x.shape)
    shape = as_shape([math.floor(n * s) for n, s in zip(x.shape, scales, strict=True)], "upsample")
    longest = map(max, x.shape, shape)
    if any(type(s) is float and n > EXACT_LENGTH for s, n in zip(scales, longest, strict=True)):
        raise ValueError(
            f"upsample: shape {x.shape} is too long to be scaled exactly by {scale}; "
            "use whole numbers"
        )
    pattern, values = x._parts()

    def build() -> tuple[Pattern, Array]:
        columns, entries = pattern._coordinates, arrays.arange(pattern.nnz, pattern._sample)
        for axis, s in enumerate(scales[: pattern.ndim]):
            if s != 1:
                column = arrays.wide(columns[axis])
                firsts, stops = (_first_place(column + k, s, shape[axis]) for k in (0, 1))
                origin, moved = windows.runs(firsts, stops - firsts, 1, shape[axis])
                columns = neighbours.repeated(columns, origin, axis, moved)
                entries = primitives.take(entries, origin)
        upsampled, order = Pattern._from_coo(columns, shape[: pattern.ndim], len(entries))
        return upsampled, primitives.take(entries, order)

    upsampled, origin = pattern._cached(("upsampled", scales[: pattern.ndim]), build)
    size = upsampled.nnz * math.prod(shape[pattern.ndim :]) * arrays.dtype_of(x).itemsize
    memory.require(size, f"upsample: {upsampled.nnz:,} entries of shape {shape[pattern.ndim :]}")
    for axis in range(pattern.ndim, x.ndim):
        if scales[axis] != 1:
            sources = (np.arange(shape[axis]) / scales[axis]).astype(dtypes.INT64)
            values = gathering.take(values, sources, axis - pattern.ndim + 1)
    return SparseTensor._from_parts(upsampled, primitives.take(values, origin), x.fill_value)


def _pools(
    x: Any, size: Any, stride: Any, dilation: Any, padding: Any, operation: str
) -> tuple[SparseTensor, windows.Window, Pattern, Layout]:
    x = as_sites(x, operation)
    stride = size if stride is None else stride
    window = windows.as_window(x.ndim - 2, size, stride, dilation, padding, operation)
    for slide, length in zip(window, x.shape[1:-1], strict=True):
        reach = slide.span if slide.dilation <= length else 0
        if max(slide.before, slide.after) > reach or not length:
            raise ValueError(
                f"{operation}: with padding {padding}, a window of size {size} could miss "
                f"the spatial shape {x.shape[1:-1]} altogether; pad less"
            )
    shape = windows.coarse_shape(x.pattern.shape, window, operation)
    return x, window, *neighbours.pools(x.pattern, window, shape)


def _sizes(coarse: Pattern, fine: Pattern, window: windows.Window) -> Array:
    """How many positions of the grid, padding aside, the window covers at each `coarse` site."""
    return math.prod(
        slide.taps_inside(coarse._coordinate(axis), fine.shape[axis])[1].astype(float)
        for axis, slide in enumerate(window, 1)
    )


def _scales(scale: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """A scale for every axis. Whole numbers become Python's integers, so that they are exact."""
    spatial = len(shape) - 2
    scales = list(scale) if np.iterable(scale) else [scale] * spatial
    if not all(isinstance(s, numbers.Real) and 0 < float(s) < math.inf for s in scales):
        raise ValueError(f"upsample: scale is {scale!r}, but it must hold positive numbers")
    if len(scales) == spatial > 0:
        scales = [1, *scales, 1]
    if len(scales) != len(shape):
        raise ValueError(
            f"upsample: scale is {scale!r} and x has shape {shape}; give a scale for every axis, "
            "or for the spatial ones of (batch, *spatial, channels)"
        )
    return tuple(int(s) if s == int(s) else float(s) for s in scales)


def _first_place(positions: Array, scale: float, length: int) -> Array:
    """The least `i` with `floor(i / scale) >= position`, or `length` if that is less."""
    if type(scale) is int:
        return positions * scale
    places = np.ceil(positions * scale)
    places -= (places - 1) / scale >= positions
    places += places / scale < positions
    return np.minimum(places.astype(dtypes.INT64), length)
