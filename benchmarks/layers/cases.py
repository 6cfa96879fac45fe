"""The cases, and their operands as float32 NumPy arrays."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.operands import Array, dense

TARGET = 2
SCAN = Path(os.environ.get("SPARSA_DATA", ""), "tensors", "room_scan1.npz")
VOXEL = 0.05


class Form(NamedTuple):
    """One way to write a case in a library."""

    # What is timed. It gives the output and the gradients of the input, the weight and any bias.
    step: Callable[[], Sequence[Any]]
    # Off the clock, from the gradient of the weight to the layout of the operand.
    weight_gradient: Callable[[Any], Any] = lambda g: g
    # Whether its results must agree with sparsa's.
    checked: bool = True


class Linear(NamedTuple):
    batch: int
    inputs: int
    outputs: int
    density: float = 0.1

    def __str__(self) -> str:
        return f"{self.batch} rows, {self.inputs} to {self.outputs}, {self.density:.0%} stored"

    def operands(self) -> tuple[Array, ...]:
        """The input, the weight with its zeros, the bias, and the gradient of the output."""
        shapes = (self.batch, self.inputs), (self.outputs, self.inputs), (self.outputs,)
        x, weight, bias = (dense(shape, np.float32, seed) for seed, shape in enumerate(shapes, 4))
        weight *= np.random.default_rng(0).random(weight.shape, np.float32) < self.density
        return x, weight, bias, dense((self.batch, self.outputs), np.float32, 2)


class Submanifold(NamedTuple):
    cloud: str
    channels: int
    # Whether each step makes its tensor from coordinates, and so searches for neighbours again.
    fresh: bool

    def __str__(self) -> str:
        return f"{self.cloud}, {self.channels} channels, {'new' if self.fresh else 'kept'} map"

    def operands(self) -> tuple[Array, ...]:
        """Sorted coordinates with a batch row, features, a weight, and the output's gradient."""
        if self.cloud == "spheres":
            rng = np.random.default_rng(0)
            normals = rng.normal(size=(8, 20_000, 3))
            points = normals / np.linalg.norm(normals, axis=2, keepdims=True)
            xyz = (points + rng.uniform(0, 8, (8, 1, 3))).reshape(-1, 3)
        else:
            xyz = np.load(SCAN)["xyz"]
        cells = np.floor(xyz / VOXEL).astype(np.int32)
        coords = np.pad(np.unique(cells - cells.min(axis=0), axis=0), [(0, 0), (1, 0)]).T
        x, g = (dense((coords.shape[1], self.channels), np.float32, seed) for seed in (4, 2))
        return coords.copy(), x, dense((self.channels, self.channels, 3, 3, 3), np.float32, 5), g


TABLES: dict[str, Sequence[Linear | Submanifold]] = {
    "linear": [
        *(Linear(batch, 768, 3072) for batch in (8, 64, 512)),
        *(Linear(batch, 3072, 768) for batch in (100, 512)),
        *(Linear(2048, 1024, 1024), Linear(256, 4096, 4096), Linear(128, 256, 256)),
    ],
    "crossover": [Linear(512, 768, 3072, d) for d in (0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8)],
    "submanifold": [
        Submanifold(cloud, channels, fresh)
        for cloud, widths in [("room_scan1", (16, 32, 64, 128)), ("spheres", (16, 64))]
        if cloud == "spheres" or SCAN.exists()
        for channels in widths
        for fresh in (False, True)
    ],
}
PEERS = {"linear": "torch", "crossover": "torch", "submanifold": "spconv"}
