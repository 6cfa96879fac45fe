"""Changing a tensor: `a[key] = v`, `a += b`, `out=`, `setdiag` and `a.values = v`.

Each of those holds the tensor's lock, works out the tensor that it should become, and `commit`s it.
"""

import os
import threading
from sys import getrefcount
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, ownership
from sparsa.dense.arrays import Array
from sparsa.ops.align.patterns import places_in
from sparsa.ops.casting import check_cast
from sparsa.ops.convert import prune
from sparsa.ops.create import as_one_entry
from sparsa.ops.operands import same_fill
from sparsa.ops.views import is_shared, is_view, is_view_of_tensor, require_no_view

LOCKS = 61  # tensors share these by address (lock striping), so that making one creates no lock

_locks: list[threading.RLock] = []


def _renew_locks() -> None:
    _locks[:] = [threading.RLock() for _ in range(LOCKS)]


_renew_locks()
if hasattr(os, "register_at_fork"):  # a child would inherit locks that no thread can release
    os.register_at_fork(after_in_child=_renew_locks)


def lock_of(a: SparseTensor) -> threading.RLock:
    """The lock that a write holds from reading `a` until it commits, so that no write is lost."""
    return _locks[id(a) % LOCKS]


def commit(a: SparseTensor, result: SparseTensor, operation: str) -> None:
    """Make `a` equal to `result`, which has its shape, its dtype and its sparse axes."""
    if holder := _holder(a):
        _write_through(a, result, holder, operation)
    else:
        a._held, a._sources, a._partners, a._from_loop = result._held, (), (), False


def set_values(a: SparseTensor, values: Any) -> None:
    """`a.values = values`."""
    with lock_of(a):
        if values is a._storage.values and a.values is values:  # the last step of `a.values *= 2`
            return
        require_no_view(a, "values")
        result = a.with_values(values, fill_value=a.fill_value)
        if arrays.parameter_of(result.values) is not None or not (holder := _holder(a)):
            a._held, a._partners = result._held, ()
            return
        if result.shape != a.shape:
            raise ValueError(
                f"values: shape {tuple(result.values.shape)} does not fit those of this tensor, "
                f"which are {holder}; with_values makes a new tensor"
            )
        check_cast(arrays.dtype_of(result), arrays.dtype_of(a), "same_kind", "values")
        _write_through(a, result, holder, "values")


def is_alone(a: SparseTensor) -> bool:
    """Whether nothing but `a` can see its values, so that they may be overwritten in place.

    This counts references, so the caller must hold none to the storage or the values of `a`.
    """
    return _references(a) == _UNSHARED and ownership.is_sole_owner(a._storage)


def _holder(a: SparseTensor) -> str | None:
    """Who else holds the values of `a`, as words for an error message, or None if nobody does.

    A write must go into values that have such a holder, instead of replacing them.
    """
    if a._partners and is_shared(a):
        return "shared with another library's array"
    if arrays.is_untracked_parameter(a._held.values) and not is_view_of_tensor(a):
        return "a parameter"
    return None


def _write_through(a: SparseTensor, result: SparseTensor, holder: str, operation: str) -> None:
    """Write `result` into the values of `a`, or raise if it has entries that `a` lacks."""
    source, target = (
        SparseTensor._from_storage(a._storage.as_source(x._storage)) for x in (a, result)
    )
    values = _on_pattern_of(source, target)
    # Whoever else holds the values would go on reading the old fill at the absent positions.
    has_other_readers = is_shared(a) or is_view(a)
    moves_fill = not same_fill(result.fill_value, a.fill_value) and a.density < 1
    if values is None or (moves_fill and has_other_readers):
        raise ValueError(
            f"{operation}: this would add entries, but the values of this tensor are {holder}, "
            "which has no room for them; write to a copy(), or keep to the stored positions"
        )
    if values is not a._storage.values:
        arrays.overwrite(a._storage.values, values, operation)
    a._held = a._held._replace(fill=result.fill_value)


def _on_pattern_of(a: SparseTensor, result: SparseTensor) -> Array | None:
    """The values of `result` at the entries of `a`, or None if that would leave some out."""
    if result.pattern == a.pattern:
        return result._parts()[1]
    if not same_fill(result.fill_value, a.fill_value):
        return None
    needed = prune(result, 0).pattern
    if (places_in(a.pattern, needed) < 0).any():
        return None
    pattern, values = result._parts()
    return primitives.take(values, places_in(pattern, a.pattern), result.fill_value)


def _references(a: SparseTensor) -> int:
    """The reference count of the storage of `a`, which other tensors may share whole."""
    return getrefcount(a._storage)


# How many references the counting itself adds depends on the version of Python.
_UNSHARED = _references(as_one_entry(np.zeros(())))
