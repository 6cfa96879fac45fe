"""Making matrices from their diagonals."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa import primitives
from sparsa.core.axes import Shape, as_integer, as_shape
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.dense.arrays import Array
from sparsa.host import memory
from sparsa.ops.convert import to_dense
from sparsa.ops.create import from_entries
from sparsa.ops.diagonals.geometry import clamped, diagonal_coords, diagonal_length
from sparsa.ops.operands import as_operand, together

__all__ = ["diags", "eye"]


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> SparseTensor:
    """Make a matrix with ones on one diagonal and zeros elsewhere.

    Parameters
    ----------
    N : int
        The number of rows.
    M : int, optional
        The number of columns. By default, `N`.
    k : int, default 0
        The diagonal. Positive ones lie above the main diagonal.
    dtype : dtype, default float
        The dtype of the values.

    Returns
    -------
    SparseTensor, shape (N, M)

    Examples
    --------
    >>> import sparsa
    >>> sparsa.eye(2, 3, k=1).to_dense()
    array([[0., 1., 0.],
           [0., 0., 1.]])
    """
    shape = as_shape((N, N if M is None else M), "eye")
    k = clamped(as_integer(k, "k", "eye"), *shape)
    one, length = arrays.cast(np.ones(1), dtype, "eye"), diagonal_length(shape, k)
    memory.require(16 * length, f"eye: a diagonal of length {length:,}")
    pattern = Pattern._from_sorted_coo(
        diagonal_coords(arrays.arange(length, None), k, shape), shape
    )
    return SparseTensor._from_parts(pattern, arrays.full((length,), 1, arrays.dtype_of(one), one))


def diags(
    diagonals: Any, offsets: Any = 0, *, shape: Any = None, dtype: Any = None
) -> SparseTensor:
    """Make a matrix from its diagonals.

    Parameters
    ----------
    diagonals : array_like, or a sequence of them
        One diagonal for each offset. Each is a dense or sparse vector of its exact length, or a
        single number. All of its elements are stored, zeros too.
    offsets : int or sequence of int, default 0
        Where the diagonals lie. Positive offsets are above the main diagonal. A single integer
        means that `diagonals` is a single diagonal.
    shape : (int, int), optional
        By default, the square that the diagonals fit. It is required if they are all single
        numbers.
    dtype : dtype, optional
        By default, the common dtype of the diagonals.

    Returns
    -------
    SparseTensor
        A matrix with fill value 0.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.diags([-1, 2], [-1, 0], shape=(2, 3)).to_dense()
    array([[ 2,  0,  0],
           [-1,  2,  0]])
    """
    if not np.iterable(offsets):
        diagonals, offsets = [diagonals], [offsets]
    offsets = [as_integer(offset, "an offset", "diags") for offset in offsets]
    diagonals = [to_dense(as_operand(diagonal, "diags")) for diagonal in diagonals]
    if len(diagonals) != len(offsets) or not offsets:
        raise ValueError(
            f"diags: {len(diagonals)} diagonals were given, and {len(offsets)} offsets"
        )
    if len(set(offsets)) != len(offsets):
        raise ValueError(f"diags: offsets {offsets} repeat")
    if shape is None:
        sizes = [len(d) + abs(k) for d, k in zip(diagonals, offsets, strict=True) if d.ndim]
        if not sizes:
            raise ValueError("diags: shape is needed when every diagonal is a single number")
        shape = (max(sizes),) * 2
    shape = as_shape(shape, "diags")
    if len(shape) != 2:
        raise ValueError(f"diags: shape {shape} must have two axes")
    if dtype is not None:
        diagonals = [arrays.cast(diagonal, dtype, "diags") for diagonal in diagonals]
    diagonals = arrays.unify(*together(diagonals, "diags"), operation="diags")
    xp, dtype = arrays.namespace(diagonals[0]), arrays.common_dtype(diagonals, "diags")
    nnz = sum(diagonal_length(shape, k) for k in offsets)
    memory.require(nnz * (12 + 2 * dtype.itemsize), f"diags: {nnz:,} entries")
    parts = {}
    for diagonal, k in sorted(zip(diagonals, offsets, strict=True), key=lambda pair: pair[1]):
        length = diagonal_length(shape, k)
        if tuple(diagonal.shape) not in ((), (1,), (length,)):
            raise ValueError(
                f"diags: the diagonal at offset {k} has shape {tuple(diagonal.shape)}, "
                f"but in shape {shape} it has length {length}"
            )
        parts[k] = arrays.astype(diagonal, dtype).reshape((-1,)), length
    lengths = {k: length for k, (_, length) in parts.items() if length} or {0: 0}
    banded = len(lengths) > 1 and shape[0] <= sum(lengths.values())
    constant = banded and all(len(part) == 1 and length for part, length in parts.values())
    values = primitives.concatenate(
        [x if constant or len(x) == n else xp.broadcast_to(x, (n,)) for x, n in parts.values()]
    )
    if banded:
        pattern, order = _band([*lengths], shape, constant)
        return SparseTensor._from_parts(pattern, primitives.take(values, order))
    coords = [diagonal_coords(arrays.arange(n, None), k, shape) for k, n in lengths.items()]
    if len(lengths) == 1:
        return SparseTensor._from_parts(Pattern._from_sorted_coo(coords[0], shape), values)
    return from_entries([*map(primitives.concatenate, zip(*coords, strict=True))], values, shape)


def _band(offsets: Sequence[int], shape: Shape, constant: bool) -> tuple[Pattern, Array]:
    """The CSR pattern of the diagonals at the increasing `offsets`, built without a sort.

    Also returns where each entry is in the concatenation of the diagonals. If they are `constant`,
    each diagonal is a single number in that concatenation.
    """
    height, width = shape
    *bases, nnz = itertools.accumulate([diagonal_length(shape, k) for k in offsets], initial=0)

    def reaching(column: int) -> Array:
        """For each row, the number of diagonals that cross it at `column` or further right."""
        ends = [min(max(column - k, 0), height) for k in reversed(offsets)]
        return primitives.csr_to_coo(np.array([0, *ends, height]), height)

    begun = reaching(0)
    indptr, diagonals = primitives.ranges(
        len(offsets) - begun, begun - reaching(width), len(offsets)
    )
    rows = primitives.csr_to_coo(indptr, nnz)
    del begun

    def from_row(distances: Sequence[int], bound: int) -> Array:
        """For each entry, its row plus its diagonal's one of the `distances`."""
        result = primitives.take(np.array(distances, dtypes.index_dtype(bound + height)), diagonals)
        result += rows
        return result

    distances = [base + min(k, 0) for base, k in zip(bases, offsets, strict=True)]
    order = diagonals if constant else from_row(distances, nnz)
    return Pattern._from_csr(indptr, from_row(offsets, width), shape), order
