"""The stored entries as text, for `print`."""

import numpy as np

from sparsa.core.pattern import Pattern
from sparsa.dense import arrays
from sparsa.dense.arrays import Array

EDGE_ENTRIES = 25  # that are shown at each end of a longer list, as in SciPy


def entry_lines(pattern: Pattern, values: Array) -> list[str]:
    """A line with the position and the value of each entry, or of the first and last few."""
    nnz, is_cut = pattern.nnz, pattern.nnz > 2 * EDGE_ENTRIES
    shown = np.r_[:EDGE_ENTRIES, nnz - EDGE_ENTRIES : nnz] if is_cut else np.arange(nnz)
    coords = [column[shown].tolist() for column in pattern._coordinates]
    positions = [str(tuple(column[k] for column in coords)) for k in range(len(shown))]
    width = max(map(len, positions), default=0)
    numbers = arrays.as_numpy(arrays.take(arrays.detached(values), shown, 0), "print")
    lines = [
        f"  {position:{width}}  {' '.join(str(value).split())}"
        for position, value in zip(positions, numbers, strict=True)
    ]
    return [*lines[:EDGE_ENTRIES], "  ...", *lines[EDGE_ENTRIES:]] if is_cut else lines
