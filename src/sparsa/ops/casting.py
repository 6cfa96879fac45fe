"""Casting an operand, whether it is sparse, dense or a number."""

from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, traits
from sparsa.ops.operands import values_of, with_array


def cast(x: Any, dtype: np.dtype) -> Any:
    """`x` in `dtype`. It is `x` itself if that has the dtype already."""
    if isinstance(x, SparseTensor):
        return x if x.fill_value.dtype == dtype else astype(x, dtype)
    return arrays.astype(x, dtype) if hasattr(x, "dtype") else dtype.type(x)


def check_cast(source: np.dtype, target: np.dtype, casting: Any, operation: str) -> None:
    """Refuse a cast that NumPy's rule `casting` forbids."""
    if not np.can_cast(source, target, casting):
        raise TypeError(f"{operation}: cannot cast {source} to {target} with casting={casting!r}")


def astype(
    a: SparseTensor, dtype: Any, *, copy: bool = True, casting: Any = "unsafe"
) -> SparseTensor:
    """See `SparseTensor.astype`."""
    target = dtypes.supported(dtype, "astype")
    if casting != "unsafe":
        check_cast(a.fill_value.dtype, target, casting, "astype")
    if target == a.fill_value.dtype:
        a = a.copy() if copy else a
        if traits.in_framework(values_of(a)):
            return a
        # A framework's own dtype also moves the values into that framework.
        values = arrays.cast(values_of(a), dtype, "astype")
        return a if values is values_of(a) else with_array(a, values)
    pattern, values = a._parts()
    fill = np.array(a.fill_value if target.kind in "bc" else a.fill_value.real).astype(target)[()]
    return SparseTensor._from_parts(pattern, arrays.cast(values, dtype, "astype"), fill)
