"""Merging two sorted rows a vector at a time, with the permutes and masks of AVX-512.

`pair` takes a block from each row and finds, by a binary search in every lane at once, where each
column of the one falls in the other. Its masks then tell `arranged` how to lay out anything that
runs along either row. No branch depends on the columns.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import I1, I32, I64, Buffer, Emitted, call, constant
from sparsa.backends.cpu.runtime.kernel import Constant
from sparsa.backends.cpu.simd.vectors import Vector, first_lanes, lanes_of, repeat, shuffle, suffix

_PERMUTES = {
    "v8i32": "llvm.x86.avx2.permd",
    "v16i32": "llvm.x86.avx512.permvar.si.512",
    "v8i64": "llvm.x86.avx512.permvar.di.512",
}


class Pairing(Constant):
    """A constant argument: how many columns make a block, and whether the union is wanted."""

    def __init__(self, lanes: int, union: bool) -> None:
        self.lanes, self.union = lanes, union
        self.results = 2 * lanes if union else lanes
        super().__init__(lanes, union)


pairing_for = functools.cache(Pairing)


@intrinsic
def pair(
    _: Any, a: Buffer, p: Any, p_stop: Any, b: Buffer, q: Any, q_stop: Any, pairing: Pairing
) -> Emitted:
    """Merge the next columns of `a[p:p_stop]` and `b[q:q_stop]`, as far as a block of each decides.

    Returns how many columns of each row were used, how many results they make, and a mask for each
    row. In a union it marks the results that the row has. In an intersection it marks the entries
    of the row that stay.
    """
    word, lanes = types.int64, pairing.lanes
    vector = Vector(a.element, lanes)
    kind, places = vector.part, ir.VectorType(I32, lanes)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        def block(buffer: ir.Value, start: ir.Value, stop: ir.Value) -> tuple[ir.Value, ir.Value]:
            inside = first_lanes(builder, vector, builder.sub(stop, start))
            # The padding is above every column, as an unsigned number.
            return _load(context, builder, a, buffer, start, inside, constant(kind, -1)), inside

        def at(rank: ir.Value) -> ir.Value:
            return call(builder, _PERMUTES[suffix(kind)], kind, right, rank)

        def marks(chosen: ir.Value, positions: ir.Value) -> ir.Value:
            bits = builder.shl(constant(places, 1), positions)
            bits = builder.select(chosen, bits, constant(places, 0))
            name = f"llvm.vector.reduce.or.{suffix(places)}"
            return builder.zext(call(builder, name, I32, bits), I64)

        (left, in_a), (right, in_b) = block(*args[:3]), block(*args[3:6])
        # Beyond the lesser of the blocks' last columns, the next block could still interleave.
        least = call(builder, f"llvm.umin.{suffix(kind)}", kind, left, right)
        limit = repeat(builder, [builder.extract_element(least, I32(lanes - 1))], lanes)
        in_a = builder.and_(in_a, builder.icmp_unsigned("<=", left, limit))
        in_b = builder.and_(in_b, builder.icmp_unsigned("<=", right, limit))
        rank, step = constant(kind, 0), lanes
        while step := step // 2:
            probe = at(builder.add(rank, constant(kind, step - 1)))
            further = builder.add(rank, constant(kind, step))
            rank = builder.select(builder.icmp_unsigned("<", probe, left), further, rank)
        both = builder.and_(in_a, builder.icmp_unsigned("==", at(rank), left))
        rank = builder.trunc(rank, places)
        used_a, used_b, shared = (builder.ctpop(_bits(builder, m)) for m in (in_a, in_b, both))
        if pairing.union:
            count = builder.sub(builder.add(used_a, used_b), shared)
            position = builder.add(rank, ir.Constant(places, list(range(lanes))))
            position = builder.sub(position, _preceding(builder, _bits(builder, both), lanes))
            from_a = marks(in_a, position)
            everything = builder.sub(builder.shl(I64(1), count), I64(1))
            masks = from_a, builder.or_(builder.xor(from_a, everything), marks(both, position))
        else:
            count, masks = shared, (_bits(builder, both), marks(both, rank))
        return cgutils.pack_array(builder, [used_a, used_b, count, *masks])

    return types.UniTuple(word, 5)(a, word, word, b, word, word, pairing), emit


@intrinsic
def arranged(_: Any, x: Any, p: Any, mask: Any, fill: Any, pairing: Pairing) -> Emitted:
    """The elements from `x[p]` on, each at its result under a mask of `pair`; `fill` elsewhere.

    Without an `x`, the positions themselves, as int32.
    """
    has_values, fill = isinstance(x, Buffer), types.unliteral(fill)
    vector = Vector(x.element if has_values else types.int32, pairing.results)
    kind, lanes = vector.part, vector.lanes

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        chosen = lanes_of(builder, vector, args[2])
        rest = repeat(builder, [context.cast(builder, args[3], fill, vector.element)], lanes)
        start = None if has_values else repeat(builder, [builder.trunc(args[1], I32)], lanes)
        if pairing.union and has_values:
            address = x.address(context, builder, args[0], args[1], builder.ctpop(args[2]))
            address = builder.bitcast(address, kind.element.as_pointer())
            name = f"llvm.masked.expandload.{suffix(kind)}"
            part = call(builder, name, kind, address, chosen, rest)
        elif pairing.union:
            steps = _preceding(builder, args[2], lanes)
            part = builder.select(chosen, builder.add(start, steps), rest)
        elif has_values:
            loaded = _load(context, builder, x, args[0], args[1], chosen, constant(kind, 0))
            part = _compress(builder, loaded, chosen)
        else:
            steps = ir.Constant(kind, list(range(lanes)))
            part = _compress(builder, builder.add(start, steps), chosen)
        return cgutils.pack_array(builder, [part])

    return vector(x, types.int64, types.int64, fill, pairing), emit


def _load(
    context: Any, builder: ir.IRBuilder, x: Buffer, buffer: Any, p: Any, chosen: Any, rest: Any
) -> ir.Value:
    reach = builder.sub(I64(64), call(builder, "llvm.ctlz.i64", I64, _bits(builder, chosen), I1(0)))
    address = builder.bitcast(x.address(context, builder, buffer, p, reach), rest.type.as_pointer())
    name = f"llvm.masked.load.{suffix(rest.type)}.p0"
    return call(builder, name, rest.type, address, I32(1), chosen, rest)


def _compress(builder: ir.IRBuilder, part: ir.Value, chosen: ir.Value) -> ir.Value:
    """The `chosen` lanes of `part`, moved to the front."""
    kind = part.type
    if getattr(kind.element, "width", 32) < 32:  # LLVM aborts on some of these
        wide = builder.zext(part, ir.VectorType(I32, kind.count))
        return builder.trunc(_compress(builder, wide, chosen), kind)
    if suffix(kind) not in ("v16f64", "v16i64"):
        name = f"llvm.experimental.vector.compress.{suffix(kind)}"
        return call(builder, name, kind, part, chosen, constant(kind, 0))
    # LLVM would compress two registers through the stack, by code that crashes.
    steps = ir.Constant(ir.VectorType(I32, 16), list(range(16)))
    sources = builder.zext(_compress(builder, steps, chosen), ir.VectorType(I64, 16))
    halves = range(8), range(8, 16)
    low, high = (shuffle(builder, part, part, half) for half in halves)
    name = f"llvm.x86.avx512.vpermi2var.{'q' if kind.element == I64 else 'pd'}.512"
    moved = [
        call(builder, name, low.type, low, shuffle(builder, sources, sources, half), high)
        for half in halves
    ]
    return shuffle(builder, moved[0], moved[1], range(16))


def _bits(builder: ir.IRBuilder, chosen: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(chosen, ir.IntType(chosen.type.count)), I64)


def _preceding(builder: ir.IRBuilder, bits: ir.Value, lanes: int) -> ir.Value:
    """In lane `k`, how many of the `bits` below bit `k` are set."""
    spread = repeat(builder, [builder.trunc(bits, I32)], lanes)
    kind = spread.type
    below = builder.and_(spread, ir.Constant(kind, [(1 << k) - 1 for k in range(lanes)]))
    return call(builder, f"llvm.ctpop.{suffix(kind)}", kind, below)
