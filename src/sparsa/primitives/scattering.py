"""The transposed product that builds no transpose."""

import numpy as np

from sparsa import backends
from sparsa.layout import Layout


def scattered_spmm(layout: Layout, values: np.ndarray, x: np.ndarray) -> np.ndarray | None:
    """out[j] = sum of values[p] * x[i] over the entries p = (i, j), or None if `spmm` is better.

    `layout` has no `order`, and `x` is (rows, width), with both at least 1.
    """
    return backends.of(x).scattered_spmm(layout, values, x)
