"""The catalogue of patterns: real ones from `$SPARSA_DATA`, and generated ones."""

import os
import pickle
from collections.abc import Callable
from functools import lru_cache, partial
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from benchmarks.entries import Entries, canonical

DATA = Path(os.environ.get("SPARSA_DATA", ""))
MASK_LENGTH = 4096


def pattern_of(matrix: Any) -> Entries:
    return canonical(sp.coo_array(matrix).coords, matrix.shape)


def uniform(size: int, entries: int, seed: int) -> Entries:
    rng = np.random.default_rng([size, seed])
    rows, columns = rng.integers(size, size=(2, entries), dtype=np.int32)
    return canonical([np.sort(rows), columns], (size, size))


def power_law(nodes: int, entries: int, seed: int) -> Entries:
    """An undirected Chung-Lu graph with degree exponent 2.5, its nodes in random order."""
    rng = np.random.default_rng([nodes, seed])
    ranks = (nodes * rng.random((2, entries // 2)) ** 3).astype(np.int64)
    ends = rng.permutation(nodes)[ranks]
    return canonical([ends.ravel(), ends[::-1].ravel()], (nodes, nodes))


def pruned(height: int, width: int, seed: int) -> Entries:
    """A weight matrix at 90% unstructured sparsity."""
    return pattern_of(np.random.default_rng([height, seed]).random((height, width)) < 0.1)


def _band(length: int, reach: int) -> sp.dia_array:
    offsets = range(-reach, reach + 1)
    return sp.dia_array((np.ones((len(offsets), length), bool), offsets), (length, length))


def window(length: int, reach: int, seed: int) -> Entries:
    """The attention mask in which each token sees `reach` neighbours on either side."""
    return pattern_of(_band(length, reach))


def stencil(side: int, seed: int) -> Entries:
    """The 27-point stencil on a cube."""
    line = _band(side, 1)
    return pattern_of(sp.kron(sp.kron(line, line, format="coo"), line, format="coo"))


def scattered(shape: tuple[int, ...], entries: int, skew: float, seed: int) -> Entries:
    """Uniform, or with a `skew` above 1 crowded into a few places of each axis, as counts are."""
    rng = np.random.default_rng([entries, seed])
    coords = [rng.permutation(n)[(n * rng.random(entries) ** skew).astype(int)] for n in shape]
    return canonical(coords, shape)


def ragged(count: int, size: int, entries: int, seed: int) -> Entries:
    """Square matrices whose entry counts differ by up to a factor of ten."""
    rng = np.random.default_rng([count, seed])
    shares = rng.uniform(1, 10, count)
    batches = rng.choice(count, entries, p=shares / shares.sum())
    return canonical([batches, *rng.integers(size, size=(2, entries))], (count, size, size))


def _hundred(seed: int) -> Entries:
    return canonical(np.divmod(np.random.default_rng(0).choice(900, 100, False), 30), (30, 30))


def _random_mask(density: float, seed: int) -> Entries:
    return pattern_of(np.random.default_rng(0).random((MASK_LENGTH,) * 2, np.float32) < density)


def _window_and_global(seed: int) -> Entries:
    selected = _band(MASK_LENGTH, 64).toarray()
    selected[:16] = selected[:, :16] = True
    return pattern_of(selected)


RANDOM_MASKS = {f"random-{d:.1%}": d for d in (0.005, 0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7)}

# Each is a function of the seed.
GENERATED: dict[str, Callable[[int], Entries]] = {
    "hundred": _hundred,
    "tiny": partial(uniform, 200, 1_020),
    "uniform-150k": partial(uniform, 20_000, 150_000),
    "uniform-330k": partial(uniform, MASK_LENGTH, 330_000),
    "uniform-400k": partial(uniform, 50_000, 400_000),
    "uniform-6m": partial(uniform, 1_500_000, 6_000_000),
    "uniform-20m": partial(uniform, 1_000_000, 20_000_000),
    "grid": lambda seed: pattern_of(sp.kronsum(_band(500, 1), _band(500, 1), format="coo")),
    "stencil": partial(stencil, 40),
    "stencil-13m": partial(stencil, 80),
    "powerlaw-40": partial(power_law, 12, 40),
    "powerlaw-10k": partial(power_law, 2_500, 10_000),
    "powerlaw-150k": partial(power_law, 20_000, 150_000),
    "powerlaw-1m": partial(power_law, 100_000, 1_000_000),
    "powerlaw-3m": partial(power_law, 200_000, 3_000_000),
    "powerlaw-10m": partial(power_law, 500_000, 10_000_000),
    "pruned-wide": partial(pruned, 1024, 4096),
    "pruned-tall": partial(pruned, 3072, 768),
    "pruned-2m": partial(pruned, 4096, 4096),
    "window": partial(window, MASK_LENGTH, 64),
    "window-8m": partial(window, 65_536, 64),
    "window-toy": partial(window, 8, 1),
    "window-long": partial(window, 16_384, 128),
    **{f"window-{reach}": partial(window, MASK_LENGTH, reach) for reach in (20, 32, 100)},
    "window-64+global-16": _window_and_global,
    **{name: partial(_random_mask, density) for name, density in RANDOM_MASKS.items()},
    "ragged-3x4": partial(ragged, 3, 4, 20),
    "ragged-150k": partial(ragged, 32, 512, 150_000),
    "ragged-512x48": partial(ragged, 512, 48, 80_000),
    "ragged-32x512": partial(ragged, 32, 512, 800_000),
    "ragged-32x4096": partial(ragged, 32, 4096, 4_000_000),
    "ragged-6x10000": partial(ragged, 6, 10_000, 600_000),
    "cube-2k": partial(scattered, (30, 40, 50), 2_000, 1),
    "cube-200k": partial(scattered, (1000, 800, 1200), 200_000, 1),
    "counts-50k": partial(scattered, (2000, 24, 3000), 50_000, 3),
    "counts-1m": partial(scattered, (5000, 400, 20_000), 1_000_000, 3),
}


def _drawn(rng: np.random.Generator, n: int, *shape: int, skew: float = 1) -> Entries:
    # A large odd factor scatters the crowded places over the axis.
    places = [(length * rng.random(n) ** skew).astype(np.int64) for length in shape]
    return canonical([x * 7919 % m for x, m in zip(places, shape, strict=True)], shape)


def _side(n: int) -> int:
    return max(30, n // 12)


def _long_row(rng: np.random.Generator, n: int) -> Entries:
    shape = _side(n // 10), 4 * n
    rows = np.where(rng.random(n) < 0.9, shape[0] // 3, rng.integers(shape[0], size=n))
    return canonical([rows, rng.integers(shape[1], size=n)], shape)


def _channels(rng: np.random.Generator, n: int, channels: int = 7) -> Entries:
    matrix = SCALABLE["matrix"](rng, n // channels)
    return Entries(matrix.coords, (*matrix.shape, channels))


def _cube(ndim: int, rng: np.random.Generator, n: int) -> Entries:
    side = round((300 * n) ** (1 / ndim))
    return _drawn(rng, n, *range(side, side + ndim), skew=2)


# Each is a function of a generator and of about how many numbers it is to hold.
SCALABLE: dict[str, Callable[[np.random.Generator, int], Entries]] = {
    "matrix": lambda rng, n: _drawn(rng, n, _side(n), _side(n), skew=1.5),
    "pruned": lambda rng, n: _drawn(rng, n, isqrt(10 * n), isqrt(10 * n)),
    "long-row": _long_row,
    "batch": lambda rng, n: _drawn(rng, n, max(3, n // 60), 24, 24),
    "3-D": partial(_cube, 3),
    "4-D": partial(_cube, 4),
    "channels": _channels,
    "wide": lambda rng, n: _drawn(rng, n, _side(n), 2**33),
    "huge": lambda rng, n: _drawn(rng, n, 2**40, 2**40),
}


def _files(folder: str, suffix: str) -> dict[str, Path]:
    paths = sorted((DATA / folder).glob(f"*{suffix}*"))
    return {path.name.partition(suffix)[0]: path for path in paths}


REAL_MATRICES, REAL_TENSORS = _files("matrices", ".mtx"), _files("tensors", ".tns")
REAL = REAL_MATRICES | REAL_TENSORS | _files("graphs", ".npz") | _files("tensors", ".npz")
# The real inputs that rows ask for by name.
NAMED = {
    *("bcsstk13", "bcsstk16", "bips98_606", "cora", "email-Enron", "kinship", "lp_cre_b"),
    *("room_scan1", "usroads", "wave", "wb-cs-stanford", "wiki-Vote", "wn18rr"),
}
# No constant is tuned on these.
HELD_OUT = {"powerlaw-3m", "pruned-tall", "cube-200k", "counts-50k"}
HELD_OUT |= {*[*REAL_MATRICES][1::3], *[*REAL_TENSORS][1::3]}


def is_at_hand(name: str) -> bool:
    return name in REAL or name not in NAMED


def _build(name: str, size: int, seed: int) -> Entries:
    if name in SCALABLE:
        return SCALABLE[name](np.random.default_rng(seed), size)
    if name in GENERATED:
        return GENERATED[name](seed)
    if name in REAL_MATRICES:
        return pattern_of(scipy.io.mmread(REAL[name]))
    if name in REAL_TENSORS:
        coords = np.loadtxt(REAL[name], usecols=(0, 1, 2), dtype=np.int64).T
        return canonical(coords - 1, tuple(coords.max(axis=1).tolist()))
    with np.load(REAL[name]) as graph:
        arrays = graph["adj_data"], graph["adj_indices"], graph["adj_indptr"]
        return pattern_of(sp.csr_array(arrays, shape=graph["adj_shape"]))


def kept(path: Path, build: Callable[[], Any]) -> Any:
    """What `build` gives. The first process to ask builds it, and the others read it at `path`."""
    if not path.exists():
        # Renamed when complete, so that an interrupted run leaves nothing half built.
        (draft := Path(f"{path} draft")).write_bytes(pickle.dumps(build()))
        draft.rename(path)
    return pickle.loads(path.read_bytes())


@lru_cache(maxsize=1)
def pattern(folder: Path, name: str, size: int, seed: int) -> Entries:
    return kept(folder / f"{name} {size} {seed}", partial(_build, name, size, seed))
