"""The `Reading`s of real entries, as kernels take them."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import Emitted, call, constant
from sparsa.backends.cpu.runtime.kernel import Constant
from sparsa.backends.cpu.simd.casting import emit_conversion
from sparsa.backends.cpu.simd.exponential import emit_exp
from sparsa.backends.cpu.simd.vectors import Vector, each_part, spread, suffix


class Term(Constant):
    """A constant argument: a reading by name, whether it skips NaN, and whether it is squared."""

    def __init__(self, reading: str, skips_nan: bool, squared: bool) -> None:
        self.reading, self.skips_nan, self.squared = reading, skips_nan, squared
        super().__init__(reading, skips_nan, squared)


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

    def rule(builder: ir.IRBuilder, own: Any, middle: Any, position: Any, nothing: Any) -> ir.Value:
        convert = functools.partial(emit_conversion, builder)
        nan = builder.fcmp_unordered("uno", own, own) if x.floating else None
        if term.reading == "place":
            hit = (builder.fcmp_ordered if nan else builder.icmp_signed)("==", own, middle)
            return builder.select(builder.or_(hit, nan) if nan else hit, position, nothing)
        if term.reading == "number":
            found = constant(flags.part, 1)
            found = builder.select(nan, constant(flags.part, 0), found) if nan else found
            return convert(flags, identity, found)
        if term.reading == "nonzero":
            return convert(flags, identity, convert(x, flags, own))
        if term.reading in ("offset", "weight"):
            found = builder.fsub(convert(x, centred, own), middle)
            if term.reading == "weight":
                zero = constant(found.type, 0)
                found = builder.select(builder.fcmp_ordered(">", found, zero), zero, found)
                found = emit_exp(builder, centred, found)
            found = convert(centred, identity, found)
        else:
            found = convert(x, identity, own)
        if term.reading == "size":
            found = call(builder, f"llvm.fabs.{suffix(found.type)}", found.type, found)
        found = builder.fmul(found, found) if term.squared else found
        return builder.select(nan, nothing, found) if term.skips_nan and nan else found

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        centres = spread(context, builder, centred, centre, args[2])
        others = centres, spread(context, builder, identity, place, args[3]), args[4]
        return each_part(builder, functools.partial(rule, builder), args[1], *others)

    return identity(term, x, centre, place, identity), emit
