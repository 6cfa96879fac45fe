"""What operations accept as an operand."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsa import arrays, dtypes
from sparsa.tensor import SparseTensor

# `sparsa.interop` adds one for each library: it converts that library's sparse arrays, else None.
CONVERTERS: list[Callable[[Any], SparseTensor | None]] = []


def is_sparse(x: object) -> bool:
    """Whether `x` is a `SparseTensor`."""
    return isinstance(x, SparseTensor)


def as_operand(x: Any, operation: str) -> Any:
    """`x` as a `SparseTensor` if it is any kind of sparse array, and as a dense array if not."""
    if isinstance(x, SparseTensor):
        return x
    if type(x) is not np.ndarray:
        for convert in CONVERTERS:
            if (converted := convert(x)) is not None:
                return converted
    return arrays.as_array(x, operation)


def as_fill(value: Any, dtype: np.dtype, operation: str) -> Any:
    """`value` as the fill of a tensor of `dtype`. Only rounding may change it."""
    if not arrays.is_number(value) or np.asarray(value).dtype.kind in "SUMm":
        raise TypeError(f"{operation}: fill_value must be a plain number, not {value!r}")
    number = value.item() if isinstance(value, np.generic | np.ndarray) else value
    try:
        if dtype.kind == "c":
            return dtype.type(number)
        fill = dtype.type(float(number.real) if dtypes.is_floating(dtype) else int(number.real))
        if number.imag == 0 and (dtypes.is_floating(dtype) or fill.item() == number):
            return fill
    except (OverflowError, ValueError):
        pass
    raise ValueError(f"{operation}: fill_value {value!r} does not fit dtype {dtype}")
