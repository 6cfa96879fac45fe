"""The public names that no expression of the sweep uses."""

import argparse
import ast
import inspect
from collections.abc import Iterable, Iterator

import sparsa
from sparsa import cli

OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul", ast.USub: "neg"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.Invert: "invert"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.Gt: "gt", ast.Subscript: "getitem"},
}
# Members that only sparsa's own operations call. The manual names none of them.
INTERNAL = {"of", "of_storage", "over", "storage", "parts"}
# SciPy's spellings of `to_scipy` and `to_dense`, and what it and xarray ask of an array.
FOR_OTHERS = {"asformat", "flags", "format", "toarray"}
FOR_OTHERS |= {f"to{name}" for name in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")}


def _commands() -> Iterable[str]:
    (group,) = (x for x in cli._parser()._actions if isinstance(x, argparse._SubParsersAction))
    return group.choices


def public_names() -> Iterator[str]:
    """As `_used` spells them."""
    yield from (f"sparsa.{name}" for name in sparsa.__all__)
    for module in (sparsa.nn, sparsa.torch, sparsa.dask):
        yield from (f"{module.__name__}.{name}" for name in module.__all__)
    for name, member in vars(sparsa.SparseTensor).items():
        # A method such as `a.sum` is one line that calls the function of its name.
        forwards = name in sparsa.__all__ and f"See `sparsa.{name}`" in str(inspect.getdoc(member))
        if not (name.startswith("_") or name in INTERNAL | FOR_OTHERS or forwards):
            yield f".{name}"
    yield from (f"__{name}__" for name in OPERATORS.values())
    yield from (f"the command {name}" for name in _commands())


def _used(code: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            path = ast.unparse(node).replace("xp.", "sparsa.")
            yield path if path.startswith(("sparsa.", "np.")) else f".{node.attr}"
        elif type(node) in OPERATORS:
            yield f"__{OPERATORS[type(node)]}__"
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "command":
            yield f"the command {ast.literal_eval(node.args[0])}"


def uncovered(expressions: Iterable[str]) -> list[str]:
    used = {name for code in expressions for name in _used(code)}
    return [name for name in public_names() if name not in used]
