"""The terms of a reduction: what each entry contributes, and how contributions are combined."""

import functools
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import Array, Emitted, call, constant
from sparsa.backends.cpu.runtime.kernel import Constant
from sparsa.backends.cpu.simd.casting import emit_conversion
from sparsa.backends.cpu.simd.exponential import emit_exp
from sparsa.backends.cpu.simd.monoids import Monoid
from sparsa.backends.cpu.simd.vectors import Vector, each_part, spread, suffix


class Term(Constant):
    """A constant argument: the name of a `Reading`, and whether it skips NaN and is squared."""

    def __init__(self, reading: str, skips_nan: bool, squared: bool) -> None:
        self.reading, self.skips_nan, self.squared = reading, skips_nan, squared
        super().__init__(reading, skips_nan, squared)


class Reducer(NamedTuple):
    """The constants of a reduction."""

    monoid: Monoid
    term: Term
    compensated: bool  # whether a sum keeps its rounding errors, for want of a wider type


class Entries(NamedTuple):
    """The `values` to reduce, and the arrays of their `Reading`.

    A reading that has no `centres` is handed the result in their place, and ignores it.
    """

    values: Array
    centres: Array
    places: Array


@intrinsic
def contribution(
    _: Any, term: Term, x: Vector, centre: Any, place: Any, identity: Vector
) -> Emitted:
    """What the entries `x` contribute, in the type of `identity`.

    Each of `centre` and `place` is a vector or a number for all lanes.
    """
    centre, place = types.unliteral(centre), types.unliteral(place)
    element = x.element if term.reading == "place" else getattr(centre, "element", centre)
    centred, flags = (Vector(kind, x.lanes, x.parts) for kind in (element, types.boolean))

    def rule(
        builder: ir.IRBuilder, entry: Any, middle: Any, position: Any, neutral: Any
    ) -> ir.Value:
        convert = functools.partial(emit_conversion, builder)
        nan = builder.fcmp_unordered("uno", entry, entry) if x.floating else None
        if term.reading == "place":
            hit = (builder.fcmp_ordered if nan else builder.icmp_signed)("==", entry, middle)
            return builder.select(builder.or_(hit, nan) if nan else hit, position, neutral)
        if term.reading == "number":
            result = constant(flags.part, 1)
            result = builder.select(nan, constant(flags.part, 0), result) if nan else result
            return convert(flags, identity, result)
        if term.reading == "nonzero":
            return convert(flags, identity, convert(x, flags, entry))
        if term.reading in ("offset", "weight"):
            result = builder.fsub(convert(x, centred, entry), middle)
            if term.reading == "weight":
                zero = constant(result.type, 0)
                result = builder.select(builder.fcmp_ordered(">", result, zero), zero, result)
                result = emit_exp(builder, centred, result)
            result = convert(centred, identity, result)
        else:
            result = convert(x, identity, entry)
        if term.reading == "size":
            result = call(builder, f"llvm.fabs.{suffix(result.type)}", result.type, result)
        result = builder.fmul(result, result) if term.squared else result
        return builder.select(nan, neutral, result) if term.skips_nan and nan else result

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        centres = spread(context, builder, centred, centre, args[2])
        others = centres, spread(context, builder, identity, place, args[3]), args[4]
        return each_part(builder, functools.partial(rule, builder), args[1], *others)

    return identity(term, x, centre, place, identity), emit
