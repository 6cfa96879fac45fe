"""The operands of a case, which its expressions name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.entries import MAX_DENSE_ELEMENTS, Array, Dense, Entries, UnsuitableError, signed
from benchmarks.table import Case


@dataclass
class Operands:
    """Each is built when it is first asked for, as `o["a"]`, and is the same in every process."""

    case: Case
    folder: Path
    builders: Mapping[str, Callable[["Operands"], Any]]
    built: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name not in self.built:
            self.built[name] = self.builders[name](self)
        return self.built[name]

    def kept(self, name: str, build: Callable[[], Any]) -> Any:
        """Something that follows from the input alone, and is too slow to build in each process."""
        case = self.case
        return inputs.kept(self.folder / f"{case.input} {case.size} {case.seed} {name}", build)

    @property
    def pattern(self) -> Entries:
        return inputs.pattern(self.folder, self.case.input, self.case.size, self.case.seed)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pattern.shape

    @property
    def rng(self) -> np.random.Generator:
        """A new one each time, so that no operand depends on which others were built."""
        return np.random.default_rng(self.case.seed)

    def signed(self, *shape: int, seed: int = 1) -> Dense:
        """Numbers in [-1, 1], for a floating dtype."""
        return Dense(signed(shape, self.case.dtype, seed))

    def numbers(self, *shape: int, seed: int = 1) -> Array:
        """Positive numbers of any dtype, so that nothing cancels."""
        if prod(shape) > MAX_DENSE_ELEMENTS:
            raise UnsuitableError(f"shape {shape} is too large to be dense")
        dtype = np.dtype(self.case.dtype)
        x = signed(shape, np.float32, seed) + 1.25
        if dtype.kind == "c":
            x = x + 1j * signed(shape, np.float32, seed + 5)
        return (np.ceil(x) if dtype.kind in "iu" else x).astype(dtype, copy=False)

    def dense(self, *shape: int, seed: int = 1) -> Dense:
        """`numbers`, lying in memory as the case asks."""
        x = self.numbers(*shape, seed=seed)
        if self.case.order == "strided":
            return Dense(np.repeat(x, 2, axis=-1)[..., ::2])
        return Dense(np.asarray(x, order=self.case.order))

    def on(self, pattern: Entries, seed: int = 0) -> Entries:
        """`numbers` on a pattern."""
        dense_shape = pattern.shape[len(pattern.coords) :]
        return replace(pattern, values=self.numbers(pattern.nnz, *dense_shape, seed=seed))


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


def scratch(name: str) -> Path:
    """A path that only this process uses."""
    return Path(_scratch().name, name)


def new(suffix: str) -> Path:
    """A path where there is no file."""
    (path := scratch(f"new{suffix}")).unlink(missing_ok=True)
    return path


def after(result: None, operand: Any) -> Any:
    """The `operand` of a call that works in place, or the path that it has written."""
    return operand
