"""The rules for numbers in text. The scanning kernel is a fast path that must agree with them."""

import re
import struct
from decimal import Decimal

from sparsa.io.text import quoted

_FIELD = re.compile(rb"[^ \t]+")
_COMMENT = re.compile(rb"(?:^|[ \t])[%#]")
_DECIMAL = re.compile(rb"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:[ed]([+-]?\d+))?", re.IGNORECASE)
_SPECIAL = re.compile(rb"([+-]?(?:inf|infinity|nan))(?:(?<=nan)\((\w*)\))?", re.IGNORECASE)
_INTEGER = re.compile(rb"[+-]?\d+")
_FAR = 10**8  # exponents are clipped to this; no line has enough digits for that to matter


class InexactError(ValueError):
    """A word is an integer that float64 does not hold."""


def fields(line: bytes) -> list[bytes]:
    """The words of `line`, up to one that starts a comment."""
    return _FIELD.findall(_COMMENT.split(line, maxsplit=1)[0])


def miscount(subject: str, count: int, names: str, line: bytes) -> str:
    """The message for a `line` that should have had `count` numbers."""
    return (
        f"{subject} must have {count} number{'s' * (count > 1)} ({names}), separated by spaces, "
        f"but {quoted(line.strip())} has {len(fields(line))}"
    )


def real(word: bytes, name: str) -> float:
    """The float nearest to `word`, whose exponent may be marked with Fortran's D.

    As in C, `nan` may be followed by a word in brackets. A decimal number there is the payload.
    """
    if match := _SPECIAL.fullmatch(word):
        number, payload = float(match[1]), match[2] or b""
        if payload.isdigit() and len(payload) <= 16 and 0 < int(payload) < 2**52:
            bits = struct.unpack("Q", struct.pack("d", number))[0] >> 52 << 52 | int(payload)
            return struct.unpack("d", struct.pack("Q", bits))[0]
        return number
    return float(b"%se%s" % _parts(word, name))


def unrounded(word: bytes, name: str) -> float:
    """Like `real`, but raise if `word` is digits alone and float64 would round it."""
    number = real(word, name)
    if _INTEGER.fullmatch(word) and Decimal(word.decode()) != Decimal.from_float(number):
        raise InexactError(f"the {name} is {quoted(word)}, an integer that float64 would round")
    return number


def whole(word: bytes, name: str, least: int, most: int) -> int:
    """The exact integer that `word` spells, as in 100000, 1e+05 or 100000.0, within the bounds."""
    if not _SPECIAL.fullmatch(word):
        digits, exponent = _parts(word, name)
        number = Decimal(f"{digits.decode()}e{int(max(-_FAR, min(float(exponent), _FAR)))}")
        if not least <= number <= most:
            raise ValueError(f"the {name} is {quoted(word)}, but it must be from {least} to {most}")
        if number == int(number):
            return int(number)
    raise ValueError(f"the {name} is {quoted(word)}, but it must be an integer")


def _parts(word: bytes, name: str) -> tuple[bytes, bytes]:
    """The significand and the exponent of a decimal number."""
    if match := _DECIMAL.fullmatch(word):
        return match[1], match[2] or b"0"
    hint = "; write decimals with a point, and separate numbers with spaces" * (b"," in word)
    raise ValueError(f"the {name} is {quoted(word)}, which is not a number{hint}")
