"""The ways in which a reduction combines two values, on scalars and vectors of every dtype."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted, call, constant
from sparsa.backends.cpu.runtime.kernel import Constant
from sparsa.backends.cpu.simd.arithmetic import emit_add, emit_fma
from sparsa.backends.cpu.simd.vectors import (
    Shape,
    Vector,
    after_constant,
    lanewise,
    over_lanes,
    shuffle,
    suffix,
)


def _multiply(builder: ir.IRBuilder, vector: Vector, a: ir.Value, b: ir.Value) -> ir.Value:
    return emit_fma(builder, vector, a, b, constant(a.type, -0.0 if vector.floating else 0))


def _extreme(beats: str, builder: ir.IRBuilder, vector: Vector, a: Any, b: Any) -> ir.Value:
    word = "max" if beats == ">" else "min"
    if not vector.floating:
        sign = "s" if getattr(vector.element, "signed", False) else "u"
        return call(builder, f"llvm.{sign}{word}.{suffix(a.type)}", a.type, a, b)
    ordered, unordered = builder.fcmp_ordered, builder.fcmp_unordered
    if not vector.complex:
        # Only `b` is tested for NaN, so that the test need not wait for a running result `a`.
        # If `b` itself were the NaN, LLVM would join the tests and not use the CPU's maximum.
        better = builder.select(ordered(beats, b, a), b, a)
        return builder.select(unordered("uno", b, b), constant(b.type, np.nan), better)
    places = range(a.type.count)
    a_real, b_real = (shuffle(builder, x, x, (k & ~1 for k in places)) for x in (a, b))
    a_imag, b_imag = (shuffle(builder, x, x, (k | 1 for k in places)) for x in (a, b))
    on_tie = builder.and_(ordered("==", b_real, a_real), ordered(beats, b_imag, a_imag))
    wins = builder.or_(ordered(beats, b_real, a_real), on_tie)
    wins = builder.or_(wins, unordered("uno", b_real, b_imag))
    return builder.select(unordered("uno", a_real, a_imag), a, builder.select(wins, b, a))


RULES: dict[str, Any] = {
    "sum": emit_add,
    "prod": _multiply,
    "max": functools.partial(_extreme, ">"),
    "min": functools.partial(_extreme, "<"),
    "and": lambda builder, _, a, b: builder.and_(a, b),
    "or": lambda builder, _, a, b: builder.or_(a, b),
    "xor": lambda builder, _, a, b: builder.xor(a, b),
}


class Monoid(Constant):
    """A constant argument that tells a kernel which of the `RULES` to combine by."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        super().__init__(kind)


def identity(kind: str, dtype: np.dtype) -> Any:
    """The number that changes nothing when it is combined with another."""
    if kind in ("max", "min"):
        if dtype.kind in "iu":
            return np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max
        if dtype.kind == "b":
            return kind == "min"
        end = -np.inf if kind == "max" else np.inf
        return complex(end, end) if dtype.kind == "c" else end
    zero = np.zeros((), dtype)
    if kind == "and":
        return ~zero
    return 1 if kind == "prod" else zero if dtype.kind in "biu" else -zero


@intrinsic
def combine(_: Any, monoid: Monoid, a: Any, b: Any) -> Emitted:
    """`a` and `b` combined. Of scalars, the result has the type of `b`."""
    signature, emit = lanewise(RULES[monoid.kind], a, b)
    return signature.return_type(monoid, *signature.args), after_constant(emit)


@intrinsic
def across(_: Any, monoid: Monoid, vector: Vector) -> Emitted:
    """All lanes combined."""
    signature, emit = over_lanes(RULES[monoid.kind], vector)
    return signature.return_type(monoid, vector), after_constant(emit)


@intrinsic
def across_each(_: Any, monoid: Monoid, tile: Buffer, shape: Shape) -> Emitted:
    """Lane `i` is `across` of row `i` of a square `tile`. The rows share the shuffles."""
    vector = shape.vector

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        start = builder.bitcast(builder.extract_value(args[1], 0), vector.part.as_pointer())
        rows = [builder.load(builder.gep(start, [I64(i)]), align=1) for i in range(vector.lanes)]
        places, half = range(2 * vector.part.count), vector.part.count
        while len(rows) > 1:
            half //= 2
            sides = [[k for k in places if k // half % 2 == side] for side in (0, 1)]
            rows = [
                RULES[monoid.kind](builder, vector, *(shuffle(builder, a, b, x) for x in sides))
                for a, b in zip(rows[::2], rows[1::2], strict=True)
            ]
        return cgutils.pack_array(builder, rows)

    return vector(monoid, tile, shape), emit
