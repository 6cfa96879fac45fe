"""Quotients of Dask arrays that do not depend on how those are cut into blocks.

An absent zero stays zero over a broadcast divisor, but is NaN over an absent zero in a tensor of
its own shape. A block of length 1 has the shape of its part of a broadcast divisor, so the rule has
to be chosen for the whole arrays.
"""

import functools
import operator
from types import ModuleType
from typing import Any

import numpy as np

from sparsa.core.axes import broadcasts_to
from sparsa.core.tensor import SparseTensor
from sparsa.dask import private
from sparsa.ops.elementwise.general import over_broadcast_divisor

_UFUNCS = {
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    np.divide: np.divide,
    np.floor_divide: np.floor_divide,
}


def register(array: ModuleType) -> None:
    """Wrap the function through which all of Dask's operators and ufuncs go."""
    private.wrap_elemwise(array, _elemwise)


def _elemwise(wrapped: Any, _: None, args: Any, kwargs: Any) -> Any:
    if len(args) == 3 and all(isinstance(private.meta_of(x), SparseTensor) for x in args[1:]):
        function, x, y = args
        # A length that Dask does not know is NaN, and is taken to be the same on both sides.
        x_shape, y_shape = (tuple(-1 if n != n else n for n in z.shape) for z in (x, y))
        if function in _UFUNCS and not broadcasts_to(x_shape, y_shape):
            args = functools.partial(over_broadcast_divisor, _UFUNCS[function]), x, y
    return wrapped(*args, **kwargs)
