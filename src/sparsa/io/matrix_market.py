"""Matrix Market files. `market_header` reads the header, and this file the entries after it."""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sparsa.backends.cpu.text.scanning import INTEGER, REAL
from sparsa.core.pattern import Pattern, is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense.dtypes import FLOAT64, INT64, index_dtype
from sparsa.io.growing import GrowingArray
from sparsa.io.market_header import Header, header_of, read_header
from sparsa.io.progress import Progress
from sparsa.io.symmetry import both_triangles
from sparsa.io.table import Column, Table, line_of, miscount, write_entries
from sparsa.io.text import LineError, Text, opened
from sparsa.ops.create import from_entries

VALUES = {
    "real": (FLOAT64, [Column("value", REAL)]),
    "integer": (INT64, [Column("value of an integer file", INTEGER)]),
    "complex": (np.dtype(complex), [Column("real part", REAL), Column("imaginary part", REAL)]),
    "pattern": (FLOAT64, []),
}
INDICES = {1: ("index",), 2: ("row", "column")}
NO_INTEGER_DTYPE = (
    "the file has negative values and values above 2**63 - 1, and no dtype holds both"
)


class Entries(NamedTuple):
    """Entries in the file's order, without an array's zeros. A pattern file has no `values`."""

    coords: list[np.ndarray]
    values: np.ndarray | None


class EntryError(ValueError):
    """A fault in the entry with this number, counted from 0 in the order of the file."""

    def __init__(self, entry: int, cause: str) -> None:
        self.entry, self.cause = int(entry), cause


def read(path: Path, progress: Progress) -> SparseTensor:
    """The matrix or vector in `path`."""
    try:
        with opened(path, progress) as text:
            header = read_header(text)
            table = table_after(header, text)
            entries = collect(header, table, path.stat().st_size, whole=True)
            if table.rows != header.entries:
                cause = miscount(header.entries, table.rows)
                if table.rows < header.entries:
                    raise LineError(text.line, cause)
                raise EntryError(header.entries, cause)
        if header.field == "integer":
            entries = with_integer_dtype(header, entries, np.asarray(table.unsigned))
        return assemble(header, entries)
    except EntryError as error:
        # Keeping the line of every entry would cost more than reading a faulty file twice.
        with opened(path) as text:
            read_header(text)
            raise LineError(line_of(text, error.entry), error.cause) from None


def refusal(a: SparseTensor) -> str | None:
    """Why Matrix Market cannot hold `a`, apart from the limits of all text formats; or None."""
    return None if a.ndim in (1, 2) else f"has 1 or 2 axes, but the shape is {a.shape}"


def write(file: BinaryIO, a: SparseTensor, progress: Progress) -> None:
    """Write `a` as a general matrix or a vector, in coordinate format."""
    file.write(header_of(a.shape, a.dtype, a.nnz))
    write_entries(file, a.pattern._coordinates, a.values, progress)


def table_after(header: Header, text: Text) -> Table:
    """The entries in `text`, which is some or all of the lines after `header`."""
    indices = map(Column, INDICES[len(header.shape)], header.shape)
    columns = [*(indices if header.format == "coordinate" else ()), *VALUES[header.field][1]]
    return Table(text, columns, header.entries)


def collect(header: Header, table: Table, size: int, whole: bool) -> Entries:
    """Gather the entries of `table`, whose text of `size` bytes is the `whole` file or a piece."""
    dtype, parts = VALUES[header.field]
    capacity = size // 2, header.entries, whole and header.format == "coordinate"
    coords = [GrowingArray(index_dtype(length - 1), *capacity) for length in header.shape]
    values = GrowingArray(dtype, *capacity)
    for words in table:
        if header.format == "array":
            kept = np.flatnonzero(words.any(axis=1))  # by their bits, so that -0.0 is kept
            indices, words = _array_coords(header, kept + (table.rows - len(words))), words[kept]
        else:
            indices = list(words.T[: len(coords)])
        for axis, index in zip(coords, indices, strict=True):
            axis.extend(index)
        if parts:
            values.extend(words[:, -len(parts) :].view(dtype)[:, 0])
    return Entries([axis.take() for axis in coords], values.take() if parts else None)


def _array_coords(header: Header, entries: np.ndarray) -> list[np.ndarray]:
    """The coordinates of the increasing entry numbers `entries` in an array file.

    Such a file lists one column after another. A symmetric one lists only the lower triangle.
    """
    if len(header.shape) == 1 or not len(entries):
        return [entries] * len(header.shape)
    if header.symmetry == "general":
        return list(np.divmod(entries, header.shape[0]))[::-1]
    # The columns before an entry are on average at least half as long as the first column. That
    # bounds how many of them have to be searched.
    j = np.arange(min(header.shape[0], 2 * int(entries[-1]) // max(header.shape[0] - 1, 1) + 1))
    starts = _array_entry(header, j + (header.symmetry == "skew-symmetric"), j)
    j = np.searchsorted(starts, entries, "right") - 1
    return [entries - _array_entry(header, 0, j), j]


def _array_entry(header: Header, i: Any, j: Any) -> Any:
    """The number of the entry at `(i, j)`: the reverse of `_array_coords`."""
    if header.symmetry == "general":
        return j * header.shape[0] + i
    skipped = j * (j + 1) // 2 + (j + 1) * (header.symmetry == "skew-symmetric")
    return j * header.shape[0] + i - skipped


def with_integer_dtype(header: Header, entries: Entries, unsigned: np.ndarray) -> Entries:
    """`entries` as uint64 if any are listed in `unsigned`. Raise if no one dtype holds them all."""
    coords, values = entries
    assert values is not None
    skew = header.symmetry == "skew-symmetric"
    if not len(unsigned) and not skew:
        return entries

    def numbers(which: np.ndarray) -> np.ndarray:
        if header.format == "coordinate":
            return np.flatnonzero(which)
        i, j = coords[0][which], coords[1][which] if len(coords) > 1 else np.int64(0)
        return _array_entry(header, i.astype(INT64), j.astype(INT64))

    if skew:
        if len(faulty := np.union1d(unsigned, numbers(values == -(2**63)))):
            raise EntryError(faulty[0], "int64 cannot hold both this value and its negative")
        return entries
    if len(negative := np.setdiff1d(numbers(values < 0), unsigned)):
        raise EntryError(max(negative[0], unsigned[0]), NO_INTEGER_DTYPE)
    return Entries(coords, values.view(np.uint64))


def assemble(header: Header, entries: Entries) -> SparseTensor:
    """The tensor of `entries` and, in a symmetric file, of their mirror images."""
    a = _tensor(header, entries)
    if header.format == "coordinate":
        _check_repeats(header, entries, a)
    return a


def _tensor(header: Header, entries: Entries) -> SparseTensor:
    coords, values = entries
    values = np.ones(len(coords[0])) if values is None else values
    if header.symmetry != "general":
        coords, values = both_triangles(coords, values, header.symmetry)
    a = from_entries(coords, values, header.shape)
    if a.ndim == 2 and not is_hypersparse(a.shape[0], a.nnz):
        # Compressed rows take less memory than coordinates, and products need them.
        return SparseTensor._from_parts(Pattern._from_csr(a.indptr, a.indices, a.shape), a.values)
    return a


def _check_repeats(header: Header, entries: Entries, a: SparseTensor) -> None:
    """Refuse repeated entries whose sum in `a` is ambiguous or has overflowed."""
    coords, values = entries
    mirrored = 0 if header.symmetry == "general" else np.count_nonzero(coords[0] != coords[1])
    if a.nnz == len(coords[0]) + mirrored:
        return
    if mirrored:
        _check_one_triangle(header.symmetry, *coords)
    if values is not None and values.dtype.kind in "iu":
        if max(int(values.max()), -int(values.min())) * len(values) < 2**63:
            return
        # A sum that has wrapped around is 2**64 or more from the same sum in floats.
        rough = _tensor(header, Entries(coords, values.astype(FLOAT64))).values
        if len(wrapped := np.flatnonzero(abs(rough - a.values) > 2.0**63)):
            at, listed = a.coords[:, wrapped[:1]], np.stack(coords)
            same = (listed == at).all(0) | (bool(mirrored) & (listed == at[::-1]).all(0))
            cause = f"the entries repeated at this position have a sum that overflows {a.dtype}"
            raise EntryError(np.flatnonzero(same)[-1], cause)


def _check_one_triangle(symmetry: str, i: np.ndarray, j: np.ndarray) -> None:
    """Refuse an entry that is listed in both triangles, since it may or may not count twice."""
    upper = i < j
    if not (upper.any() and (i > j).any()):
        return
    low, high = np.minimum(i, j), np.maximum(i, j)
    order = np.lexsort((low, high))
    before, after = order[:-1], order[1:]
    same = (low[before] == low[after]) & (high[before] == high[after])
    if len(clashes := after[same & (upper[before] != upper[after])]):
        p = clashes.min()
        row, column = int(i[p]) + 1, int(j[p]) + 1
        raise EntryError(
            p,
            f"both ({column}, {row}) and ({row}, {column}) are given, but in a {symmetry} file "
            "each implies the other; keep one triangle, or declare the file general",
        )
