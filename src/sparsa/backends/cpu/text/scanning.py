"""A parallel parser from lines of text to rows of 64-bit words.

This is only a fast path. It converts the lines of plain decimal numbers that it can convert
exactly, and defers every other line, whether it is unusual or wrong. `sparsa.io.table` parses the
deferred lines in Python, by the rules of `sparsa.io.numerals`.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel, threads_for
from sparsa.backends.cpu.text.rounding import POWERS, UNDECIDED, nearest_float

# The kinds of column. A column of indices has the length of its axis as its kind. A NUMBER is a
# REAL in a file that declares no type, so it must not be rounded if it is spelled as an integer.
NUMBER, REAL, INTEGER = -3, -2, -1
LARGEST_EXACT = 2**53  # float64 holds every integer up to here
TAB, LF, CR, SPACE, HASH, PERCENT, PLUS, MINUS, POINT, ZERO, D, E = b"\t\n\r #%+-.0de"
LOWER_CASE = 0x20
FULL = (2**63 - 1) // 10  # digits below this have capacity for one more
LARGE_EXPONENT = 10**12  # further from 0 than any line has digits to make up for
LINE_END = re.compile(rb"\r\n?|\n")


class Piece(NamedTuple):
    """The rows that one thread parsed from a range of consecutive lines."""

    words: np.ndarray  # (rows, columns): float64 bits, integers, or indices counted from 0
    deferred: np.ndarray  # unparsed rows; the first word of each is its offset in the text
    lines: int  # the number of lines in the range, including blank lines and comments


def scan(text: bytes, kinds: Sequence[int]) -> list[Piece]:
    """Parse `text`, which must end with a line end, into columns of these `kinds`.

    Rows can be missing from the result only after a deferred row that has too few numbers. The
    caller raises an error at that row anyway.
    """
    count, width = threads_for(len(text) // 4), len(kinds)
    ends = (LINE_END.search(text, len(text) * k // count) for k in range(1, count))
    bounds = [0, *(end.end() for end in ends if end), len(text)]
    longest = max(stop - start for start, stop in pairwise(bounds))
    enough = longest // (2 * width) + 1  # a number takes at least two bytes with its separator
    sample = min(len(text), tuning.TEXT_SAMPLE_BYTES)
    likely = longest * (text.count(text[-1:], 0, sample) + 2) * 5 // (4 * sample) + 1
    totals = np.empty((count, 3), np.int64)
    inputs = np.frombuffer(text, np.uint8), np.array(bounds), np.array(kinds), POWERS
    # Try the capacity that the first lines suggest, and parse again if a range fills it.
    for capacity in (min(likely, enough), enough):
        words, deferred = (
            np.empty((count, capacity, width), np.int64),
            np.empty((count, capacity), np.int64),
        )
        _scan(count, None, len(text), *inputs, capacity, words, deferred, totals, threads=count)
        if max(counts := totals.tolist())[0] < capacity:
            break
    return [
        Piece(words[k, :rows], deferred[k, :skipped], lines)
        for k, (rows, skipped, lines) in enumerate(counts)
    ]


@kernel
def _scan(
    first: int,
    last: int,
    thread: int,
    text: Buffer,
    bounds: Buffer,
    kinds: Buffer,
    powers: Buffer,
    capacity: int,
    words: Buffer,
    deferred: Buffer,
    totals: Buffer,
) -> None:
    """Parse each range of `bounds`. `totals` gets its numbers of rows, deferred rows and lines.

    Every inner loop stops at a line end, so none has to test for the end of the text. Conditions
    are joined with `|` and `&`, because Numba's compile time grows with each branch.
    """
    width = len(kinds)
    for piece in range(first, last):
        p, stop = bounds[piece], bounds[piece + 1]
        rows = skipped = lines = 0
        while (p < stop) & (rows < capacity):
            start, slot = p, (piece * capacity + rows) * width
            column = wrong = 0
            while True:
                c = text[p]
                if (c == SPACE) | (c == TAB):
                    p += 1
                    continue
                if (column == width) | (c < PLUS):
                    break

                # An index is nearly always a plain run of digits, and needs no more than this.
                begin, digits, kind = p, 0, kinds[column]
                while (c >= ZERO) & (c <= ZERO + 9) & (digits < FULL):
                    digits = 10 * digits + (c - ZERO)
                    p += 1
                    c = text[p]
                if (c <= SPACE) & (digits > 0) & (digits <= kind):
                    words[slot + column] = digits - 1
                    column += 1
                    p += c == SPACE
                    continue

                # The number is digits * 10**power. `cut` is set if a nonzero digit did not fit.
                signed = (p == begin) & ((c == MINUS) | (c == PLUS))
                negative = int(signed & (c == MINUS))
                p, begin = p + signed, begin + signed
                power = cut = point = 0
                while True:
                    c, run = text[p], p
                    while (c >= ZERO) & (c <= ZERO + 9) & (digits < FULL):
                        digits = 10 * digits + (c - ZERO)
                        p += 1
                        c = text[p]
                    power -= point * (p - run)
                    if (c >= ZERO) & (c <= ZERO + 9):
                        cut |= c != ZERO
                        power += 1 - point
                    elif (c == POINT) & (point == 0):
                        point = 1
                    else:
                        break
                    p += 1
                wrong |= p == begin + point
                if (c | LOWER_CASE == E) | (c | LOWER_CASE == D):
                    sign = text[p + 1]
                    p += 1 + ((sign == MINUS) | (sign == PLUS))
                    begin, exponent, c = p, 0, text[p]
                    while (c >= ZERO) & (c <= ZERO + 9) & (exponent < LARGE_EXPONENT):
                        exponent = 10 * exponent + (c - ZERO)
                        p += 1
                        c = text[p]
                    wrong |= p == begin
                    power += exponent * (1 - 2 * (sign == MINUS))
                wrong |= c > SPACE

                if kind <= REAL:
                    wrong |= (kind == NUMBER) & (point == 0) & (digits > LARGEST_EXACT)
                    if digits:
                        digits = nearest_float(digits, power, cut, powers)
                    wrong |= digits == UNDECIDED
                    digits |= negative << 63
                else:
                    while power:
                        if digits == 0:
                            power = 0
                        elif (power > 0) & (digits < FULL):
                            digits, power = digits * 10, power - 1
                        elif (power < 0) & (digits % 10 == 0):
                            digits, power = digits // 10, power + 1
                        else:
                            cut, power = 1, 0
                    digits *= 1 - 2 * negative
                    wrong |= cut | ((kind != INTEGER) & ((digits < 1) | (digits > kind)))
                    digits -= kind != INTEGER
                words[slot + column] = digits
                column += 1

            ended = (c == LF) | (c == CR) | (c == PERCENT) | (c == HASH)
            if (column > 0) | (not ended):
                if wrong | (column < width) | (not ended):
                    words[slot], deferred[piece * capacity + skipped] = start, rows
                    skipped += 1
                rows += 1
            while (text[p] != LF) & (text[p] != CR):
                p += 1
            p += 1
            p += (text[p - 1] == CR) & (text[p - (p == stop)] == LF)
            lines += 1
        totals[3 * piece], totals[3 * piece + 1], totals[3 * piece + 2] = rows, skipped, lines
