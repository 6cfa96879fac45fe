"""Marks that tell where a tensor came from, which decides whether it may be written to.

A write to one tensor never changes another. NumPy makes `a[0]` and `a.T` views, and a user expects
a write to them to reach `a`. Here it could not, so it is refused for as long as `a` is alive.
"""

import weakref
from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array


def as_view(result: SparseTensor, source: Any) -> SparseTensor:
    """Mark the new tensor `result` as a view of `source`, and of all that `source` is a view of."""
    result._sources = (weakref.ref(source),)
    if type(source) is SparseTensor:
        if source._sources or source._partners:
            inherited = source._sources + source._partners
            result._sources += tuple([ref for ref in inherited if ref() is not None])
        # In `a.with_values(p)[0][1] = 5` the source is a temporary, but the user means to change p.
        if (parameter := arrays.parameter_of(source._held.values)) is not None:
            result._sources += (weakref.ref(parameter),)
    return result


def as_iterated(row: Any) -> Any:
    """Mark `row` as a loop's variable, for which `row *= 2` would never reach the tensor."""
    if isinstance(row, SparseTensor):
        row._from_loop = True
    return row


def as_copy(result: SparseTensor, source: SparseTensor) -> SparseTensor:
    """`result` as a tensor that is no view and shares no values with `source`."""
    if arrays.overlap(result._storage.values, source._storage.values):
        return result.copy()
    return SparseTensor._from_storage(result._storage) if result._sources else result


def note_sharing(a: SparseTensor, partner: Any, values: Array) -> None:
    """Record that `a` is shared with `partner`, another library's array, if `values` overlap it."""
    if not a._storage.is_lazy and arrays.overlap(a._storage.values, values):
        living = [reference for reference in a._partners if reference() is not None]
        a._partners = (*living, weakref.ref(partner))


def is_shared(a: SparseTensor) -> bool:
    """Whether another library's array that shares the values of `a` is still alive."""
    return any(partner() is not None for partner in a._partners)


def is_view(a: SparseTensor) -> bool:
    """Whether `a` is a view of something still alive, which would miss a write to `a`."""
    return any(source() is not None for source in a._sources)


def is_view_of_tensor(a: SparseTensor) -> bool:
    """Whether a living source of `a` is a tensor, which `a *= 2` must then leave unchanged."""
    return any(isinstance(source(), SparseTensor) for source in a._sources)


def require_no_view(a: SparseTensor, operation: str) -> None:
    """Refuse a write that the source of `a` would miss."""
    if a._sources and is_view(a):
        raise ValueError(
            f"{operation}: this tensor is a view of another, as a[0], a.T, a row in a loop "
            f"and a layer's weight are, and the write would not reach that one; "
            "assign to that tensor in one step, as in a[i, j] = v, or work on a copy()"
        )


def require_not_iterated(a: SparseTensor, operation: str) -> None:
    """Refuse `row *= 2` in a loop over a tensor."""
    if a._from_loop:
        require_no_view(a, operation)


def exposed_values(a: SparseTensor) -> Array:
    """The `values` of a view: read-only, unless a write into them reaches all of its sources."""
    values = a._parts()[1]
    for source in (reference() for reference in a._sources):
        if isinstance(source, SparseTensor) and not arrays.overlap(values, source._storage.values):
            return arrays.write_protected(values)
    return values if values is a._storage.values else arrays.write_protected(values)
