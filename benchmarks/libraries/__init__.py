"""A file per library, each defining `LIBRARY`. Only a worker imports one of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from math import inf
from typing import Any

from benchmarks.operands import Operand, Result

SUBJECT = "sparsa"
# The library that a first call should not lose to.
BASELINE = "scipy"
# The usual winners come first, so that the others can be cut short.
PEERS = ("mkl", "torch", "tensorflow", "graphblas", "sparse_dot_topn", BASELINE, "pydata")

# A formulation with a slow kernel can win only on small inputs, and on large ones it would take
# up much of the run. Such ones stop at one of these sizes, past which they were never the fastest.
SMALL_NNZ = 50_000
MEDIUM_NNZ = 500_000


@dataclass(frozen=True)
class Form:
    """One way to write an operation in a library."""

    name: str
    # What is timed.
    call: Callable[..., Any]
    # One per operand, giving it in the library's own type. A sparse operand is built anew.
    converters: tuple[Callable[[Any], Any], ...]
    max_nnz: float = inf

    def convert(self, operands: Sequence[Operand]) -> list[Any]:
        """An operand that appears twice, as in `a @ a`, becomes one object."""
        converted: dict[int, Any] = {}
        for operand, converter in zip(operands, self.converters, strict=True):
            if id(operand) not in converted:
                converted[id(operand)] = converter(operand)
        return [converted[id(operand)] for operand in operands]


@dataclass(frozen=True)
class Library:
    version: str
    # By operation. Each is checked and timed, and the fastest counts.
    forms: Mapping[str, Sequence[Form]]
    # Turns a result into a NumPy array or one of SciPy's, off the clock and without sorting it.
    export: Callable[[Any], Result]
    # By operation, what is also timed on fresh operands.
    first_calls: Mapping[str, Form] = field(default_factory=dict)
    # Drops recycled memory. A library without this keeps nothing from one call to the next, and
    # its peak memory is not measured.
    release_memory: Callable[[], object] | None = None


def load(name: str) -> Library:
    library: Library = import_module(f"{__name__}.{name}").LIBRARY
    return library
