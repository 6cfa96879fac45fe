"""Every private name of Numba's that the kernels need. `test_private.py` checks that.

Most of them build a Numba target with only what kernels use. Besides intrinsics, a kernel has
numbers, tuples, named tuples, `range`, `len`, `int`, `abs`, `min` and `max` of two, the functions
of `math` and NumPy's scalar types. It has no ufuncs and no closures. Loading the rest of Numba, and
running its passes for arrays and reference counts, would double the time of a first call.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import llvmlite.ir
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    cpu,
    errors,
    ir,
    ir_utils,
    registry,
    target_extension,
    typed_passes,
    types,
    typing,
    untyped_passes,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.rewrites.static_getitem import RewriteConstGetitems
from numba.core.typing import templates
from numba.extending import infer_getattr, intrinsic

NAME = "sparsa"
I64 = llvmlite.ir.IntType(64)

compiler_lock = global_compiler_lock


def inline(function: Callable[..., Any]) -> Any:
    """Make `function` one that kernels can call. It is compiled into each of them."""
    lowered = functools.cache(lambda kinds: _lower(function, kinds))

    @intrinsic
    def call(_: Any, *arguments: Any) -> Any:
        # Numba passes the arguments one by one at first, and later as the tuple named here.
        packed = len(arguments) == 1 and isinstance(
            arguments[0], types.StarArgTuple | types.StarArgUniTuple
        )
        kinds = tuple(types.unliteral(kind) for kind in (arguments[0] if packed else arguments))
        result = lowered(kinds)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            context.add_linking_libs([result.library])
            values = cgutils.unpack_tuple(builder, args[0])
            return context.call_internal(builder, result.fndesc, result.signature, values)

        return result.signature.return_type(types.StarArgTuple.from_types(kinds)), emit

    return call


def with_entry(
    function: Callable[..., Any],
    kinds: Sequence[types.Type],
    symbol: str,
    prototype: llvmlite.ir.FunctionType,
    unpack: Callable[..., Sequence[Any]],
) -> llvm.ModuleRef:
    """The unoptimised code of `function`, behind a C function with this `symbol` and `prototype`.

    That function passes on `unpack(context, builder, its_arguments)`, which must be of these
    `kinds`. It returns the result, 0 for None, or -1 after an exception.
    """
    result = _lower(function, kinds)
    context, library, returns = result.target_context, result.library, result.signature.return_type
    module = library.create_ir_module(symbol)
    callee_type = context.call_conv.get_function_type(returns, kinds)
    callee = llvmlite.ir.Function(module, callee_type, result.fndesc.llvm_func_name)
    entry = llvmlite.ir.Function(module, prototype, symbol)
    builder = llvmlite.ir.IRBuilder(entry.append_basic_block())
    values = unpack(context, builder, entry.args)
    status, value = context.call_conv.call_function(
        builder, callee, returns, kinds, values, attrs=("alwaysinline",)
    )
    builder.ret(
        builder.select(status.is_error, I64(-1), I64(0) if returns == types.none else value)
    )
    library.add_ir_module(module)
    library.finalize()
    return library._final_module


def emit_raise(context: Any, builder: Any, error: type[BaseException]) -> None:
    """Emit code that leaves the kernel with `error`."""
    context.call_conv.return_user_exc(builder, error, ())


def type_calls(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """Decorates a rule that gives the signature of `function` for its arguments' types, or None."""

    def register(rule: Callable[..., Any]) -> None:
        @templates.infer_global(function)
        class Typing(templates.AbstractTemplate):
            def generic(self, args: Any, kws: Any) -> Any:
                return rule(*args)

    return register


def type_attributes(kind: type[types.Type], rule: Callable[[Any, str], Any]) -> None:
    """Have `rule(instance, name)` give the type of each attribute of this `kind`, or None."""

    @infer_getattr
    class Typing(templates.AttributeTemplate):
        key = kind

        def generic_resolve(self, instance: Any, name: str) -> Any:
            return rule(instance, name)


def _lower(function: Callable[..., Any], signature: Sequence[types.Type]) -> compiler.CompileResult:
    """`function` as LLVM code that is not yet optimised."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model = "numpy"
    flags.nrt = False
    with target_extension.target_override(NAME):
        contexts = _target.typing_context, _target.target_context
        library = _Library(contexts[1].codegen(), function.__name__)
        return _Compiler(*contexts, library, signature, None, flags, {}).compile_extra(function)


def _choice(beats: Callable[..., Any]) -> Any:
    @intrinsic
    def choose(typer: Any, a: Any, b: Any) -> Any:
        kind = typer.unify_types(types.unliteral(a), types.unliteral(b))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            return builder.select(compare(builder, args[::-1]), args[1], args[0])

        return kind(kind, kind), emit

    return choose


@intrinsic
def _int(_: Any, number: Any) -> Any:
    kind = types.unliteral(number) if isinstance(number, types.Integer) else types.int64
    return kind(number), lambda context, builder, signature, args: context.cast(
        builder, args[0], number, kind
    )


class _Typing(typing.BaseContext):
    # Numba's versions of these are Python functions, each compiled for every use.
    _BUILTINS = {id(min): _choice(operator.lt), id(max): _choice(operator.gt), id(int): _int}  # noqa: RUF012

    def init(self) -> None:
        self._resolved: dict[Any, Any] = {}

    def load_additional_registries(self) -> None:
        # Importing `collections` registers the typing of named tuples.
        from numba.core.typing import collections, mathdecl  # noqa: F401

        self.install_registry(mathdecl.registry)

    def resolve_value_type(self, value: Any) -> types.Type:
        value = self._BUILTINS.get(id(value), value)
        return self._lookup_global(value) or super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        """Inference asks the same many times over, and Numba tries every overload each time."""
        key = function, *args, *dict(kws).items()
        if key not in self._resolved:
            self._resolved[key] = super().resolve_function_type(function, args, kws)
        return self._resolved[key]


def _start_range(builder: Any, args: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, args[0], 3)
    cursor = cgutils.alloca_once(builder, I64)
    builder.store(start, cursor)
    return cgutils.make_anonymous_struct(builder, [cursor, stop, step, cursor])


def _step_range(builder: Any, args: Any) -> Any:
    cursor, stop, step = cgutils.unpack_tuple(builder, args[0], 3)
    k, compare = builder.load(cursor), builder.icmp_signed
    builder.store(builder.add(k, step, flags=["nsw"]), cursor)
    inside = builder.select(
        compare(">", step, I64(0)), compare("<", k, stop), compare(">", k, stop)
    )
    return cgutils.make_anonymous_struct(builder, [k, inside])


# Numba counts the steps of a range first, which takes a division and much code for each loop.
_LOOPS = {
    ("getiter", (types.range_state64_type,)): _start_range,
    ("iternext", (types.range_iter64_type,)): _step_range,
}
_sizes: dict[str, int] = {}


class _Lowering(cpu.CPUContext):
    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        loop = _LOOPS.get((function, signature.args))
        return loop or super().get_function(function, signature, _firstcall)

    def get_abi_sizeof(self, kind: Any) -> int:
        """Numba asks this for each variable, and LLVM parses a module to answer."""
        if (name := str(kind)) not in _sizes:
            _sizes[name] = super().get_abi_sizeof(kind)
        return _sizes[name]

    def load_additional_registries(self) -> None:
        from numba.core import optional  # noqa: F401
        from numba.cpython import builtins, iterators, mathimpl, numbers, rangeobj, tupleobj  # noqa: F401

        self.install_registry(mathimpl.registry)

    def post_lowering(self, module: Any, library: Any) -> None:
        """Numba would link its memory manager in here."""


class _Target(registry.CPUTarget):
    @functools.cached_property
    def typing_context(self) -> _Typing:
        return _Typing()

    @functools.cached_property
    def target_context(self) -> _Lowering:
        return _Lowering(self.typing_context, NAME)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _ConstantIndices(compiler_machinery.FunctionPass):
    """Numba's rewrite of constant indices into tuples, without the analysis that follows it."""

    _name = "sparsa_constant_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        rewrite, blocks = RewriteConstGetitems(), state.func_ir.blocks
        for label, block in blocks.items():
            if rewrite.match(state.func_ir, block, None, None):
                blocks[label] = rewrite.apply()
        return True


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _AbsentFields(compiler_machinery.FunctionPass):
    """Replaces each field of an argument that is None by that constant.

    Numba then removes the branch under `if record.field is not None`, which has no valid types.
    """

    _name = "sparsa_absent_fields"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir

        def type_of(value: Any) -> types.Type | None:
            if isinstance(value, ir.Var):
                value = ir_utils.guard(ir_utils.get_definition, code, value)
            if isinstance(value, ir.Arg):
                return state.args[value.index]
            if isinstance(value, ir.Expr) and value.op == "getattr":
                record = type_of(value.value)
                if isinstance(record, types.BaseNamedTuple) and value.attr in record.fields:
                    return record[record.fields.index(value.attr)]
            return None

        for block in code.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                if (
                    isinstance(assignment.value, ir.Expr)
                    and type_of(assignment.value) == types.none
                ):
                    assignment.value = ir.Const(None, assignment.loc)
        code._definitions = ir_utils.build_definitions(code.blocks)
        return True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _StripPhis(typed_passes.PreLowerStripPhis):
    """Numba's pass, without the analysis of lifetimes, which only reference counts need."""

    _name = "sparsa_strip_phis"

    def run_pass(self, state: Any) -> bool:
        self._strip_phi_nodes(state.func_ir)
        return True


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    _ConstantIndices,
    _AbsentFields,
    untyped_passes.DeadBranchPrune,
    untyped_passes.ReconstructSSA,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonTypeInference,
    _StripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[compiler_machinery.PassManager]:
        manager = compiler_machinery.PassManager(NAME)
        for step in _PASSES:
            manager.add_pass(step, step.name())
        manager.finalize()
        return [manager]


class _Library(codegen.JITCodeLibrary):
    """Collects and links Numba's output, and leaves optimising and loading to `compiler`."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Hardware(target_extension.Generic):
    pass


def _refuse(**_: Any) -> None:
    raise errors.TypingError(f"kernels lack what Numba implements with `overload`; see {__name__}")


_target = _Target(NAME)
target_extension.target_registry[NAME] = _Hardware
target_extension.dispatcher_registry[_Hardware] = SimpleNamespace(targetdescr=_target)
target_extension.jit_registry[_Hardware] = _refuse
