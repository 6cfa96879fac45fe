"""What operations accept as an operand."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, placement, traits

__all__ = ["is_sparse"]

# `sparsa.interop` fills this list. `convert(x, share=False)` turns another library's sparse array
# into a tensor, and returns None for anything else.
CONVERTERS: list[Callable[..., SparseTensor | None]] = []


def is_sparse(x: object) -> bool:
    """Tell whether `x` is a `SparseTensor`.

    Parameters
    ----------
    x : object
        Anything.

    Returns
    -------
    bool
        False for dense arrays, and for the sparse arrays of other libraries.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.is_sparse(sparsa.eye(2)), sparsa.is_sparse([1, 0])
    (True, False)
    """
    return isinstance(x, SparseTensor)


def as_operand(x: Any, operation: str, share: bool = False) -> Any:
    """`x` as a `SparseTensor` if it is any kind of sparse array, and as a dense array if not."""
    if isinstance(x, SparseTensor):
        return x
    if not traits.is_plain(x):
        for convert in CONVERTERS:
            if (converted := convert(x, share)) is not None:
                return converted
    return arrays.as_array(x, operation)


def as_sparse(x: Any, operation: str) -> SparseTensor:
    """`x` as a `SparseTensor`, or a TypeError if it is not a sparse array of some library."""
    x = as_operand(x, operation)
    if not isinstance(x, SparseTensor):
        raise TypeError(f"{operation}: needs a sparse tensor; from_dense makes one")
    return x


def values_of(x: Any) -> Any:
    """The stored values of a tensor, or a dense operand itself: what tells library and device."""
    return x._storage.values if isinstance(x, SparseTensor) else x


def together(operands: Sequence[Any], operation: str) -> list[Any]:
    """`operands`, all moved into the framework that some of them belong to, if there is one."""
    before = [*map(values_of, operands)]
    after = placement.in_one_library(before, operation)
    if after is before:
        return list(operands)
    return [
        x if new is old else new if x is old else with_array(x, new)
        for x, old, new in zip(operands, before, after, strict=True)
    ]


def with_array(a: SparseTensor, values: Any) -> SparseTensor:
    """`a` with `values`, which hold the same numbers as its stored ones. A lazy view stays one."""
    storage = a._storage
    moved = SparseTensor._from_parts(storage.pattern, values, storage.fill)
    if not storage.is_lazy:
        return moved
    return SparseTensor._from_storage(moved._storage.with_flags(*storage.flags()))


def on_host(a: SparseTensor, operation: str) -> SparseTensor:
    """`a` with NumPy's values and indices, without its gradient."""
    return with_array(a, arrays.as_numpy(a._storage.values, operation))


def as_mask(mask: Any, operation: str) -> SparseTensor:
    """The `mask` of a product, when it is not a `Pattern`, as a tensor whose fill must be 0."""
    mask = as_operand(mask, operation)
    if not isinstance(mask, SparseTensor):
        raise TypeError(
            f"{operation}: mask must be a sparse tensor or a pattern; from_dense makes one"
        )
    if mask.fill_value != 0:
        raise ValueError(f"{operation}: the mask's fill value is {mask.fill_value}, but must be 0")
    return mask


def same_fill(x: Any, y: Any) -> bool:
    """Whether two fill values are equal, or are both NaN."""
    return bool(x == y or (x != x and y != y))


def as_fill(value: Any, dtype: np.dtype, operation: str) -> Any:
    """`value` as the fill of a tensor of `dtype`. It may be rounded, but not otherwise changed."""
    if type(value) is int and not value:
        return dtype.type(0)
    if not arrays.is_number(value) or np.asarray(value).dtype.kind in "SUMm":
        raise TypeError(f"{operation}: fill_value must be a plain number, not {value!r}")
    number = value.item() if hasattr(value, "item") else value
    try:
        if dtype.kind == "c":
            return dtype.type(number)
        fill = dtype.type(float(number.real) if dtypes.is_floating(dtype) else int(number.real))
        if number.imag == 0 and (dtypes.is_floating(dtype) or fill.item() == number):
            return fill
    except (OverflowError, ValueError):
        pass
    raise ValueError(f"{operation}: fill_value {value!r} does not fit dtype {dtype}")
