"""The files in `files/` stand for those on users' disks, so they must never be written anew."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import sparsa

FILES = Path(__file__).parent / "files"
MATRIX = "f8", (3, 4), [[0, 1], [2, 0]], [0.1, -7], 0


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "coords", "values", "fill"),
    [
        ("version-1-fill.npz", "f4", (2, 3), [[0, 1], [2, 0]], [0.5, 0], -np.inf),
        ("version-1-dense-axes.npz", "c16", (2**40, 2), [[1, 2**39]], [[1j, 2], [3, -4j]], 0),
        (
            "version-1-bfloat16.npz",
            bfloat16,
            (2, 2, 2),
            [[0, 1], [1, 1], [0, 1]],
            [1.5, -(2.0**100)],
            3,
        ),
        ("version-1-scalar.npz", "?", (), [], [False], True),
        ("matrix.mtx", *MATRIX),
        ("shaped.tns", "f8", (3, 4, 5), [[0, 1], [2, 0], [1, 1]], [0.1, -7], 0),
        ("matrix.h5", *MATRIX),
        ("dense-axes.h5", "c8", (4, 2), [[0, 2]], [[1j, 2], [3, -4j]], 5),
        ("blocks", *MATRIX),
    ],
)
def test_it_always_opens(name, dtype, shape, coords, values, fill):
    path = FILES / name
    a = sparsa.dask.load(path).compute() if path.is_dir() else sparsa.load(path)
    assert (a.dtype, a.shape, a.coords.tolist()) == (dtype, shape, coords)
    assert (a.values.tolist(), a.fill_value) == (values, fill)
