"""From a Python function and argument types to the address of machine code.

Every function gets the same C entry point, so that one launcher can run them all:

    int64 entry(int64 a, int64 b, int64 c, int64 *words)

`a`, `b` and `c` are the function's first three arguments. Each further argument has two `words`:
an address and a length for a buffer, the value for an integer, nothing for a constant or a record.
The fields of records follow the arguments, breadth first. The entry returns what the function
returns (0 for None), or -1 if the function raised.
"""

import functools
import hashlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import config, types

from sparsa import tuning
from sparsa.backends.cpu.runtime import cache, machine, private
from sparsa.backends.cpu.runtime.buffers import I64, Buffer
from sparsa.host import memory
from sparsa.host.loading import building

RAW = types.uint64
_ENTRY = ir.FunctionType(I64, [I64, I64, I64, I64.as_pointer()])

# Whatever can change the code of a kernel, apart from its own name and argument types.
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
_WORLD = (
    hashlib.sha256(b"".join(_SOURCES)).hexdigest(),
    (sys.version, numba.__version__, llvmlite.__version__, bool(config.BOUNDSCHECK)),
    (machine.TRIPLE, machine.NAME, machine.FEATURES, memory.ALIGNMENT, memory.APART),
    [(name, value) for name, value in vars(tuning).items() if name.isupper()],
)


def address(function: Callable[..., Any], arguments: Sequence[types.Type] = ()) -> int:
    """The entry point of `function`, whose arguments after the first three have these types.

    An argument of type `RAW` receives `words` itself, which makes a C function of four integers.
    """
    identity = (_WORLD, function.__module__, function.__qualname__, [t.name for t in arguments])
    symbol = f"{function.__name__}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}"
    with building(), private.compiler_lock:
        engine = _engine()
        if not engine.get_function_address(symbol):
            # Without its sources, as in a frozen program, stale code cannot be told from fresh.
            code = cache.read(symbol) if _SOURCES else None
            if code is None:
                code = _compile(function, arguments, symbol)
                cache.write(symbol, code)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
        return int(engine.get_function_address(symbol))


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine.target_machine())
    # Worker threads run this code until the process ends, so it must never be unloaded.
    engine.close = lambda: None
    return engine


_generator = functools.cache(machine.target_machine)  # the engine owns the one that it is given


def _compile(function: Callable[..., Any], arguments: Sequence[types.Type], symbol: str) -> bytes:
    def unpack(context: Any, builder: ir.IRBuilder, words: Sequence[ir.Value]) -> list[ir.Value]:
        return [*words[:3], *_unpack(context, builder, arguments, words[3])]

    signature = (types.int64,) * 3 + tuple(arguments)
    module = private.with_entry(function, signature, symbol, _ENTRY, unpack)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"

    generator = _generator()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # Most loops here run over one short row, where remainder loops only add mispredictions.
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(generator, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(generator.emit_object(module))


def _unpack(
    context: Any, builder: ir.IRBuilder, arguments: Sequence[types.Type], words: ir.Value
) -> list[ir.Value]:
    """The values of `arguments`, read from `words`."""
    queue, fields = list(arguments), {}
    for position, kind in enumerate(queue):
        if isinstance(kind, types.NamedTuple):
            fields[position] = range(len(queue), len(queue) + len(kind))
            queue.extend(kind)

    def value(position: int) -> ir.Value:
        kind = queue[position]
        first, second = (builder.load(builder.gep(words, [I64(2 * position + k)])) for k in (0, 1))
        if position in fields:
            return context.make_tuple(builder, kind, [value(field) for field in fields[position]])
        if kind == RAW:
            return builder.ptrtoint(words, I64)
        if isinstance(kind, Buffer):
            return kind.make(builder, builder.inttoptr(first, kind.pointer), second)
        if isinstance(kind, types.BooleanLiteral | types.IntegerLiteral):
            return context.get_constant(kind.literal_type, kind.literal_value)
        return first if kind == types.int64 else context.get_dummy_value()

    return [value(position) for position in range(len(arguments))]
