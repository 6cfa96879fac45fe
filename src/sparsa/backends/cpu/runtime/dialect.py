"""The part of Numba that kernels use, as a Numba target of its own.

Besides intrinsics, a kernel has numbers, tuples, named tuples, `range`, `len`, `int`, `abs`, `min`
and `max` of two, the functions of `math` and NumPy's scalar types; no ufuncs and no closures.
Loading the rest of Numba, and running its passes for arrays and reference counts, would double a
first call's time.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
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
from numba.core.extending import intrinsic
from numba.core.rewrites.static_getitem import RewriteConstGetitems

from sparsa.backends.cpu.runtime.buffers import I64, Emitted

NAME = "sparsa"


def lower(function: Callable[..., Any], signature: Sequence[types.Type]) -> compiler.CompileResult:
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
    def choose(typer: Any, a: Any, b: Any) -> Emitted:
        kind = typer.unify_types(types.unliteral(a), types.unliteral(b))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            return builder.select(compare(builder, args[::-1]), args[1], args[0])

        return kind(kind, kind), emit

    return choose


@intrinsic
def _int(_: Any, number: Any) -> Emitted:
    kind = types.unliteral(number) if isinstance(number, types.Integer) else types.int64
    return kind(number), lambda context, builder, signature, args: context.cast(
        builder, args[0], number, kind
    )


class _Typing(typing.BaseContext):
    # Numba's own versions of these are Python functions, each compiled for every use.
    _BUILTINS = {id(min): _choice(operator.lt), id(max): _choice(operator.gt), id(int): _int}  # noqa: RUF012

    def init(self) -> None:
        self._resolved: dict[Any, Any] = {}

    def load_additional_registries(self) -> None:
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
        own = _LOOPS.get((function, signature.args))
        return own or super().get_function(function, signature, _firstcall)

    def get_abi_sizeof(self, kind: Any) -> int:
        """Asked for each variable, and LLVM parses a module to answer."""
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
    """Numba's one rewrite that kernels need, for tuples, without the analysis that follows it."""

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
    """Likewise without working out how long variables live, which only reference counts need."""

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
