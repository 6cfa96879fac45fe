"""A row of the sweep's tables, and the sets of conditions that it can be limited to."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

SAME = "same"  # a peer's spelling is sparsa's

# Structures. "real" stands for each real matrix.
SQUARE = ("matrix", "pruned")
MATRICES = (*SQUARE, "long-row", "real")  # those whose axes a dense array can span
TENSORS = ("batch", "3-D", "4-D")
BOUNDED = (*MATRICES, *TENSORS, "channels")
HUGE = ("wide", "huge")
EVERY = (*BOUNDED, *HUGE)

FLOATS = ("float64", "float32", "float16", "bfloat16")
INEXACT = (*FLOATS, "complex128", "complex64")
INTEGERS = ("int64", "int32", "int8", "uint8")
REALS = (*FLOATS, *INTEGERS)
NUMBERS = (*INEXACT, *INTEGERS)
DTYPES = (*NUMBERS, "bool")

# Interfaces. "dispatch" applies to expressions with `xp`, and "backward" and "jit" to FLOATS.
NUMPY = ("numpy", "dispatch")
EAGER = (*NUMPY, "torch")
FORWARD = (*EAGER, "jit")
INTERFACES = (*FORWARD, "backward")
UNTRACED = (*EAGER, "backward")  # for a pattern that depends on values
COMMAND = ("command",)

Spellings = str | tuple[str, ...]


@dataclass(frozen=True)
class Call:
    """The first of its structures, dtypes and interfaces is the one that every size is run on."""

    code: str
    # Each is checked and timed, and the fastest that works counts. PyTorch's run on CSR and on COO.
    scipy: Spellings = ()
    torch: Spellings = ()
    jax: Spellings = ()
    # The spelling on dense arrays, which small cases are checked against where it can run.
    dense: Spellings = SAME
    on: tuple[str, ...] = EVERY
    dtypes: tuple[str, ...] = DTYPES
    interfaces: tuple[str, ...] = INTERFACES
    max_entries: int = 20_000_000
    # Whether the operands are built anew for each timing. Products and work on values alone are
    # timed in a loop instead, and then their first call is reported too.
    fresh: bool = True
    # Whether it must read all of its operands, and not just as much as it returns.
    whole: bool = True
    # Whether its result is left to chance, so that it cannot be compared.
    random: bool = False

    def spellings(self, library: str) -> list[str]:
        given = SAME if library == "sparsa" else getattr(self, library)
        return [self.code if x == SAME else x for x in ([given] if type(given) is str else given)]


def names_in(code: str) -> list[str]:
    nodes = ast.walk(ast.parse(code))
    return list(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)))


def function_of(code: str, parameters: list[str], names: Mapping[str, Any]) -> Callable[..., Any]:
    return eval(f"lambda {', '.join(parameters)}: ({code})", dict(names))
