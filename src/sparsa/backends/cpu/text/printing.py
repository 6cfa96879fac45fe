"""A parallel printer from columns of numbers to lines of text. It is the reverse of `scanning`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.extending import intrinsic

from sparsa import tuning
from sparsa.backends.cpu.runtime.buffers import I1, I64, Buffer, Emitted
from sparsa.backends.cpu.runtime.kernel import inline, kernel, threads_for
from sparsa.backends.cpu.text.scanning import LF, MINUS, POINT, SPACE, ZERO, E
from sparsa.backends.cpu.text.shortest import BIAS, HIDDEN_BIT, SCALES, shortest_decimal

INDEX, UNSIGNED, SIGNED, REAL = range(4)
KINDS = {"b": UNSIGNED, "u": UNSIGNED, "i": SIGNED}
WORDS = {UNSIGNED: np.uint64, SIGNED: np.int64, REAL: np.float64}

WIDEST = 25  # bytes, as in "-1.2345678901234567e-308 "
OVERRUN = 8  # spare bytes after each piece, because digits are stored a whole word at a time
STEPS_PER_NUMBER = 8
ZEROS, SMALL, INF, NAN = (
    int.from_bytes(text, "little") for text in (b"00000000", b"0.000000", b"inf", b"nan(")
)
INFINITE, USUAL_NAN = 0x7FF << 52, 0xFFF << 51
CLOSE = ord(")")
GROUP = 10**8  # a word holds eight digits


def printed(
    indices: Sequence[np.ndarray], numbers: Sequence[np.ndarray]
) -> Iterator[tuple[int, list[memoryview]]]:
    """Print a line for each entry: its `indices`, counted from 1, and then its real `numbers`.

    All `numbers` have one dtype. A float gets the fewest digits that read back as the same float64.
    Each batch is yielded as its number of lines and the pieces of its text. The next batch
    overwrites those pieces.
    """
    kind, rows = KINDS.get(numbers[0].dtype.kind, REAL), len(numbers[0])
    kinds = np.array([INDEX] * len(indices) + [kind] * len(numbers))
    count = threads_for(STEPS_PER_NUMBER * rows * len(kinds))
    each = min(tuning.TEXT_PRINTED_NUMBERS // len(kinds) or 1, rows // count + 1)
    words = np.empty((len(kinds), count * each), np.int64)
    targets = [*words[: len(indices)], *words[len(indices) :].view(WORDS[kind])]
    text = np.empty((count, each * len(kinds) * WIDEST + OVERRUN), np.uint8)
    lengths = np.empty(count, np.int64)
    for start in range(0, rows, count * each):
        taken = min(count * each, rows - start)
        with np.errstate(invalid="ignore"):  # widening a signalling NaN
            for target, column in zip(targets, (*indices, *numbers), strict=True):
                target[:taken] = column[start : start + taken]
        arguments = words, kinds, SCALES, taken, each, text, lengths
        _print(count, None, STEPS_PER_NUMBER * words.size, *arguments, threads=count)
        yield taken, [piece.data[:n] for piece, n in zip(text, lengths.tolist(), strict=True)]


@intrinsic
def _store(_: Any, text: Buffer, p: Any, word: Any) -> Emitted:
    """Put the eight bytes of `word` at `text[p:]`, the lowest first."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        address = text.address(context, builder, args[0], args[1], I64(8))
        builder.store(args[2], builder.bitcast(address, I64.as_pointer()), align=1)

    return types.none(text, types.int64, types.int64), emit


@intrinsic
def _trailing_zeros(_: Any, word: Any) -> Emitted:
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(args[0], I1(1))


@inline
def _digits(number: int) -> int:
    """The eight decimal digits of `number`, which is below GROUP, with one digit in each byte.

    It is split into halves, quarters and eighths, and each step divides all parts at once (SWAR).
    """
    high = (number * 109951163) >> 40  # // 10**4
    fours = high | (number - 10**4 * high) << 32
    high = (fours * 10486) >> 20 & 0x7F_0000007F  # // 100
    twos = high | (fours - 100 * high) << 16
    high = (twos * 103) >> 10 & 0xF_000F_000F_000F  # // 10
    return high | (twos - 10 * high) << 8


@inline
def _whole(text: Buffer, p: int, number: int) -> int:
    """Write the bits of `number` as an unsigned integer at `p`, and return where it ends."""
    groups = last = middle = 0
    while (number >= GROUP) | (number < 0):
        rest: Any = np.int64(np.uint64(number) // np.uint64(GROUP))
        last, middle, number = middle, number - rest * GROUP, rest
        groups += 1
    digits = _digits(number)
    unused = _trailing_zeros(digits | 1 << 56) >> 3
    _store(text, p, (digits + ZEROS) >> 8 * unused)
    p += 8 - unused
    while groups:
        _store(text, p, _digits(middle) + ZEROS)
        p, middle, groups = p + 8, last, groups - 1
    return p


@inline
def _real(text: Buffer, p: int, bits: int, scales: Buffer) -> int:
    """Write the float with these `bits`, which has no sign, and return where it ends."""
    if bits >= INFINITE:
        _store(text, p, INF if bits == INFINITE else NAN)
        if (bits == INFINITE) | (bits == USUAL_NAN):
            return p + 3
        p = _whole(text, p + 4, bits - INFINITE)  # a payload, as C's `strtod` takes it
        text[p] = CLOSE
        return p + 1
    places, significand = BIAS - (bits >> 52), (bits & (HIDDEN_BIT - 1)) + HIDDEN_BIT
    if (bits == 0) | ((places >= 0) & (places <= _trailing_zeros(significand))):
        return _whole(text, p, significand >> min(places, 63))

    digits, power = shortest_decimal(bits, scales)
    point = power + 16 + (digits >= 10**16)  # how many digits come before it
    small = (point <= 0) & (point > -4)
    _store(text, p, SMALL)
    end = _whole(text, p + 1 + small * (1 - point), digits)
    exponent = power + end - p - 2
    while text[end - 1] == ZERO:
        end -= 1
    if small:
        return end
    plain = (point > 0) & (places > 0)
    stop = p + (point if plain else 1)
    for q in range(p, stop):
        text[q] = text[q + 1]
    text[stop] = POINT
    if plain:
        return end
    end -= end == stop + 1
    text[end], text[end + 1] = E, MINUS
    return _whole(text, end + 1 + (exponent < 0), abs(exponent))


@kernel
def _print(
    first: int,
    last: int,
    thread: int,
    words: Buffer,
    kinds: Buffer,
    scales: Buffer,
    rows: int,
    each: int,
    text: Buffer,
    lengths: Buffer,
) -> None:
    """Print `each` lines into each row of `text`. A row of `words` is a column of the lines."""
    width = len(kinds)
    stride, room = len(words) // width, len(text) // len(lengths)
    for piece in range(first, last):
        p = piece * room
        for row in range(piece * each, min(piece * each + each, rows)):
            for column in range(width):
                word, kind = words[column * stride + row], kinds[column]
                negative = (word < 0) & (kind >= SIGNED)
                text[p] = MINUS
                p += negative
                if kind == REAL:
                    p = _real(text, p, word & (2**63 - 1), scales)
                else:
                    p = _whole(text, p, word * (1 - 2 * negative) + (kind == INDEX))
                text[p] = SPACE
                p += 1
            text[p - 1] = LF
        lengths[piece] = p - piece * room
