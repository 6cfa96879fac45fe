"""The form in which `nn.aggregate` calls `shortcuts.times_dense`."""

from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dense.arrays import Array
from sparsa.ops.products import shortcuts


def times_dense(a: SparseTensor, transpose: bool, x: Array, out: Any) -> Array | None:
    """`a @ x`, or `a.mT @ x`, if there is a shortcut for it."""
    return shortcuts.times_dense((a.mT if transpose else a).storage, x, out)
