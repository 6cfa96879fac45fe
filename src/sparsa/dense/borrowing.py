"""Work on a framework's array in NumPy, where no gradient would be lost by that."""

from collections.abc import Callable

import numpy as np

from sparsa.dense import arrays, frameworks
from sparsa.dense.arrays import Array


def on_borrowed(function: Callable[[Array], Array], x: Array) -> Array:
    """`function(x)`, for a function of several steps that returns a new array.

    An untracked array on the host is lent to NumPy once for all the steps, and not once for each.
    """
    if type(x) is not np.ndarray and (framework := frameworks.untracked(x)):
        return framework.from_numpy(framework.compute(function, [x]))
    return function(x)


def untracked(x: Array, operation: str) -> Array:
    """`x` as NumPy's array, which no transformation follows. An array on a GPU stays as it is."""
    return arrays.as_numpy(x, operation) if arrays.device_of(x) is None else x
