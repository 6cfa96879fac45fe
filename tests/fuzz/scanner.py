"""The target for the compiled text parser.

Machine code reports no coverage, so each input also goes through the kernel's own source as plain
Python. Both must write the same words, and those must be what `sparsa.io.numerals` makes of a line.
"""

import gc
from types import FunctionType

import numpy as np

WORD = 2**64
PIECES = 2
LINES = [
    b"1 2 2.5D+02\r\n% note\n\n\t3 +4 -.5e-3 # note\r",
    b"1e+01 9007199254740993 1.7976931348623158e308\n",
    b"200 -9223372036854775807 2.2250738585072014e-308\n",
    b"1.0 0e99 0.500000000000000166533453693773481063544750213623046875\n",
]


class Cells(list):
    """A kernel's array, in which a negative index is out of bounds as well."""

    def __getitem__(self, p):
        assert p >= 0
        return super().__getitem__(p)

    def __setitem__(self, p, number):
        assert p >= 0
        super().__setitem__(p, signed(number))


def signed(number):
    return (number + WORD // 2) % WORD - WORD // 2


def wide_product(word, high, low):
    total = word % WORD * (high % WORD * WORD + low % WORD) >> 65
    return total >> 64, signed(total)


def uncompiled(module, name, **replaced):
    """A copy of the function from which `module.name` is compiled, with some globals `replaced`."""
    functions = (f for f in gc.get_objects() if type(f) is FunctionType)
    source = next(f for f in functions if f.__globals__ is vars(module) and f.__name__ == name)
    return FunctionType(source.__code__, vars(module) | replaced | {"__name__": "uncompiled"})


class Scanner:
    """The first byte chooses the columns, and the rest is text."""

    def __init__(self, folder):
        from sparsa.backends.cpu.text import rounding, scanning
        from sparsa.io import numerals

        nearest = uncompiled(
            rounding,
            "nearest_float",
            wide_product=wide_product,
            _leading_zeros=lambda word: 64 - word.bit_length(),
        )
        self.source = uncompiled(scanning, "_scan", nearest_float=nearest)
        self.kernel, self.scan, self.fields = scanning._scan, scanning.scan, numerals.fields
        scanning._scan, scanning.threads_for = self.both, lambda work: PIECES
        self.rules = {
            200: lambda word: numerals.whole(word, "", 1, 200) - 1,
            2**63 - 1: lambda word: numerals.whole(word, "", 1, 2**63 - 1) - 1,
            scanning.INTEGER: lambda word: numerals.whole(word, "", -(2**63), 2**63 - 1),
            scanning.REAL: lambda word: np.float64(numerals.real(word, "")).view(np.int64),
            scanning.NUMBER: lambda word: np.float64(numerals.unrounded(word, "")).view(np.int64),
        }
        self.columns = [[200, scanning.INTEGER, scanning.REAL], *([kind] for kind in self.rules)]

    def seeds(self):
        for line in LINES:
            yield b"\0" + line
            for k in range(1, len(self.columns)):
                yield bytes([k]) + line.replace(b" ", b"\n")

    def both(self, count, weights, work, *arguments, threads):
        written = arguments[-3:]
        for array in written:
            array.fill(0)
        cells = [x if type(x) is int else Cells(x.ravel().tolist()) for x in arguments]
        self.source(0, count, 0, *cells)
        self.kernel(count, weights, work, *arguments, threads=1)
        assert [array.ravel().tolist() for array in written] == cells[-3:]

    def run(self, data):
        kinds, text = self.columns[sum(data[:1]) % len(self.columns)], data[1:] + b"\n"
        pieces, lines = self.scan(text, kinds), text.splitlines()
        rows = filter(None, map(self.fields, lines))
        for words, deferred, _ in pieces:
            for p, parsed in enumerate(words.tolist()):
                fields = next(rows)
                if p not in deferred:
                    assert parsed == [self.rules[k](f) for k, f in zip(kinds, fields, strict=True)]
                elif len(fields) < len(kinds):
                    return  # the reader stops here, and later rows may be missing
        assert next(rows, None) is None and sum(piece.lines for piece in pieces) == len(lines)

    check = run
