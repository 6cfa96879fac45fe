"""A loop for scattered writes.

Many CPUs, and most virtual machines, let no load start until the addresses of all earlier stores
are known. A loop that reads an index and then writes there runs at one load latency per step.
Reading a batch of indices before the first write pays that latency once per batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsa.backends.cpu.runtime.buffers import I64, Buffer, Emitted, read

BATCH = 8


@intrinsic
def for_each(typing: Any, body: Any, indices: Buffer, start: Any, stop: Any, rest: Any) -> Emitted:
    """Call `body(p, indices[p], *rest)` for `p` from `start` to `stop`, and sum its results.

    `body` is an `inline` function, and must not write to `indices`.
    """
    rest = types.Tuple([types.unliteral(kind) for kind in rest])
    inner = body.get_call_type(typing, (types.int64, types.int64, *rest), {})

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        _, buffer, first, last, packed = args
        function, others = context.get_function(body, inner), cgutils.unpack_tuple(builder, packed)
        total = cgutils.alloca_once_value(builder, I64(0))
        middle = builder.sub(last, builder.and_(builder.sub(last, first), I64(BATCH - 1)))
        for begin, end, count in ((first, middle, BATCH), (middle, last, 1)):
            with cgutils.for_range_slice(builder, begin, end, I64(count)) as (p, _):
                places = [builder.add(p, I64(k)) for k in range(count)]
                targets = [read(context, builder, indices, buffer, place) for place in places]
                for place, j in zip(places, targets, strict=True):
                    result = function(
                        builder, [context.make_tuple(builder, inner.args[0], (place, j, *others))]
                    )
                    if inner.return_type != types.none:
                        result = context.cast(builder, result, inner.return_type, types.int64)
                        builder.store(builder.add(builder.load(total), result), total)
        return builder.load(total)

    return types.int64(body, indices, types.int64, types.int64, rest), emit
