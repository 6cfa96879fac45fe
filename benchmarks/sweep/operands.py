"""The operands that expressions name, in neutral types which each library converts to its own.

`Entries` becomes a sparse tensor and a `Dense` a dense one of the interface. Anything else, such
as an array of indices, is passed as it is, except that PyTorch's spellings get tensors for arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (NumPy then knows bfloat16 by name)
import numpy as np

from benchmarks.operands import Array, dense
from benchmarks.sweep import structures
from benchmarks.sweep.cases import Case

MAX_DENSE_ELEMENTS = 64_000_000


class UnsuitableError(Exception):
    """The case cannot be posed, as when a dense operand would be enormous."""


@dataclass(frozen=True)
class Entries:
    coords: Array
    values: Array
    shape: tuple[int, ...]

    @property
    def is_csr(self) -> bool:
        """Whether its users would hold it in compressed rows."""
        return len(self.shape) == len(self.coords) == 2 and self.shape[0] < 2**31

    @cached_property
    def indptr(self) -> Array:
        starts = np.searchsorted(self.coords[0], np.arange(self.shape[0] + 1, dtype=np.int32))
        return starts.astype(self.coords.dtype)

    def to_dense(self, limit: int = MAX_DENSE_ELEMENTS) -> Array:
        if prod(self.shape) > limit:
            raise UnsuitableError(f"shape {self.shape} is too large to be dense")
        result = np.zeros(self.shape, self.values.dtype)
        result[tuple(self.coords)] = self.values
        return result


@dataclass(frozen=True)
class Dense:
    array: Array


@dataclass
class Given:
    """The operands of a case, each built when first named: `given["a"]`."""

    case: Case
    folder: Path
    built: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name not in self.built:
            self.built[name] = OPERANDS[name](self)
        return self.built[name]

    @property
    def source(self) -> tuple[Path, str, int, int]:
        return self.folder, self.case.structure, self.case.size, self.case.seed

    @property
    def shape(self) -> tuple[int, ...]:
        return structures.positions(*self.source).shape

    @property
    def rng(self) -> np.random.Generator:
        """A new one each time, so that no operand depends on which others were built."""
        return np.random.default_rng(self.case.seed)

    def numbers(self, *shape: int, seed: int = 1) -> Array:
        """Positive numbers of the case's dtype, so that nothing cancels."""
        if prod(shape) > MAX_DENSE_ELEMENTS:
            raise UnsuitableError(f"shape {shape} is too large to be dense")
        dtype = np.dtype(self.case.dtype)
        x = dense(shape, np.float32, seed) + 1.25
        if dtype.kind == "c":
            x = x + 1j * dense(shape, np.float32, seed + 5)
        return (np.ceil(x) if dtype.kind in "iu" else x).astype(dtype, copy=False)

    def dense(self, *shape: int, seed: int = 1) -> Dense:
        """`numbers`, lying in memory as the case asks."""
        x = self.numbers(*shape, seed=seed)
        if self.case.order == "strided":
            return Dense(np.repeat(x, 2, axis=-1)[..., ::2])
        return Dense(np.asarray(x, order=self.case.order))

    def on(self, positions: structures.Positions, seed: int = 0) -> Entries:
        coords, shape = positions
        values = self.numbers(coords.shape[1], *shape[len(coords) :], seed=seed)
        return Entries(coords, values, shape)

    def places(self, axis: int) -> Array:
        """Distinct places on an axis in random order: a quarter, or as many as there are rows."""
        length, coords = self.shape[axis], self["a"].coords
        if length > 8 * coords.shape[1]:
            return self.rng.permutation(np.unique(coords[axis, ::48])).astype(np.int64)
        return self.rng.permutation(length)[: max(1, length // 4)]


OPERANDS: dict[str, Callable[[Given], Any]] = {}


def define(**builders: Callable[[Given], Any]) -> None:
    """Add operands, each under a name that is not yet taken."""
    assert not builders.keys() & OPERANDS.keys(), builders.keys() & OPERANDS.keys()
    OPERANDS.update(builders)


define(
    a=lambda g: g.on(structures.positions(*g.source)),
    # Of the same shape, sharing about half of the positions.
    b=lambda g: g.on(structures.related("neighbour", *g.source), seed=1),
    # With the last two sparse axes swapped, so that `a @ r` is defined.
    r=lambda g: g.on(structures.related("transpose", *g.source), seed=2),
    shape=lambda g: g.shape,
    dtype=lambda g: np.dtype(g.case.dtype),
    # Dense, for `u @ a`, `a @ v`, `y.mT @ a` and `a @ x`.
    u=lambda g: g.dense(g.shape[-2], seed=2),
    v=lambda g: g.dense(g.shape[-1]),
    y=lambda g: g.dense(*g.shape[:-1], g.case.width, seed=2),
    x=lambda g: g.dense(*g.shape[:-2], g.shape[-1], g.case.width),
    # Dense: a number for each row, and one for each element.
    column=lambda g: g.dense(*g.shape[:-1], 1, seed=3),
    full=lambda g: g.dense(*g.shape, seed=3),
    rows=lambda g: g.places(0),
    columns=lambda g: g.places(1),
)
