"""Binsparse's levels: a tensor as a tree of dense and sparse levels, each over some of its axes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, unravel
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import checked_indices, checked_indptr
from sparsa.dense.dtypes import INT64_MAX
from sparsa.ops.create import from_entries, from_rows


class Level(NamedTuple):
    """One level of the tree. CSR is a dense level above a sparse one."""

    lengths: Shape  # of its axes
    indices: list[np.ndarray]  # an array for each axis; empty for a dense level
    pointers: np.ndarray | None  # its `indptr`; None for a dense level and at the root
    positions: int  # how many nodes the level has, each of which is a parent in the next


def read_levels(
    kinds: list[tuple[str, int]], shape: Shape, array: Callable[[str], np.ndarray]
) -> list[Level]:
    """Read and check the levels, from the root down. `kinds` has the kind and rank of each."""
    levels, axis, count = [], 0, 1
    for kind, rank in kinds:
        lengths, indices, pointers = shape[axis : axis + rank], [], None
        if kind == "dense":
            count *= math.prod(lengths)
        else:
            for k, length in enumerate(lengths, axis):
                name, limit = f"indices_{k}", f"its axis has length {length}"
                indices.append(checked_indices(array(name), length, name, limit))
            if len(set(counts := [*map(len, indices)])) > 1:
                raise ValueError(f"the indices of one level have different lengths, {counts}")
            if axis:
                name = f"pointers_to_{axis}"
                pointers = checked_indptr(array(name), (count, INT64_MAX), counts[0], name)
            count = counts[0]
        levels.append(Level(lengths, indices, pointers, count))
        axis += rank
    return levels


def assemble(levels: list[Level], values: np.ndarray, fill: Any) -> SparseTensor:
    """The tensor of `values` under `levels`. Dense levels below the last sparse one stay dense."""
    sparse = [k for k, level in enumerate(levels) if level.indices]
    split = sparse[-1] + 1 if sparse else len(levels)
    shape = sum((level.lengths for level in levels[:split]), ())
    dense_shape = sum((level.lengths for level in levels[split:]), ())
    nnz = levels[split - 1].positions if levels else 1
    values = values.reshape(nnz, *dense_shape)
    if len(sparse) == 1 and split > 1 and len((last := levels[split - 1]).indices) == 1:
        a = from_rows(last.pointers, last.indices[0], values, shape + dense_shape, "CSR")
    else:
        a = from_entries(_coords(levels[:split], nnz), values, shape)
    if a.nnz < nnz:
        raise ValueError(f"{nnz - a.nnz} of its positions are repeats, which Binsparse forbids")
    return a.with_values(a.values, fill_value=fill)


def _coords(levels: list[Level], nnz: int) -> list[np.ndarray]:
    """The coordinates of the entries, found by following each one up to the root."""
    if not nnz:  # without entries, the product of the lengths may overflow
        return [np.empty(0, np.int32) for level in levels for _ in level.lengths]
    coords: list[np.ndarray] = []
    at = np.arange(nnz)
    for level in reversed(levels):
        if level.indices:
            coords[:0] = [indices[at] if coords else indices for indices in level.indices]
            if level.pointers is not None:
                at = primitives.csr_to_coo(level.pointers, level.positions)[at]
        else:
            at, *coords[:0] = unravel(at, (int(at.max()) + 1, *level.lengths))
    return coords
