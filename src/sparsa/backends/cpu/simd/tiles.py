"""Transposing small tiles in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted
from sparsa.backends.cpu.simd.access import emit_load, emit_store
from sparsa.backends.cpu.simd.vectors import Shape, shuffle

QUAD = 4


@intrinsic
def load_columns(_: Any, buffer: Buffer, offset: Any, stride: Any, shape: Shape) -> Emitted:
    """Four vectors of real numbers: lane `r` of vector `k` is `buffer[offset + r * stride + k]`."""
    vector, result = shape.vector, types.UniTuple(shape.vector, QUAD)
    lanes, quad = vector.lanes, buffer.memory_type(ir.VectorType(vector.part.element, QUAD))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        def rows(numbers: range) -> ir.Value:
            if half := len(numbers) // 2:
                low, high = rows(numbers[:half]), rows(numbers[half:])
                return shuffle(builder, low, high, range(QUAD * len(numbers)))
            place = builder.add(args[1], builder.mul(args[2], I64(numbers[0])))
            address = buffer.address(context, builder, args[0], place, I64(QUAD))
            return builder.load(builder.bitcast(address, quad.as_pointer()), align=1)

        def mix(a: ir.Value, b: ir.Value, *places: int) -> ir.Value:
            return shuffle(builder, a, b, (k & -QUAD | places[k % QUAD] for k in range(lanes)))

        # Shuffles that stay within a quad are the cheapest on every CPU.
        a, b, c, d = (buffer.widen(builder, rows(range(k, lanes, QUAD))) for k in range(QUAD))
        columns = []
        for k in (0, 2):
            low, high = (mix(*x, k, k + lanes, k + 1, k + 1 + lanes) for x in ((a, b), (c, d)))
            columns += [mix(low, high, m, m + 1, m + lanes, m + 1 + lanes) for m in (0, 2)]
        return context.make_tuple(
            builder, result, [cgutils.pack_array(builder, [x]) for x in columns]
        )

    return result(buffer, types.int64, types.int64, shape), emit


@intrinsic
def transpose_tile(
    _: Any,
    source: Buffer,
    origin: Any,
    source_stride: Any,
    out: Buffer,
    target: Any,
    out_stride: Any,
    rows: Any,
    columns: Any,
    shape: Shape,
) -> Emitted:
    """Copy up to `rows` by `columns` elements, at most a vector each way, transposing them."""
    vector, word = shape.vector, types.int64
    lanes = vector.lanes

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        def line(side: Any, k: int, lines: ir.Value, count: ir.Value) -> tuple[Any, Any, Any]:
            buffer, offset, stride = side
            inside = builder.icmp_signed("<", I64(k), lines)
            offset = builder.add(
                offset, builder.select(inside, builder.mul(stride, I64(k)), I64(0))
            )
            return buffer, offset, builder.select(inside, count, I64(0))

        zeros = ir.Constant(context.get_value_type(vector), None)
        load_line = emit_load(source, vector, True)
        tile = [
            load_line(context, builder, None, (*line(args[:3], k, args[6], args[7]), zeros))
            for k in range(lanes)
        ]
        tile = [builder.extract_value(row, 0) for row in tile]
        # Interleaving the upper half of the rows with the lower, log2(lanes) times, transposes.
        zipped = [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
        for _ in range(lanes.bit_length() - 1):
            tile = [
                shuffle(
                    builder, tile[k // 2], tile[(k + lanes) // 2], zipped[k % 2 * lanes :][:lanes]
                )
                for k in range(lanes)
            ]
        for k, row in enumerate(tile):
            place = line(args[3:6], k, args[7], args[6])
            emit_store(out, vector)(
                context, builder, None, (*place, cgutils.pack_array(builder, [row]))
            )

    return types.none(source, word, word, out, word, word, word, word, shape), emit
