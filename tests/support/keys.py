"""Random indexing keys, of every kind that NumPy takes."""

import numpy as np
from oracle import dense

import sparsa

KINDS = ["int", "slice", "whole", "array", "mask", "sparse mask", "new", "bool", "..."]
WEIGHTS = np.array([3, 4, 2, 6, 1, 1.5, 1.5, 0.3, 1])


def random_slice(rng, n):
    start, stop = (None if rng.random() < 0.5 else int(rng.integers(-n - 2, n + 3)) for _ in "ab")
    return slice(start, stop, [None, None, 1, 2, -1, -2, 3][rng.integers(7)])


def random_indices(rng, n, block):
    """Indices below `n` that broadcast to `block`; rarely, one is out of range."""
    shape = tuple(m if rng.random() < 0.65 else 1 for m in block[rng.integers(len(block)) :])
    indices = rng.integers(-n, n + (n == 0 or rng.random() < 0.02), shape)
    form = rng.integers(5)
    if form == 0:
        return (indices % (n or 1)).astype(np.uint8)
    return indices.tolist() if form == 1 else indices.astype("i4" if form == 2 else "i8")


def random_mask(rng, shape, sparse):
    mask = rng.random(shape) < rng.choice([0.3, 0.7])
    if not sparse:
        return mask
    fill, split = bool(rng.integers(2)), int(rng.integers(len(shape) + 1))
    if rng.random() < 0.5:  # with entries that store the fill, as comparisons leave them
        on = sparsa.from_dense(rng.random(shape) < 0.6)
        return on.with_values(mask[dense(on)], fill_value=fill)
    return sparsa.from_dense(mask, fill_value=fill, sparse_ndim=split)


def random_key(rng, shape):
    """A key for `shape` that is valid more often than not."""
    block = tuple(rng.choice([2, 3, 4, 1, 2, 3, 0, 3, 2, 4], rng.integers(1, 4)))
    key, axis = [], 0
    while rng.random() < (0.92 if axis < len(shape) else 0.3):
        kind = rng.choice(KINDS, p=WEIGHTS / WEIGHTS.sum())
        if kind in ("new", "bool"):
            key.append(None if kind == "new" else bool(rng.random() < 0.8))
        elif kind == "...":
            key.append(...)
            axis += int(rng.integers(len(shape) - axis + 1))
        elif axis < len(shape):
            n, used = shape[axis], 1
            if kind == "int":
                key.append(int(rng.integers(-n, n + (n == 0))))
            elif kind == "array":
                key.append(random_indices(rng, n, block))
            elif kind in ("slice", "whole"):
                key.append(slice(None) if kind == "whole" else random_slice(rng, n))
            else:
                used = int(rng.integers(1, len(shape) - axis + 1))
                key.append(random_mask(rng, shape[axis : axis + used], kind != "mask"))
            axis += used
    return key[0] if len(key) == 1 else tuple(key)


def dense_key(key):
    """`key` as NumPy takes it."""
    if isinstance(key, tuple):
        return tuple(map(dense_key, key))
    return dense(key) if sparsa.is_sparse(key) else key
