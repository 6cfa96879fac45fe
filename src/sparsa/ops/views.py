"""Where a tensor came from, which decides what a write to it may do.

No tensor writes into another. So a write to a result that NumPy would have made a view, such as
`a[0]` or `a.T`, would never reach `a`, and is refused for as long as `a` is alive.
"""

import weakref
from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.arrays import Array


def as_view(result: SparseTensor, source: Any) -> SparseTensor:
    """`result`, a new tensor, marked as a view of `source` and of all that this is a view of."""
    sources: tuple[Any, ...] = (weakref.ref(source),)
    if type(source) is SparseTensor:
        if older := source._sources + source._partners:
            sources += tuple([reference for reference in older if reference() is not None])
        # `source` may be a temporary, as in `a.with_values(p)[0][1] = 5`, which should change `p`.
        if (parameter := arrays.parameter_of(source._storage.values)) is not None:
            sources += (weakref.ref(parameter),)
    result._sources = sources
    return result


def as_iterated(row: Any) -> Any:
    """`row`, marked as given by a loop, where `row *= 2` has nothing to be assigned back to."""
    if isinstance(row, SparseTensor):
        row._from_loop = True
    return row


def as_copy(result: SparseTensor, source: SparseTensor) -> SparseTensor:
    """`result`, which NumPy would have copied from `source`, with values of its own."""
    if arrays.overlap(result.storage.values, source.storage.values):
        return result.copy()
    return SparseTensor.over(result.storage) if result._sources else result


def note_sharing(a: SparseTensor, partner: Any, values: Array) -> None:
    """Record that the user shared `a` with another library's array, if it lies in its `values`."""
    if not a.storage.is_lazy and arrays.overlap(a.storage.values, values):
        living = [reference for reference in a._partners if reference() is not None]
        a._partners = (*living, weakref.ref(partner))


def is_shared(a: SparseTensor) -> bool:
    """Whether another library's array that shares the values of `a` is still alive."""
    return any(partner() is not None for partner in a._partners)


def is_view(a: SparseTensor) -> bool:
    """Whether `a` came from something that is still alive, and which its writes would not reach."""
    return any(source() is not None for source in a._sources)


def is_view_of_tensor(a: SparseTensor) -> bool:
    """Whether one of those sources is a tensor, which `a *= 2` must leave as it is."""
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
    values = a.parts()[1]
    for source in (reference() for reference in a._sources):
        if isinstance(source, SparseTensor) and not arrays.overlap(values, source.storage.values):
            return arrays.write_protected(values)
    return values if values is a.storage.values else arrays.write_protected(values)
