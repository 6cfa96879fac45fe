"""The catalogue of inputs: real matrices from `$SPARSA_DATA/matrices`, and generated ones."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import scipy.io
import scipy.sparse as sp

from benchmarks import generators
from benchmarks.operands import Sparse


@dataclass(frozen=True)
class Input:
    name: str
    build: Callable[[], Sparse]
    held_out: bool = False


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
)


def _read(path: Path) -> sp.csr_array:
    matrix = sp.coo_array(scipy.io.mmread(path))
    return generators.from_coords(matrix.row, matrix.col, matrix.shape)


def real_inputs() -> list[Input]:
    """One input per Matrix Market file, with every third one held out of tuning."""
    data = os.environ.get("SPARSA_DATA")
    paths = sorted(Path(data, "matrices").glob("*.mtx*")) if data else []
    return [
        Input(path.name.partition(".mtx")[0], partial(_read, path), held_out=position % 3 == 1)
        for position, path in enumerate(paths)
    ]
