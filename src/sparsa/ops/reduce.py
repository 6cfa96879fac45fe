"""Reductions."""

import math
from typing import Any

from sparsa import arrays
from sparsa.ops.operands import as_operand
from sparsa.tensor import SparseTensor


def count_nonzero(x: Any) -> int:
    """How many elements of `x`, sparse or dense, are not 0. Unlike `nnz`, it reads the values."""
    x = as_operand(x, "count_nonzero")
    if not isinstance(x, SparseTensor):
        return int(arrays.namespace(x).count_nonzero(x))
    values = x.storage.values
    absent = x.size - math.prod(values.shape)
    return count_nonzero(values) + (absent if x.fill_value != 0 else 0)


def sparsity(x: Any) -> float:
    """The share of the elements of `x`, sparse or dense, that are 0, whether stored or not."""
    x = as_operand(x, "sparsity")
    return 1 - count_nonzero(x) / (math.prod(x.shape) or 1)


__all__ = ["count_nonzero", "sparsity"]
