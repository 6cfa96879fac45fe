"""Symmetric matrices, of which a file lists only one triangle."""

from collections.abc import Sequence

import numpy as np

from sparsa import primitives


def both_triangles(
    coords: Sequence[np.ndarray], values: np.ndarray, symmetry: str
) -> tuple[list[np.ndarray], np.ndarray]:
    """The entries, followed by the mirror images of those off the diagonal.

    `symmetry` is "symmetric", "skew-symmetric" or "hermitian".
    """
    i, j = coords
    off_diagonal = i != j
    # Most graphs have no diagonal, and a slice copies nothing.
    mirrored = slice(None) if off_diagonal.all() else off_diagonal
    images = values[mirrored]
    if symmetry == "skew-symmetric":
        images = -images
    elif symmetry == "hermitian" and images.dtype.kind == "c":
        images = images.conj()
    rows = primitives.concatenate([i, j[mirrored]])
    columns = primitives.concatenate([j, i[mirrored]])
    return [rows, columns], primitives.concatenate([values, images])
