"""Tensors as the blocks of `dask.array`, which reaches most operations through NumPy's protocols.

Means and moments need more. For each block `a`, Dask computes `n = numel(a)` and then sums
`(a - total / n) ** order`. That difference would be a dense block. The only step that a type of
block may replace is `numel`, so the rest is steered from there:

1. `numel(a)` returns a `Count`.
2. `total / n` is then a `Centre`.
3. `a - centre` is then `Deviations`, which is lazy, and is summed over the stored entries.
"""

import math
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from sparsa.core.axes import as_axes
from sparsa.core.tensor import SparseTensor
from sparsa.ops.convert import to_dense


def register(array: ModuleType) -> None:
    """Register tensors as a type of block, so that a Dask array wraps them."""
    from dask.array import dispatch

    if hasattr(array, "array_expr_enabled") and array.array_expr_enabled():  # old releases lack it
        raise NotImplementedError(
            "Dask's array.query-planning takes no new type of block; turn that setting off"
        )
    array.register_chunk_type(SparseTensor)
    dispatch.numel_lookup.register(SparseTensor, _count)
    dispatch.nannumel_lookup.register(SparseTensor, _count_numbers)
    dispatch.divide_lookup.register(SparseTensor, _divide)
    dispatch.concatenate_lookup.register(Count, _join_counts)


class Count(np.ndarray):
    """The number of elements in each line that is reduced. It stays a `Count` when it is summed."""

    def __rtruediv__(self, total: Any) -> Any:
        return Centre(_divide(total, self))

    def __eq__(self, other: Any) -> Any:
        # Dask calls `where(n == 0, 0, tensor)`, which stays sparse only for a scalar condition.
        equal = _plain(self) == other
        return equal if equal.any() else np.False_

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        result = getattr(ufunc, method)(*map(_plain, inputs), **kwargs)
        return result.view(Count) if method == "reduce" and np.ndim(result) else result


@dataclass
class Centre:
    """The mean of each line of a block."""

    mean: Any
    __array_ufunc__ = None

    def __rsub__(self, a: SparseTensor) -> "Deviations":
        return Deviations(a, self.mean)


@dataclass
class Deviations:
    """A lazy `(a - mean) ** order`, or `abs(a - mean) ** order`. It can only be summed."""

    a: SparseTensor
    mean: Any
    order: int = 1
    absolute: bool = False

    def __pow__(self, order: int) -> "Deviations":
        return replace(self, order=self.order * order)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return replace(self, absolute=True) if ufunc is np.absolute else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in (np.sum, np.nansum):
            return NotImplemented
        a, lines = self.a, {"axis": kwargs["axis"], "keepdims": True}
        with np.errstate(all="ignore"):
            stored = function(a.map(self._term, self.mean, fill_value=0), **kwargs)
            ones = a.with_values(np.ones(a.values.shape, bool), fill_value=False)
            absent = _length(a, lines["axis"]) - ones.sum(**lines, dtype=np.float64)
            term = self._term(a.fill_value, self.mean)
            counts = (absent > 0) & (term == term) if function is np.nansum else absent > 0
            return (stored + absent * np.where(counts, term, 0)).astype(stored.dtype)

    def _term(self, x: Any, mean: Any) -> Any:
        return (abs(x - mean) if self.absolute else x - mean) ** self.order


def _length(a: SparseTensor, axis: Any) -> float:
    return float(math.prod(a.shape[k] for k in as_axes(axis, a.ndim, "mean")))


def _count(a: SparseTensor, axis: Any = None, keepdims: bool = True, dtype: Any = float) -> Count:
    """The length of a line, as one number that broadcasts. The lines may be too many to list."""
    return np.full((1,) * a.ndim, _length(a, axis), dtype).view(Count)


def _count_numbers(a: SparseTensor, **kwargs: Any) -> Count:
    """The number of elements in each line that are not NaN."""
    return np.asarray(to_dense((a == a).sum(**kwargs))).view(Count)


def _join_counts(counts: list[Any], axis: int = 0) -> Count:
    return np.concatenate([*map(_plain, counts)], axis).view(Count)


def _plain(x: Any) -> Any:
    return x.view(np.ndarray) if isinstance(x, Count) else x


def _divide(total: Any, count: Any, dtype: Any = None) -> Any:
    """`total / count` for a mean. Where the count is 0, an absent zero too gives NaN."""
    count = _plain(count)
    if not isinstance(total, SparseTensor):
        quotient = np.divide(total, count)
    elif np.size(count) == 1:
        quotient = total / np.ravel(count)[0]
    else:
        quotient = total / count
        if total.fill_value == 0 and not np.all(count):
            quotient = to_dense(total) / count
    return quotient if dtype is None else quotient.astype(dtype)
