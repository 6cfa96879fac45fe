"""What operations accept as an operand."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa.core.lazy import Storage
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, devices, dtypes, frameworks

__all__ = ["is_sparse"]

# From `sparsa.interop`: `convert(x, share=False)` gives another library's sparse array, else None.
CONVERTERS: list[Callable[..., SparseTensor | None]] = []


def is_sparse(x: object) -> bool:
    """Whether `x` is a `SparseTensor`."""
    return isinstance(x, SparseTensor)


def as_operand(x: Any, operation: str, share: bool = False) -> Any:
    """`x` as a `SparseTensor` if it is any kind of sparse array, and as a dense array if not."""
    if isinstance(x, SparseTensor):
        return x
    if type(x) is not np.ndarray:
        for convert in CONVERTERS:
            if (converted := convert(x, share)) is not None:
                return converted
    return arrays.as_array(x, operation)


def as_sparse(x: Any, operation: str) -> SparseTensor:
    """`x`, which must be some kind of sparse array."""
    x = as_operand(x, operation)
    if not isinstance(x, SparseTensor):
        raise TypeError(f"{operation}: needs a sparse tensor; from_dense makes one")
    return x


def values_of(x: Any) -> Any:
    """The array that tells where an operand lives: its values as they are held, or itself."""
    return x.storage.values if isinstance(x, SparseTensor) else x


def together(operands: Sequence[Any], operation: str) -> list[Any]:
    """`operands`, with NumPy's values and arrays moved into the framework of the others, if any."""
    held = [*map(values_of, operands)]
    own = frameworks.common(held, operation)
    if own is None:
        return list(operands)
    arrays.require_one_device(held, operation)
    # Single numbers stay as they are, so that they widen no dtype.
    moved = arrays.unify(*(None if arrays.is_number(x) else x for x in held))
    if devices.ON_DEVICE and (there := next(filter(arrays.device_of, held), None)) is not None:
        # PyTorch's single numbers on the host follow the others to the GPU.
        moved = tuple(arrays.asarray_like(x, there) for x in moved)
    return [
        x if new is None or new is old else new if x is old else with_array(x, new)
        for x, old, new in zip(operands, held, moved, strict=True)
    ]


def with_array(a: SparseTensor, values: Any) -> SparseTensor:
    """`a`, lazy view or not, with the same numbers in another array."""
    pattern, _, fill, *view = a.storage
    moved = SparseTensor.of(pattern, values, fill).storage
    return SparseTensor.over(Storage._make((*moved[:3], *view)))


def on_host(a: SparseTensor, operation: str) -> SparseTensor:
    """`a` with NumPy's values and indices, without its gradient."""
    return with_array(a, arrays.as_numpy(a.storage.values, operation))


def as_mask(mask: Any, operation: str) -> SparseTensor:
    """A product's `mask` that is not a pattern, as a sparse tensor whose fill is 0."""
    mask = as_operand(mask, operation)
    if not isinstance(mask, SparseTensor):
        raise TypeError(
            f"{operation}: mask must be a sparse tensor or a pattern; from_dense makes one"
        )
    if mask.fill_value != 0:
        raise ValueError(f"{operation}: the mask's fill value is {mask.fill_value}, but must be 0")
    return mask


def same_fill(x: Any, y: Any) -> bool:
    """Whether two fills read the same, as NaNs do."""
    return bool(x == y or (x != x and y != y))


def as_fill(value: Any, dtype: np.dtype, operation: str) -> Any:
    """`value` as the fill of a tensor of `dtype`. Only rounding may change it."""
    if type(value) is int and not value:
        return dtype.type(0)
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
