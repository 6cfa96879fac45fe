"""Casting an operand, whether it is sparse, dense or a number."""

from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.ops.operands import values_of, with_array


def cast(x: Any, dtype: np.dtype) -> Any:
    """`x` in `dtype`: `x` itself if it is."""
    if isinstance(x, SparseTensor):
        return x if x.fill_value.dtype == dtype else astype(x, dtype)
    return arrays.astype(x, dtype) if hasattr(x, "dtype") else dtype.type(x)


def check_cast(own: np.dtype, due: np.dtype, casting: Any, operation: str) -> None:
    """Refuse a cast that NumPy's rule `casting` forbids."""
    if not np.can_cast(own, due, casting):
        raise TypeError(f"{operation}: cannot cast {own} to {due} with casting={casting!r}")


def astype(
    a: SparseTensor, dtype: Any, *, copy: bool = True, casting: Any = "unsafe"
) -> SparseTensor:
    """See `SparseTensor.astype`."""
    known = dtypes.supported(dtype, "astype")
    if casting != "unsafe":
        check_cast(a.fill_value.dtype, known, casting, "astype")
    if known == a.fill_value.dtype:
        a = a.copy() if copy else a
        return (
            with_array(a, arrays.cast(values_of(a), dtype, "astype"))
            if dtypes.is_torch(dtype)
            else a
        )
    pattern, values = a.parts()
    fill = np.array(a.fill_value if known.kind in "bc" else a.fill_value.real).astype(known)[()]
    return SparseTensor.of(pattern, arrays.cast(values, dtype, "astype"), fill)
