"""The banner and the size line of a Matrix Market file."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from sparsa.core.axes import Shape
from sparsa.dense.dtypes import INT64_MAX
from sparsa.io import numerals
from sparsa.io.text import LineError, Text, is_filled, quoted

AXES = {"matrix": ("number of rows", "number of columns"), "vector": ("length",)}
FORMATS = ("coordinate", "array")
# "double" is fast_matrix_market's word and "unsigned-integer" is SciPy's.
FIELDS = {name: name for name in ("real", "integer", "complex", "pattern")} | {
    "double": "real",
    "unsigned-integer": "integer",
}
SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
EXAMPLE = "'%%MatrixMarket matrix coordinate real general'"

_BANNER = re.compile(rb"[ \t]*%%?[ \t]*MatrixMarket(?![^ \t])", re.IGNORECASE)


class Header(NamedTuple):
    """What the banner and the size line say."""

    format: str
    field: str
    symmetry: str
    shape: Shape
    entries: int  # how many lines of numbers must follow
    line: int  # the number of the size line, which is the header's last


def read_header(text: Text) -> Header:
    """Take lines from `text` up to and including the size line."""
    kind, format, field, symmetry = _banner(text)
    line = next((line for line in text if is_filled(line)), None)
    if line is None:
        raise LineError(text.line, "the file ends before the line that gives the sizes")
    words, names = numerals.fields(line), AXES[kind]
    if format == "coordinate":
        names += ("number of entries",)
    if len(words) != len(names):
        subject = f"the size line of a {kind} in {format} format"
        raise LineError(text.line, numerals.miscount(subject, len(names), ", ".join(names), line))
    try:
        sizes = [numerals.whole(*pair, 0, INT64_MAX) for pair in zip(words, names, strict=True)]
    except ValueError as error:
        raise LineError(text.line, str(error)) from None

    shape = tuple(sizes[: len(AXES[kind])])
    if symmetry != "general" and shape[0] != shape[1]:
        raise LineError(text.line, f"a {symmetry} matrix must be square, but the shape is {shape}")
    if format == "coordinate":
        entries = sizes[-1]
    elif symmetry == "general":
        entries = math.prod(shape)
    else:
        entries = math.comb(shape[0] + (symmetry != "skew-symmetric"), 2)
    if entries > INT64_MAX:
        raise LineError(text.line, f"no file can hold an array of shape {shape}")
    return Header(format, field, symmetry, shape, entries, text.line)


def header_of(shape: Shape, dtype: np.dtype, entries: int) -> bytes:
    """The banner and the size line of a general coordinate file."""
    kind = "matrix" if len(shape) == 2 else "vector"
    field = "integer" if dtype.kind in "biu" else "complex" if dtype.kind == "c" else "real"
    sizes = " ".join(map(str, (*shape, entries)))
    return f"%%MatrixMarket {kind} coordinate {field} general\n{sizes}\n".encode()


def _banner(text: Text) -> tuple[str, str, str, str]:
    line = _find_banner(text)
    words = numerals.fields(line.lstrip(b" \t%"))[1:]
    if len(words) != 4:
        raise LineError(
            text.line,
            f"the banner must give the object, format, field and symmetry, as in {EXAMPLE}, "
            f"but it gives {quoted(b' '.join(words))}",
        )

    def choice(word: bytes, name: str, known: Collection[str]) -> str:
        if (lowered := word.decode(errors="replace").lower()) not in known:
            cause = f"the {name} is {quoted(word)}, but it must be one of {', '.join(known)}"
            raise LineError(text.line, cause)
        return lowered

    kind, format = choice(words[0], "object", AXES), choice(words[1], "format", FORMATS)
    field = FIELDS[choice(words[2], "field", FIELDS)]
    symmetry = choice(words[3], "symmetry", SYMMETRIES)
    if kind == "vector" and symmetry != "general":
        raise LineError(text.line, f"a vector cannot be {symmetry}")
    if field == "pattern" and format == "array":
        raise LineError(text.line, "a pattern has no values, so it must be in coordinate format")
    if field == "pattern" and symmetry == "skew-symmetric":
        raise LineError(text.line, "a pattern has no signs, so it cannot be skew-symmetric")
    return kind, format, field, symmetry


def _find_banner(text: Text) -> bytes:
    """The line of the banner. Only blank lines and comments may come before it."""
    first = None
    for line in text:
        if _BANNER.match(line):
            return line
        if first is None and line.strip():
            first = text.line, f"the file starts with {quoted(line)}"
        if is_filled(line):
            break
    number, problem = first or (1, "the file is empty")
    raise LineError(number, f"expected a banner such as {EXAMPLE} in ASCII or UTF-8, but {problem}")
