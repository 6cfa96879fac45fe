"""Products of a sparse matrix with dense ones: which kernel takes which shape of operand."""

import numpy as np

from sparsa.backends.cpu.kernels.products.linear import project
from sparsa.backends.cpu.kernels.products.multihead import head_sddmm, head_spmm
from sparsa.backends.cpu.kernels.products.sddmm import matrix_sddmm
from sparsa.backends.cpu.kernels.products.spmm import stacked_spmm
from sparsa.backends.cpu.kernels.products.spmv import spmv
from sparsa.primitives.layouts import Layout


def spmm(
    layout: Layout,
    values: np.ndarray,
    x: np.ndarray,
    axis: int = 0,
    bias: np.ndarray | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    if x.ndim == 1:
        return spmv(layout, values, x)
    if x.ndim == 3:
        return stacked_spmm(layout, values, x, None) if axis else head_spmm(layout, values, x)
    if axis:
        return project(layout, values, x, bias, None)[0]
    return stacked_spmm(layout, values, x[None], None if out is None else out[None])[0]


def sddmm(layout: Layout, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return matrix_sddmm(layout, x, y) if x.ndim == 2 else head_sddmm(layout, x, y)


def spmm_grad(
    layout: Layout, g: np.ndarray, values: np.ndarray, x: np.ndarray, axis: int
) -> tuple[np.ndarray, ...]:
    """Both gradients in one pass. Only a linear layer gains, by transposing each panel once."""
    if axis and x.ndim == 2:
        return project(layout.T, values, g, None, x)[::-1]
    return NotImplemented
