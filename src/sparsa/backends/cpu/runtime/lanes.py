"""Moving elements between the lanes of vectors."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import I8, I32, I64, Buffer, Emitted, call
from sparsa.backends.cpu.runtime.vectors import Shape, Vector, shuffle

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
def unequal(_: Any, a: Vector, b: Vector) -> Emitted:
    """The lanes in which two integer vectors of one part differ, as the bits of a word."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        lanes = builder.icmp_unsigned("!=", *(builder.extract_value(arg, 0) for arg in args))
        return builder.zext(builder.bitcast(lanes, ir.IntType(a.lanes)), I64)

    return types.int64(a, b), emit


@intrinsic
def prefetch_once(_: Any, buffer: Buffer, offset: Any) -> Emitted:
    """`prefetch`, of what is read once and should push nothing else out of the outer caches."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        address = buffer.address(context, builder, args[0], args[1], None)
        line = builder.bitcast(address, I8.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(0), I32(1))

    return types.none(buffer, types.int64), emit
