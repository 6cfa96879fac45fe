"""Which lines of the compiled kernels have run. Coverage.py sees only the interpreter.

Numba's lowering is wrapped, so that the machine code for each line also sets a byte for that line,
and each branch sets one for the way that it goes.
"""

import functools
import re
import zlib
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils, lowering, types
from numba.core.ir import Assign, Var
from thresholds import PACKAGE

FOLDERS = [PACKAGE / "backends" / "cpu" / name for name in ("kernels", "simd", "text")]
FILES = sorted(str(path) for folder in FOLDERS for path in folder.rglob("*.py"))
RAN, WAS_FALSE, WAS_TRUE = range(3)
MARKS = np.zeros(
    (len(FILES), max(Path(file).read_text().count("\n") for file in FILES) + 1, 3), "u1"
)

_SYMBOL = "sparsa_test_marks"
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)


def install():
    """Have all kernels that are compiled from now on set `MARKS`."""
    from sparsa import tuning

    # The key of the compile cache takes in this module's constants, so marked code is kept apart.
    tuning.MARKED_BY = zlib.crc32(Path(__file__).read_bytes())
    llvm.add_symbol(_SYMBOL, MARKS.ctypes.data)
    lowering.Lower.lower_inst = functools.partialmethod(_marking, lowering.Lower.lower_inst)


def _marking(lower, lower_inst, instruction):
    place, builder = instruction.loc, lower.builder
    assigns = isinstance(instruction, Assign)
    # Numba puts copies between variables at the ends of blocks, under the lines of other blocks.
    if place.filename not in FILES or (assigns and isinstance(instruction.value, Var)):
        return lower_inst(lower, instruction)
    first = FILES.index(place.filename) * MARKS.strides[0] + place.line * MARKS.strides[1]
    if getattr(lower, "last_marked", None) != (builder.block, first):
        lower.last_marked = builder.block, first
        _set(builder, _WORD(first + RAN))
    lower_inst(lower, instruction)
    # The condition of a branch stays even if the branch is decided on compiling, and is removed.
    if assigns and re.fullmatch(r"\$\d*pred\d*", name := instruction.target.name):
        truth = lower.context.cast(builder, lower.loadvar(name), lower.typeof(name), types.boolean)
        _set(builder, builder.select(truth, _WORD(first + WAS_TRUE), _WORD(first + WAS_FALSE)))
    return None


def _set(builder, offset):
    symbol = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_WORD, []), _SYMBOL)
    address = builder.add(builder.ptrtoint(symbol, _WORD), offset)
    builder.store(_BYTE(1), builder.inttoptr(address, _BYTE.as_pointer()))
