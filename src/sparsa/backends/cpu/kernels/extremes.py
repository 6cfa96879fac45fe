"""SpMM with the maximum or the minimum in place of the sum."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.extending import intrinsic

from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.monoids import Monoid, combine
from sparsa.backends.cpu.kernels.planning import is_distant
from sparsa.backends.cpu.kernels.spmm import LOOKAHEAD
from sparsa.backends.cpu.memory import empty
from sparsa.backends.cpu.runtime.buffers import Buffer, Emitted, like, through
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.backends.cpu.runtime.vectors import (
    MAX_PARTS,
    Shape,
    Vector,
    each_part,
    fma,
    load_some,
    prefetch_vector,
    shape_for,
    size,
    splat,
    store,
)
from sparsa.dtypes import index_dtype
from sparsa.layout import Layout

_MONOIDS = {kind: Monoid(kind) for kind in ("max", "min")}


def extreme_spmm(
    kind: str, layout: Layout, values: np.ndarray, x: np.ndarray, places: bool
) -> np.ndarray:
    heads, width = x.shape[1:]
    positions = index_dtype(layout.nnz)
    out = empty((layout.count, heads, width), positions if places else x.dtype)
    if out.size:
        _extreme_spmm(
            layout.count,
            layout.indptr,
            (layout.nnz + 4 * layout.count) * heads * (2 + width * x.itemsize // 32),
            *(layout.indptr, layout.indices, layout.order, contiguous(values), contiguous(x)),
            *((None, out) if places else (out, None)),
            *(heads, width, is_distant(layout, x.nbytes), _MONOIDS[kind]),
            *_strips_for(x.dtype, positions, width),
        )
    return out


@functools.cache
def _strips_for(dtype: np.dtype, positions: np.dtype, width: int) -> tuple[Shape, Shape]:
    """Vectors of equal size for values and for their places, which fit in registers together."""
    most = shape_for(dtype).vector.lanes * max(1, MAX_PARTS // 16 * min(dtype.itemsize, 4))
    shape = shape_for(dtype, -(-width // -(-width // most)))
    return shape, Shape(Vector(Buffer(positions).element, shape.vector.lanes, shape.vector.parts))


@intrinsic
def _where_same(_: Any, a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Emitted:
    """`then` in the lanes where `a` and `b` have the same bits, else `otherwise`."""
    bits = like(a.part, ir.IntType(getattr(a.element, "bitwidth", 8)))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        def choose(x: ir.Value, y: ir.Value, *choices: ir.Value) -> ir.Value:
            same = builder.icmp_unsigned("==", builder.bitcast(x, bits), builder.bitcast(y, bits))
            return builder.select(same, *choices)

        return each_part(builder, choose, *args)

    return then(a, b, then, otherwise), emit


@kernel
def _extreme_spmm(
    first: int,
    last: int,
    thread: int,
    indptr: Buffer,
    indices: Buffer,
    order: Buffer | None,
    values: Buffer,
    x: Buffer,
    out: Buffer | None,
    places: Buffer | None,
    heads: int,
    width: int,
    distant: bool,
    monoid: Monoid,
    shape: Shape,
    positions: Shape,
) -> None:
    nothing, row = splat(shape, 0), heads * width
    count = width if width < size(shape) else size(shape)
    for i in range(first, last):
        start, stop = indptr[i], indptr[i + 1]
        for head in range(heads):
            for strip in range(0, width, count):
                # The last strip overlaps the one before it, so that all are equally wide.
                k = head * width + (strip if strip + count < width else width - count)
                best, winners = nothing, splat(positions, 0)
                for p in range(start, stop):
                    if distant and p + LOOKAHEAD < len(indices):
                        prefetch_vector(x, indices[p + LOOKAHEAD] * row + k, shape)
                    features = load_some(x, indices[p] * row + k, count, nothing)
                    term = fma(values[through(order, p) * heads + head], features, nothing)
                    if p == start:
                        best, winners = term, splat(positions, p)
                    else:
                        old, best = best, combine(monoid, best, term)
                        winners = _where_same(old, best, winners, splat(positions, p))
                if out is not None:
                    store(out, i * row + k, count, best)
                if places is not None:
                    store(places, i * row + k, count, winners)
