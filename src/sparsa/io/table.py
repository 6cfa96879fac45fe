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

MOST_SURPLUS = 1 << 22  # rows beyond those that a header promises, which are counted for the error


class Column(NamedTuple):
    """`kind` is REAL, NUMBER, INTEGER or, for an index counted from 1, the length of its axis."""

    name: str
    kind: int


class RoundingError(LineError):
    """A NUMBER column has an integer that float64 does not hold."""


class Table:
    """The rest of `text` as int64 arrays shaped `(rows, columns)`, a few thousand rows at a time.

    Indices are counted from 0, and reals are the bits of a float64. An integer may be any int64 or
    uint64; `unsigned` lists the rows where it is the bits of one that int64 cannot hold. More rows
    than were `promised` are only counted, and not all of them: see `miscount`.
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
            for words, left, lines in scan(block, kinds):
                for row, start in zip(left.tolist(), words[left, 0].tolist(), strict=True):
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
        found = numerals.fields(line)
        if len(found) != len(self._columns):
            names = ", ".join(column.name for column in self._columns)
            raise ValueError(numerals.miscount("each entry", len(self._columns), names, line))
        for k, (word, (name, kind)) in enumerate(zip(found, self._columns, strict=True)):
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
    found = rows if rows <= promised + MOST_SURPLUS else f"over {promised + MOST_SURPLUS}"
    return f"the header promises {promised} entries, but the file has {found}"


def line_of(text: Text, row: int) -> int:
    """The line that holds row number `row` of the rest of `text`. Only errors need to know."""
    before = text.line
    lines = (line for block in text.blocks() for line in block.splitlines())
    filled = (n for n, line in enumerate(lines, 1) if is_filled(line))
    return before + next(islice(filled, row, None), 0)


def write_entries(
    file: BinaryIO, coords: Sequence[np.ndarray], values: np.ndarray, progress: Progress
) -> None:
    """A line for each entry: its indices, counted from 1, then its value or both its parts."""
    parts = [values.real, values.imag] if np.iscomplexobj(values) else [values]
    progress.total = len(values)
    for rows, pieces in printed(coords, parts):
        file.writelines(pieces)
        progress.add(rows)
