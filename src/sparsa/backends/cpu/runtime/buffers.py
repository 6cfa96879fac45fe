"""`Buffer`: how a kernel sees a C-contiguous NumPy array of any rank.

A buffer is an address and a length. Unlike Numba's arrays it has no reference count, no wraparound
of negative indices and no read-only variant, and it holds half precision. `buffer[p]` widens what
it reads (integers to 64 bits, half precision to float32) and `buffer[p] = v` narrows it again.
A boolean is true if its byte is not 0, as in NumPy, and is read as 0 or 1 whatever that byte is.
With `NUMBA_BOUNDSCHECK=1` every access is checked, vector loads and stores included.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from sparsa.backends.cpu.runtime import machine, private

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()

Emitted = tuple[Any, Callable[..., Any]]  # an intrinsic's signature and its code generator
Array = Any  # a field of a record that is an array in Python, and a `Buffer` in a kernel


class Buffer(types.Type):
    """The Numba type of an array of `dtype`.

    `element` is the type that arithmetic on it is done in, and `scalar` is what indexing gives.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self.stored = dtype.name
        self.half = self.stored in ("float16", "bfloat16")
        self.element = types.float32 if self.half else numba.from_dtype(dtype)
        narrow = isinstance(self.element, types.Integer) and dtype.itemsize < 8
        self.scalar = types.int64 if narrow else self.element
        self.itemsize = dtype.itemsize
        self.pointer = ir.ArrayType(I8, dtype.itemsize).as_pointer()
        super().__init__(f"Buffer({self.stored})")

    def make(self, builder: ir.IRBuilder, data: ir.Value, length: ir.Value) -> ir.Value:
        return cgutils.make_anonymous_struct(builder, [data, length])

    def address(
        self, context: Any, builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value, count: Any
    ) -> ir.Value:
        """The address of element `offset`, from where `count` elements are about to be touched."""
        if config.BOUNDSCHECK and count is not None:
            beyond = builder.icmp_signed(">", builder.add(offset, count), length(builder, buffer))
            outside = builder.or_(beyond, builder.icmp_signed("<", offset, I64(0)))
            touched = builder.icmp_signed(">", count, I64(0))
            with builder.if_then(builder.and_(outside, touched), likely=False):
                private.emit_raise(context, builder, IndexError)
        return builder.gep(builder.extract_value(buffer, 0), [offset])

    def memory_type(self, value_type: ir.Type) -> ir.Type:
        """The type in memory of a scalar or vector that is `value_type` in arithmetic."""
        return like(value_type, I16) if self.half else value_type

    def widen(self, builder: ir.IRBuilder, raw: ir.Value) -> ir.Value:
        """A scalar or vector as it was read from memory, made fit for arithmetic."""
        if self.stored == "float16" and not machine.CONVERTS_HALF:
            return _decode_half(builder, raw)
        if self.stored == "float16":
            return builder.fpext(builder.bitcast(raw, like(raw.type, F16)), like(raw.type, F32))
        if self.stored == "bfloat16":
            bits = builder.zext(raw, like(raw.type, I32))
            return builder.bitcast(builder.shl(bits, constant(bits.type, 16)), like(raw.type, F32))
        if self.stored == "bool":
            return builder.zext(builder.icmp_unsigned("!=", raw, constant(raw.type, 0)), raw.type)
        return raw

    def narrow(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        """The reverse of `widen`, rounding to the nearest even."""
        if self.stored == "float16" and not machine.CONVERTS_HALF:
            return _encode_half(builder, value)
        if self.stored == "float16":
            half = builder.fptrunc(value, like(value.type, F16))
            return builder.bitcast(half, like(value.type, I16))
        if self.stored == "bfloat16":
            bits = builder.bitcast(value, like(value.type, I32))
            one, shift, half_up, nan = (constant(bits.type, c) for c in (1, 16, 0x7FFF, 0x7FC0))
            odd = builder.and_(builder.lshr(bits, shift), one)
            rounded = builder.lshr(builder.add(bits, builder.add(half_up, odd)), shift)
            chosen = builder.select(builder.fcmp_unordered("uno", value, value), nan, rounded)
            return builder.trunc(chosen, like(value.type, I16))
        return value


# On a CPU that cannot convert half precision, LLVM would call a library that may not be loaded.


def _decode_half(builder: ir.IRBuilder, raw: ir.Value) -> ir.Value:
    words, floats = like(raw.type, I32), like(raw.type, F32)
    word, bits = functools.partial(constant, words), builder.zext(raw, words)
    moved = builder.shl(builder.and_(bits, word(0x7FFF)), word(13))
    rebiased = builder.fmul(builder.bitcast(moved, floats), constant(floats, 2.0**112))
    finite = builder.icmp_unsigned("<", moved, word(0x7C00 << 13))
    size = builder.select(
        finite, builder.bitcast(rebiased, words), builder.or_(moved, word(0xFF << 23))
    )
    return builder.bitcast(
        builder.or_(size, builder.shl(builder.lshr(bits, word(15)), word(31))), floats
    )


def _encode_half(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    words = like(value.type, I32)
    word, bits = functools.partial(constant, words), builder.bitcast(value, words)
    size = builder.and_(bits, word(0x7FFFFFFF))
    odd = builder.and_(builder.lshr(size, word(13)), word(1))
    result = builder.lshr(builder.add(size, builder.add(odd, word(0xFFF - (112 << 23)))), word(13))
    # Adding 0.5 rounds a subnormal to the precision of half, and leaves it in the low bits.
    shifted = builder.fadd(builder.bitcast(size, value.type), constant(value.type, 0.5))
    subnormal = builder.sub(builder.bitcast(shifted, words), word(126 << 23))
    result = builder.select(builder.icmp_unsigned("<", size, word(113 << 23)), subnormal, result)
    result = builder.select(
        builder.icmp_unsigned(">=", size, word(143 << 23)), word(0x7C00), result
    )
    result = builder.select(
        builder.icmp_unsigned(">", size, word(0xFF << 23)), word(0x7E00), result
    )
    sign = builder.shl(builder.lshr(bits, word(31)), word(15))
    return builder.trunc(builder.or_(result, sign), like(value.type, I16))


@register_model(Buffer)
class _BufferModel(models.PrimitiveModel):
    def __init__(self, manager: Any, buffer: Buffer) -> None:
        super().__init__(manager, buffer, ir.LiteralStructType([buffer.pointer, I64]))


def like(shape: ir.Type, element: ir.Type) -> ir.Type:
    """`element`, or a vector of it if `shape` is a vector type."""
    return ir.VectorType(element, shape.count) if isinstance(shape, ir.VectorType) else element


def constant(kind: ir.Type, value: float) -> ir.Constant:
    """`value` as a scalar, or in every lane of a vector."""
    return ir.Constant(kind, [value] * kind.count if isinstance(kind, ir.VectorType) else value)


def length(builder: ir.IRBuilder, buffer: ir.Value) -> ir.Value:
    return builder.extract_value(buffer, 1)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic or a C function."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@private.type_calls(operator.getitem)
def _type_get_item(buffer: Any, *_: Any) -> Any:
    return buffer.scalar(buffer, types.int64) if isinstance(buffer, Buffer) else None


@private.type_calls(operator.setitem)
def _type_set_item(buffer: Any, p: Any, value: Any) -> Any:
    if isinstance(buffer, Buffer):
        return types.none(buffer, types.int64, types.unliteral(value))
    return None


def read(context: Any, builder: ir.IRBuilder, kind: Buffer, buffer: Any, p: Any) -> ir.Value:
    """`buffer[p]`."""
    model = context.data_model_manager[kind.element]
    pointer = kind.memory_type(model.get_data_type()).as_pointer()
    address = builder.bitcast(kind.address(context, builder, buffer, p, I64(1)), pointer)
    value = model.from_data(builder, kind.widen(builder, builder.load(address, align=1)))
    return context.cast(builder, value, kind.element, kind.scalar)


@lower_builtin(operator.getitem, Buffer, types.int64)
def _get_item(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return read(context, builder, signature.args[0], args[0], args[1])


@lower_builtin(operator.setitem, Buffer, types.int64, types.Any)
def _set_item(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    buffer, _, value_type = signature.args
    value = context.cast(builder, args[2], value_type, buffer.element)
    raw = buffer.narrow(builder, context.data_model_manager[buffer.element].as_data(builder, value))
    address = buffer.address(context, builder, args[0], args[1], I64(1))
    builder.store(raw, builder.bitcast(address, raw.type.as_pointer()), align=1)
    return context.get_dummy_value()


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda buffer: types.int64 if isinstance(buffer, Buffer) else None


@lower_builtin(len, Buffer)
def _length(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return length(builder, args[0])


@intrinsic
def tail(_: Any, buffer: Any, offset: Any) -> Emitted:
    """`buffer[offset:]`. None gives None."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if buffer == types.none:
            return args[0]
        data = buffer.address(context, builder, args[0], args[1], None)
        return buffer.make(builder, data, builder.sub(length(builder, args[0]), args[1]))

    return buffer(buffer, types.int64), emit


@intrinsic
def share(_: Any, buffer: Any, number: Any, count: Any) -> Emitted:
    """Cut `buffer` into `count` equal parts, and return part `number`. None gives None."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if buffer == types.none:
            return args[0]
        size = builder.udiv(length(builder, args[0]), args[2])
        data = buffer.address(context, builder, args[0], builder.mul(size, args[1]), None)
        return buffer.make(builder, data, size)

    return buffer(buffer, types.int64, types.int64), emit


@intrinsic
def zero(_: Any, buffer: Buffer) -> Emitted:
    """0, in the type that indexing `buffer` gives."""
    return buffer.scalar(buffer), lambda context, *_: context.get_constant_null(buffer.scalar)


@intrinsic
def through(_: Any, order: Any, p: Any) -> Emitted:
    """`order[p]`, or `p` itself where `order` is None."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return args[1] if order == types.none else _get_item(context, builder, signature, args)

    return types.int64(order, types.int64), emit


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value, byte: int = 0, keep: int = 3) -> None:
    """Prefetch the line `byte` after `address`. LLVM grades how long to `keep` it from 0 to 3."""
    line = builder.gep(builder.bitcast(address, I8.as_pointer()), [I64(byte)])
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(keep), I32(1))


def _prefetching(buffer: Buffer, keep: int) -> Emitted:
    return types.none(buffer, types.int64), lambda context, builder, _, args: emit_prefetch(
        builder, buffer.address(context, builder, args[0], args[1], None), keep=keep
    )


@intrinsic
def prefetch(_: Any, buffer: Buffer, offset: Any) -> Emitted:
    """Start bringing `buffer[offset]` into cache. Any offset is safe."""
    return _prefetching(buffer, keep=3)


@intrinsic
def prefetch_once(_: Any, buffer: Buffer, offset: Any) -> Emitted:
    """`prefetch` for data that is read once, and should push nothing out of the outer caches."""
    return _prefetching(buffer, keep=0)
