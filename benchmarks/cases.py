"""A case is an operation on an input at one dtype and width."""

import random
from dataclasses import dataclass
from itertools import cycle, islice

from benchmarks.inputs import Input
from benchmarks.operands import Operand, Sparse, with_random_values
from benchmarks.operations import OPERATIONS


@dataclass(frozen=True)
class Case:
    operation: str
    input: str
    dtype: str
    width: int
    nnz: int
    held_out: bool

    @property
    def label(self) -> str:
        """What tells the case from the others of its operation."""
        width = f" x{self.width}" if self.width > 1 else ""
        return f"{self.input} {self.dtype}{width}"

    @property
    def key(self) -> str:
        return f"{self.operation} {self.label}"

    def operands(self, pattern: Sparse) -> tuple[Operand, ...]:
        a = with_random_values(pattern, self.dtype)
        return OPERATIONS[self.operation].operands(a, self.width)


def sample_cases(name: str, source: Input, pattern: Sparse) -> list[Case]:
    """A few of the dtype and width pairs that fit, the same whatever else the run selects."""
    operation = OPERATIONS[name]
    if len(pattern.shape) != operation.ndim:
        return []
    rng = random.Random(f"{name} {source.name}")
    widths = [width for width in operation.widths if operation.fits(pattern, width)]
    rng.shuffle(widths)
    pairs = zip(cycle(widths), cycle(rng.sample(operation.dtypes, len(operation.dtypes))))
    return [
        Case(name, source.name, dtype, width, pattern.nnz, source.held_out)
        for width, dtype in sorted(set(islice(pairs, operation.cases_per_input)))
    ]
