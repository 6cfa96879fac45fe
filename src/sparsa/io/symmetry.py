"""Matrices of which a file gives one triangle."""

from collections.abc import Sequence

import numpy as np


def both_triangles(
    coords: Sequence[np.ndarray], values: np.ndarray, symmetry: str
) -> tuple[list[np.ndarray], np.ndarray]:
    """The entries, then their images. `symmetry` is symmetric, skew-symmetric or hermitian."""
    i, j = coords
    off = i != j
    image = values[off]
    if symmetry == "skew-symmetric":
        image = -image
    elif symmetry == "hermitian" and image.dtype.kind == "c":
        image = image.conj()
    mirrored = [np.concatenate([i, j[off]]), np.concatenate([j, i[off]])]
    return mirrored, np.concatenate([values, image])
