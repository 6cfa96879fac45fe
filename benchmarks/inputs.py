"""The catalogue of inputs: real ones from `$SPARSA_DATA`, and generated ones."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

from benchmarks import generators
from benchmarks.operands import Batch, Sparse


@dataclass(frozen=True)
class Input:
    name: str
    build: Callable[[], Sparse]
    held_out: bool = False
    ndim: int = 2  # told only of real inputs


GENERATED = (
    Input("tiny", partial(generators.uniform, 200, 1_020)),
    Input("uniform-400k", partial(generators.uniform, 50_000, 400_000)),
    Input("uniform-20m", partial(generators.uniform, 1_000_000, 20_000_000)),
    Input("stencil", partial(generators.stencil, 40)),
    Input("powerlaw-150k", partial(generators.power_law, 20_000, 150_000)),
    Input("powerlaw-3m", partial(generators.power_law, 200_000, 3_000_000), held_out=True),
    Input("pruned-wide", partial(generators.pruned, 1024, 4096)),
    Input("pruned-tall", partial(generators.pruned, 3072, 768), held_out=True),
    Input("window", partial(generators.window, 4096, 64)),
    Input("ragged-512x48", partial(generators.ragged, 512, 48, 80_000)),
    Input("ragged-32x512", partial(generators.ragged, 32, 512, 800_000)),
    Input("ragged-6x10000", partial(generators.ragged, 6, 10_000, 600_000)),
    Input("cube-2k", partial(generators.scattered, (30, 40, 50), 2_000)),
    Input("cube-200k", partial(generators.scattered, (1000, 800, 1200), 200_000), held_out=True),
    Input("counts-50k", partial(generators.scattered, (2000, 24, 3000), 50_000, 3), held_out=True),
    Input("counts-1m", partial(generators.scattered, (5000, 400, 20_000), 1_000_000, 3)),
)


def _read(path: Path) -> sp.csr_array:
    matrix = sp.coo_array(scipy.io.mmread(path))
    return generators.from_coords(matrix.row, matrix.col, matrix.shape)


def _read_tensor(path: Path) -> Batch:
    coords = np.loadtxt(path, usecols=(0, 1, 2), dtype=np.int64).T
    return generators.tensor(coords - 1, tuple(coords.max(axis=1).tolist()))


def real_inputs() -> list[Input]:
    """One input per Matrix Market and FROSTT file, with every third one held out of tuning."""
    data = os.environ.get("SPARSA_DATA")
    kinds = (("matrices", ".mtx", _read, 2), ("tensors", ".tns", _read_tensor, 3)) if data else ()
    return [
        Input(path.name.partition(suffix)[0], partial(read, path), position % 3 == 1, ndim)
        for folder, suffix, read, ndim in kinds
        for position, path in enumerate(sorted(Path(data or "", folder).glob(f"*{suffix}*")))
    ]
