"""Checks on indices that come from outside. Kernels check no bounds, so these keep them safe."""

import math
from typing import Any

import numpy as np

from sparsa.core.axes import MAX_RANK, Shape, as_shape, refuse_rank
from sparsa.dense import arrays, dtypes

_UNSIGNED: dict[np.dtype, np.dtype] = {
    dtypes.INT32: np.dtype(np.uint32),
    dtypes.INT64: np.dtype(np.uint64),
}


def checked_coords(coords: Any, shape: Shape | None, operation: str) -> tuple[list[Any], Shape]:
    """Each row of `coords`, and `shape` or else the least that holds them.

    The rows may be the caller's own arrays, which a pattern must not keep.
    """
    if not isinstance(coords, list | tuple):
        coords = arrays.as_plain(coords, f"{operation}: coords")
        if coords.ndim != 2:
            raise ValueError(
                f"{operation}: coords has shape {coords.shape}, but it must be (sparse_ndim, nnz)"
            )
    if shape is not None and len(coords) != len(shape):
        raise ValueError(
            f"{operation}: coords has {len(coords)} rows, but the sparse axes have shape {shape}; "
            "coords must be shaped (sparse_ndim, nnz)"
        )
    if len(coords) > MAX_RANK:
        refuse_rank(len(coords), operation)
    rows = []
    for axis, row in enumerate(coords):
        length = dtypes.INT64_MAX if shape is None else shape[axis]
        limit = f"axis {axis} has length {length}"
        name = f"{operation}: coords[{axis}]"
        rows.append(_in_range(_as_row(row, name), length, name, limit))
        if len(rows[axis]) != len(rows[0]):
            raise ValueError(
                f"{operation}: coords[{axis}] has {len(rows[axis])} entries, "
                f"but coords[0] has {len(rows[0])}"
            )
    if shape is None:
        shape = as_shape([int(row.max(initial=-1)) + 1 for row in rows], operation)
    return rows, shape


def checked_indices(numbers: Any, stop: int, name: str, limit: str) -> np.ndarray:
    """A private copy of `numbers`, a row of whole numbers below `stop`, as `limit` explains."""
    numbers = _as_row(numbers, name)
    indices = arrays.narrow(_in_range(numbers, stop, name, limit), stop - 1)
    return arrays.copy(indices) if indices is numbers else indices


def is_within(indices: Any, stop: int) -> bool:
    """Whether `indices` are some int32 or int64 of NumPy's, all from 0 and below `stop`."""
    unsigned = _UNSIGNED.get(indices.dtype)
    if unsigned is None or type(indices) is not np.ndarray or not indices.size:
        return False
    # Read without its sign, a negative index is beyond every other, so one pass finds both faults.
    return bool(0 <= indices.item(indices.view(unsigned).argmax()) < stop)


def _as_row(numbers: Any, name: str) -> Any:
    indices = arrays.as_plain(numbers, name)
    if indices.ndim != 1:
        raise ValueError(f"{name} has shape {indices.shape}, but it must have one axis")
    return indices


def _in_range(indices: Any, stop: int, name: str, limit: str) -> np.ndarray:
    """`indices` as int32 or int64, with no copy if they are, once they are known to be valid."""
    if type(indices) is not np.ndarray:
        known = indices.dtype in _UNSIGNED and indices.min(0) >= 0
        if known and (not len(indices) or int(indices.max()) < stop):
            return indices
        indices = np.asarray(indices)  # from a GPU, to find what is wrong with them
    if is_within(indices, stop):
        return indices
    if indices.dtype.kind == "f":
        _refuse(indices, indices != np.floor(indices), name, "indices must be whole numbers")
        exact = 2.0 ** (np.finfo(indices.dtype).nmant + 1)
        _refuse(indices, indices >= exact, name, f"a {indices.dtype} that large is not exact")
    elif indices.dtype.kind not in "iu" and not all(type(i) is int for i in indices.flat):
        raise TypeError(f"{name} has dtype {indices.dtype}, but indices must be integers")
    if not len(indices):
        return np.empty(0, dtypes.INT32)
    if indices.min() < 0:
        _refuse(indices, indices < 0, name, "indices cannot be negative")
    # As Python numbers, which compare exactly whatever their types.
    largest = indices.item(indices.argmax())
    if largest >= stop:
        _refuse(indices, indices == largest, name, limit)
    return indices.astype(dtypes.index_dtype(largest), order="C")


def checked_indptr(numbers: Any, shape: Shape, nnz: int, operation: str) -> np.ndarray:
    """A private, running `indptr` from one that is running or that restarts in each batch."""
    name = f"{operation}: indptr"
    numbers = arrays.as_plain(numbers, name).ravel()
    indptr = checked_indices(numbers, nnz + 1, name, f"there are {nnz} entries")
    batches, rows = math.prod(shape[:-2]), math.prod(shape[-2:-1])
    if len(indptr) == batches * rows + 1:
        whole = indptr.item(0) == 0 and indptr.item(-1) == nnz
        if whole and not np.count_nonzero(indptr[1:] < indptr[:-1]):
            return indptr
        batches, rows = 1, batches * rows
    elif len(indptr) != batches * (rows + 1):
        restarting = f", or {batches * (rows + 1)} if it restarts in each batch" * (batches > 1)
        raise ValueError(
            f"{name} has length {len(indptr)}, but shape {shape} needs "
            f"{batches * rows + 1}{restarting}"
        )
    table = indptr.reshape(batches, rows + 1)
    wrong = np.concatenate([table[:, :1] != 0, table[:, 1:] < table[:, :-1]], axis=1)
    if wrong.any():
        rule = "it must not decrease" if wrong.argmax() % (rows + 1) else "it must start at 0"
        _refuse(indptr, wrong, name, rule)
    ends = np.cumsum(arrays.wide(table[:, -1]))
    if (total := int(ends[-1]) if batches else 0) != nnz:
        raise ValueError(f"{name} covers {total} entries, but indices has {nnz}")
    if batches == 1:
        return indptr
    running = table[:, 1:] + (ends - table[:, -1])[:, None]
    return np.concatenate([np.zeros(1, ends.dtype), running.ravel()]).astype(
        dtypes.index_dtype(nnz)
    )


def _refuse(indices: np.ndarray, wrong: np.ndarray, name: str, rule: str) -> None:
    if wrong.any():
        p = int(wrong.argmax())
        raise ValueError(f"{name}[{p}] is {indices[p]}, but {rule}")
