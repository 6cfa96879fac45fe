"""A table of numbers in text: a row per line, among blank lines and comments.

Nothing here knows a file format. A format reads its own header, then names the columns.
"""

from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np

from sparsa.backends.cpu.text.printing import printed
from sparsa.backends.cpu.text.scanning import INTEGER, NUMBER, REAL, scan
from sparsa.dense.dtypes import INT64_MAX
from sparsa.io import numerals
from sparsa.io.progress import Progress
from sparsa.io.text import LineError, Text, count_lines, is_filled, line_at

MOST_SURPLUS = 1 << 22  # how many rows beyond the header's count are counted for the error message


class Column(NamedTuple):
    """`kind` is REAL, NUMBER, INTEGER or, for an index counted from 1, the length of its axis."""

    name: str
    kind: int


class RoundingError(LineError):
    """A NUMBER column has an integer that float64 does not hold."""


class Table:
    """An iterator over the rest of `text`, in int64 arrays shaped `(rows, columns)`.

    Indices are counted from 0, and a real is the bits of a float64. An integer may be any int64 or
    uint64, and `unsigned` lists the rows whose bits must be read as uint64. Rows beyond the number
    that was `promised` are counted in `rows`, up to MOST_SURPLUS, but are not yielded.
    """

    def __init__(self, text: Text, columns: Sequence[Column], promised: int | None) -> None:
        self.rows = 0  # how many have been read
        self._most = INT64_MAX if promised is None else promised
        self.unsigned = array("q")
        self._text, self._columns = text, columns

    def __iter__(self) -> Iterator[np.ndarray]:
        kinds = [column.kind for column in self._columns]
        for block in self._text.blocks():
            before = self._text.line
            for words, deferred, lines in scan(block, kinds):
                for row, start in zip(deferred.tolist(), words[deferred, 0].tolist(), strict=True):
                    try:
                        self._parse(line_at(block, start), words, row)
                    except ValueError as error:
                        line = before + count_lines(block[:start]) + 1
                        inexact = isinstance(error, numerals.InexactError)
                        raise (RoundingError if inexact else LineError)(line, str(error)) from None
                self._text.line += lines
                self.rows += len(words)
                if self.rows <= self._most and len(words):
                    yield words
            if self.rows > self._most + MOST_SURPLUS:
                return

    def _parse(self, line: bytes, words: np.ndarray, row: int) -> None:
        """Fill `words[row]` from a line that the kernel deferred, or say what is wrong with it."""
        fields = numerals.fields(line)
        if len(fields) != len(self._columns):
            names = ", ".join(column.name for column in self._columns)
            raise ValueError(numerals.miscount("each entry", len(self._columns), names, line))
        for k, (word, (name, kind)) in enumerate(zip(fields, self._columns, strict=True)):
            if kind == REAL:
                words.view(np.float64)[row, k] = numerals.real(word, name)
            elif kind == NUMBER:
                words.view(np.float64)[row, k] = numerals.unrounded(word, name)
            elif kind == INTEGER:
                number = numerals.whole(word, name, -(2**63), 2**64 - 1)
                words.view(np.uint64)[row, k] = number % 2**64
                if number > INT64_MAX:
                    self.unsigned.append(self.rows + row)
            else:
                words[row, k] = numerals.whole(word, name, 1, kind) - 1


def miscount(promised: int, rows: int) -> str:
    """The message for a table that has another number of `rows` than its header says."""
    actual = rows if rows <= promised + MOST_SURPLUS else f"over {promised + MOST_SURPLUS}"
    return f"the header promises {promised} entries, but the file has {actual}"


def line_of(text: Text, row: int) -> int:
    """The number of the line that holds `row` of the rest of `text`. It is slow, and for errors."""
    before = text.line
    lines = (line for block in text.blocks() for line in block.splitlines())
    filled = (n for n, line in enumerate(lines, 1) if is_filled(line))
    return before + next(islice(filled, row, None), 0)


def write_entries(
    file: BinaryIO, coords: Sequence[np.ndarray], values: np.ndarray, progress: Progress
) -> None:
    """Write a line for each entry: its indices from 1, and its value or both complex parts."""
    parts = [values.real, values.imag] if np.iscomplexobj(values) else [values]
    progress.total = len(values)
    for rows, pieces in printed(coords, parts):
        file.writelines(pieces)
        progress.add(rows)
