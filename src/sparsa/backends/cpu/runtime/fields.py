"""C structures in compiled code, whose fields are read and written by name.

Every field is a word. A write comes after all earlier writes of its thread, and a thread that reads
the field then sees those too (release and acquire).
"""

import ctypes
from collections.abc import Collection, Mapping
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import (
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from sparsa.backends.cpu.runtime import private
from sparsa.backends.cpu.runtime.buffers import I32, I64, Emitted
from sparsa.backends.cpu.runtime.words import WORD


class View(types.Type):
    """The Numba type of a structure at some address, which is its attribute `address`."""

    def __init__(self, name: str, offsets: Mapping[str, int], ints: Collection[str]) -> None:
        self.offsets, self.ints = offsets, ints
        super().__init__(f"View({name})")

    def pointer(self, builder: ir.IRBuilder, address: ir.Value, field: str) -> ir.Value:
        kind = I32 if field in self.ints else I64
        return builder.inttoptr(builder.add(address, I64(self.offsets[field])), kind.as_pointer())


def viewer(name: str, ints: Collection[str] = (), **offsets: int) -> Any:
    """The intrinsic that views an address as a structure with fields at these byte `offsets`.

    The fields named in `ints` are C ints, and can only be read.
    """
    view = View(name, offsets, ints)

    @intrinsic
    def at(_: Any, address: Any) -> Emitted:
        return view(WORD), lambda context, builder, signature, args: args[0]

    return at


def viewer_of(structure: type[ctypes.Structure]) -> Any:
    """The `viewer` of a structure that Python shares with compiled code."""
    offsets = {name: getattr(structure, name).offset for name, *_ in structure._fields_}
    return viewer(structure.__name__, **offsets)


@register_model(View)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, view: View) -> None:
        super().__init__(manager, view, I64)


private.type_attributes(
    View, lambda view, name: WORD if name in (*view.offsets, "address") else None
)


@lower_getattr_generic(View)
def _read(context: Any, builder: ir.IRBuilder, view: View, address: Any, field: str) -> ir.Value:
    if field == "address":
        return address
    pointer = view.pointer(builder, address, field)
    if field in view.ints:
        return builder.sext(builder.load(pointer), I64)
    return builder.load_atomic(pointer, "acquire", 8)


@lower_setattr_generic(View)
def _write(context: Any, builder: ir.IRBuilder, signature: Any, args: Any, field: str) -> None:
    view, kind = signature.args
    value = context.cast(builder, args[1], kind, WORD)
    builder.store_atomic(value, view.pointer(builder, args[0], field), "release", 8)


def _updating(operation: str, view: View, field: Any) -> Emitted:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pointer = view.pointer(builder, args[0], field.literal_value)
        return builder.atomic_rmw(operation, pointer, args[2], "seq_cst")

    return WORD(view, field, WORD), emit


@intrinsic(prefer_literal=True)
def fetch_add(_: Any, view: View, field: Any, value: Any) -> Emitted:
    """Atomically add `value` to the named `field`, and return what that held."""
    return _updating("add", view, field)


@intrinsic(prefer_literal=True)
def exchange(_: Any, view: View, field: Any, value: Any) -> Emitted:
    """Atomically write `value` to the named `field`, and return what that held."""
    return _updating("xchg", view, field)


@intrinsic(prefer_literal=True)
def compare_and_swap(_: Any, view: View, field: Any, expected: Any, value: Any) -> Emitted:
    """Atomically write `value` to the named `field` if it holds `expected`, and tell if it did."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pointer = view.pointer(builder, args[0], field.literal_value)
        return builder.extract_value(builder.cmpxchg(pointer, args[2], args[3], "seq_cst"), 1)

    return types.boolean(view, field, WORD, WORD), emit
