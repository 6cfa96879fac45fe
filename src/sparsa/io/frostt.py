"""FROSTT files: a line for each entry, with its indices from 1 and then its value."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from sparsa.backends.cpu.text.scanning import INTEGER, NUMBER
from sparsa.core.axes import MAX_RANK, Shape
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.dense.dtypes import FLOAT64, INT64, INT64_MAX, index_dtype
from sparsa.io import market_header, matrix_market, numerals
from sparsa.io.growing import GrowingArray
from sparsa.io.progress import Progress
from sparsa.io.table import Column, RoundingError, Table, line_of, miscount, write_entries
from sparsa.io.text import LineError, Text, is_filled, opened, quoted
from sparsa.ops.create import from_entries

# The format has no place for the shape or the number of entries, so they go in comments.
_COMMENT = re.compile(rb"[ \t]*#[ \t]*sparsa[ \t]+(shape|entries):(.*)", re.IGNORECASE)
VALUE = Column("value", NUMBER)


class Header(NamedTuple):
    """What is known before the entries are read. A plain file tells only its rank."""

    rank: int
    shape: Shape | None = None
    entries: int | None = None
    lines: int = 0  # how many come before the table of entries

    @property
    def bounds(self) -> Shape:
        """The shape if it is known, and else the largest possible one."""
        return self.shape or (INT64_MAX,) * self.rank


def read(path: Path, progress: Progress) -> SparseTensor:
    """The tensor in `path`: as float64, or as integers if float64 would round one."""
    # Finding the rank consumes the first entries, so the file is then opened a second time.
    with opened(path) as text:
        header = read_header(text)
    with _entries(path, header, progress) as text:
        try:
            table = table_after(header, text)
            columns, values = collect(header, table)
        except RoundingError as error:
            line = error.line
        else:
            _check_count(header, table.rows, text)
            return from_entries(columns, values, header.shape or least_shape(columns))
    try:
        return _read_integers(path, header, line, progress)
    except matrix_market.EntryError as error:
        with _entries(path, header) as text:
            raise LineError(line_of(text, error.entry), error.cause) from None


def table_after(header: Header, text: Text, value: Column = VALUE) -> Table:
    """The entries in `text`, which is some or all of the lines after `header`."""
    indices = [Column(f"index {axis + 1}", length) for axis, length in enumerate(header.bounds)]
    return Table(text, [*indices, value], header.entries)


def _read_integers(path: Path, header: Header, line: int, progress: Progress) -> SparseTensor:
    """Read the file as an integer Matrix Market file is read, since float64 rounds on `line`."""
    name = f"value, as float64 would round the integer on line {line} (add .0 to allow that),"
    with _entries(path, header, progress) as text:
        table = table_after(header, text, Column(name, INTEGER))
        entries = matrix_market.Entries(*collect(header, table, INT64))
        _check_count(header, table.rows, text)
    shape = header.shape or least_shape(entries.coords)
    market = market_header.Header("coordinate", "integer", "general", shape, table.rows, 0)
    entries = matrix_market.with_integer_dtype(market, entries, np.asarray(table.unsigned))
    return matrix_market.assemble(market, entries)


@contextlib.contextmanager
def _entries(path: Path, header: Header, progress: Progress | None = None) -> Iterator[Text]:
    """The text in `path` that follows `header`."""
    with opened(path, progress) as text:
        text.skip_to(header.lines)
        yield text


def collect(
    header: Header, table: Table, dtype: np.dtype = FLOAT64
) -> tuple[list[np.ndarray], np.ndarray]:
    """The coordinates and the values of the entries in `table`."""
    coords = [GrowingArray(index_dtype(length - 1), 0, INT64_MAX) for length in header.bounds]
    values = GrowingArray(dtype, 0, INT64_MAX)
    for words in table:
        for axis, index in zip(coords, words.T, strict=False):
            axis.extend(index)
        values.extend(words[:, -1].view(dtype))
    columns = [axis.take() for axis in coords]
    shape = header.shape or least_shape(columns)
    return [arrays.narrow(c, n - 1) for c, n in zip(columns, shape, strict=True)], values.take()


def _check_count(header: Header, count: int, text: Text) -> None:
    if header.entries is not None and header.entries != count:
        raise LineError(text.line, miscount(header.entries, count))


def refusal(a: SparseTensor) -> str | None:
    """Why FROSTT cannot hold `a`, apart from the limits of all text formats; or None."""
    if not a.ndim:
        return "has at least one axis, but the shape is ()"
    if a.dtype.kind == "c":
        return f"has real values, but the dtype is {a.dtype}"
    return None


def write(file: BinaryIO, a: SparseTensor, progress: Progress) -> None:
    """Write the entries of `a` after their count, which lets `read` notice a truncated file."""
    file.write(f"# sparsa entries: {a.nnz}\n".encode())
    file.write(f"# sparsa shape: {' '.join(map(str, a.shape))}\n".encode())
    write_entries(file, a.pattern._coordinates, a.values, progress)


def least_shape(columns: list[np.ndarray]) -> Shape:
    """The least shape that holds these coordinates."""
    return tuple(int(column.max(initial=-1)) + 1 for column in columns)


def read_header(text: Text) -> Header:
    """Infer the header from the first lines of `text`. This also consumes up to three entries."""
    first_lines: list[tuple[int, list[bytes]]] = []
    shape = entries = None
    for line in text:
        if not first_lines and (comment := _COMMENT.match(line)):
            words = numerals.fields(comment[2])
            if comment[1].lower() == b"shape":
                shape = shape or _shape(words, text.line)
            else:
                entries = _size(b" ".join(words), "number of entries", text.line)
        elif is_filled(line):
            first_lines.append((text.line, numerals.fields(line)))
            if shape or len(first_lines) == 3:
                break
    if shape:
        return Header(len(shape), shape, entries)
    if not first_lines:
        if entries:
            raise LineError(text.line, miscount(entries, 0))
        raise LineError(max(text.line, 1), "the file has no entries, so its shape is unknown")
    (number, words), widths = first_lines[0], [len(words) for _, words in first_lines]
    if widths[0] == 2 and len(set(widths)) > 1:
        # MLIR's extension starts with the rank and the count, and then the shape.
        rank = widths[1]
        if words[0] == b"%d" % rank and widths[2:] in ([], [rank + 1]):
            entries = _size(words[1], "number of entries", number)
            return Header(
                rank, _shape(first_lines[1][1], first_lines[1][0]), entries, first_lines[1][0]
            )
    if not 2 <= len(words) <= MAX_RANK + 1:
        raise LineError(
            number,
            f"each entry must have from 1 to {MAX_RANK} indices and a value, in ASCII or UTF-8 and "
            f"separated by spaces, but the first is {quoted(b' '.join(words))}",
        )
    return Header(len(words) - 1, None, entries)


def _shape(words: list[bytes], line: int) -> Shape:
    if not 1 <= len(words) <= MAX_RANK:
        raise LineError(line, f"the shape has {len(words)} axes, but it must have 1 to {MAX_RANK}")
    return tuple(_size(word, "length of an axis", line) for word in words)


def _size(word: bytes, name: str, line: int) -> int:
    try:
        return numerals.whole(word, name, 0, INT64_MAX)
    except ValueError as error:
        raise LineError(line, str(error)) from None
