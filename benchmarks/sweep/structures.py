"""The generated patterns of the sweep, at any size, and the folder that keeps them for workers."""

from collections.abc import Callable
from functools import lru_cache
from math import isqrt, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.inputs import real_inputs
from benchmarks.operands import Array

ROW_LENGTH = 12
CHANNELS = 7


class Positions(NamedTuple):
    """Sorted, distinct `coords` shaped (sparse_ndim, nnz). `shape` includes any dense axes."""

    coords: Array
    shape: tuple[int, ...]


def canonical(coords: Array, shape: tuple[int, ...]) -> Positions:
    lengths = shape[: len(coords)]
    if prod(lengths) < 2**63:
        flat = np.sort(np.ravel_multi_index(coords, lengths))
        coords = np.stack(np.unravel_index(flat[np.diff(flat, prepend=-1) > 0], lengths))
    else:
        coords = coords[:, np.lexsort(coords[::-1])]
        coords = coords[:, np.diff(coords, prepend=-1).any(axis=0)]
    return Positions(coords.astype(np.int32 if max(shape) < 2**31 else np.int64, "C"), shape)


def _drawn(rng: np.random.Generator, n: int, *shape: int, skew: float = 1) -> Positions:
    # A large odd factor scatters the crowded places over the axis.
    places = [(length * rng.random(n) ** skew).astype(np.int64) for length in shape]
    return canonical(np.stack([x * 7919 % m for x, m in zip(places, shape, strict=True)]), shape)


def _side(n: int) -> int:
    return max(30, n // ROW_LENGTH)


def _long_row(rng: np.random.Generator, n: int) -> Positions:
    shape = _side(n // 10), 4 * n
    rows = np.where(rng.random(n) < 0.9, shape[0] // 3, rng.integers(shape[0], size=n))
    return canonical(np.stack([rows, rng.integers(shape[1], size=n)]), shape)


def _channels(rng: np.random.Generator, n: int) -> Positions:
    coords, shape = GENERATED["matrix"](rng, n // CHANNELS)
    return Positions(coords, (*shape, CHANNELS))


def _cube(rng: np.random.Generator, n: int, ndim: int) -> Positions:
    side = round((300 * n) ** (1 / ndim))
    return _drawn(rng, n, *range(side, side + ndim), skew=2)


GENERATED: dict[str, Callable[[np.random.Generator, int], Positions]] = {
    "matrix": lambda rng, n: _drawn(rng, n, _side(n), _side(n), skew=1.5),
    "pruned": lambda rng, n: _drawn(rng, n, isqrt(10 * n), isqrt(10 * n)),
    "long-row": _long_row,
    "batch": lambda rng, n: _drawn(rng, n, max(3, n // 60), 24, 24),
    "3-D": lambda rng, n: _cube(rng, n, 3),
    "4-D": lambda rng, n: _cube(rng, n, 4),
    "channels": _channels,
    "wide": lambda rng, n: _drawn(rng, n, _side(n), 2**33),
    "huge": lambda rng, n: _drawn(rng, n, 2**40, 2**40),
}


def _real(name: str) -> Positions:
    (matrix,) = (source.build() for source in real_inputs() if source.name == name)
    return Positions(np.stack(matrix.tocoo().coords), matrix.shape)


def _kept(path: Path, build: Callable[[], Positions]) -> Positions:
    if not path.exists():
        draft = path.with_suffix(".draft.npz")
        np.savez(draft, **build()._asdict())
        draft.rename(path)
    with np.load(path) as saved:
        return Positions(saved["coords"], tuple(saved["shape"].tolist()))


@lru_cache(maxsize=1)
def positions(folder: Path, structure: str, size: int, seed: int) -> Positions:
    """A generated structure of about `size` numbers, or the real matrix of that name."""

    def build() -> Positions:
        generate = GENERATED.get(structure)
        return generate(np.random.default_rng(seed), size) if generate else _real(structure)

    return _kept(folder / f"{structure}-{size}-{seed}.npz", build)


@lru_cache(maxsize=2)
def related(kind: str, folder: Path, structure: str, size: int, seed: int) -> Positions:
    """The "neighbour" of those positions, which shares about half, or their "transpose"."""

    def build() -> Positions:
        coords, shape = positions(folder, structure, size, seed)
        n = len(coords)
        if kind == "transpose":
            axes = [*range(n - 2), n - 1, n - 2]
            return canonical(coords[axes], (*(shape[axis] for axis in axes), *shape[n:]))
        moved = coords[-1] + (np.random.default_rng(seed).random(coords.shape[1]) < 0.5)
        return canonical(np.stack([*coords[:-1], moved % shape[n - 1]]), shape)

    return _kept(folder / f"{structure}-{size}-{seed}-{kind}.npz", build)
