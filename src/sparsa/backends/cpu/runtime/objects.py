"""Where compiled code finds the fields of Python's objects, and a check that they are there.

The offsets are from CPython's object.h and NumPy's ndarraytypes.h.
"""

import ctypes
import sys
from collections.abc import Iterator

import numpy as np

HEAD = object.__basicsize__
OBJECT_TYPE = HEAD - 8
TUPLE_LENGTH, TUPLE_ITEMS = HEAD, tuple.__basicsize__
IS_TUPLE = 1 << 26  # among the flags of a type
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE = HEAD, HEAD + 8, HEAD + 16
ARRAY_DTYPE, ARRAY_FLAGS = HEAD + 40, HEAD + 48
DTYPE_IDENTITY = HEAD + 8  # kind, character code, byte order and type number, in one word
DTYPE_ITEMSIZE = HEAD + 24
C_CONTIGUOUS = 1


def check() -> None:
    """Raise unless real objects have their fields at the offsets above."""
    if wrong := next((field for field, is_right in _findings() if not is_right), None):
        raise RuntimeError(
            f"sparsa's kernels read objects directly, but Python {sys.version.split()[0]} with "
            f"NumPy {np.__version__} does not store {wrong} as they expect; "
            "install a newer sparsa, or an older Python or NumPy"
        )


def _findings() -> Iterator[tuple[str, bool]]:
    """Each field, and whether it is right. Pointers are followed last, once that is safe."""
    yield "addresses", ctypes.sizeof(ctypes.c_void_p) == 8 and sys.byteorder == "little"
    whole = np.empty((2, 3, 5), np.int32)
    arrays = whole, whole[1, :, ::2], np.empty(7, ">c16"), np.empty(4, np.int64)[1:]
    yield "the type of an object", _word(id(arrays) + OBJECT_TYPE) == id(tuple)
    yield "the flags of a type", tuple.__flags__ & IS_TUPLE == IS_TUPLE
    yield "the length of a tuple", _word(id(arrays) + TUPLE_LENGTH) == 4
    yield "the items of a tuple", _words(id(arrays) + TUPLE_ITEMS, 4) == tuple(map(id, arrays))
    for x in arrays:
        yield "the type of an object", _word(id(x) + OBJECT_TYPE) == id(np.ndarray)
        yield "the data of an array", _word(id(x) + ARRAY_DATA) == x.ctypes.data
        yield "the rank of an array", _int(id(x) + ARRAY_RANK) == x.ndim
        yield "the dtype of an array", _word(id(x) + ARRAY_DTYPE) == id(x.dtype)
        flags = _int(id(x) + ARRAY_FLAGS)
        contiguous = flags & C_CONTIGUOUS == int(x.flags.c_contiguous)
        yield "the flags of an array", flags == x.flags.num and contiguous
        identity = id(x.dtype) + DTYPE_IDENTITY
        letters = (x.dtype.kind + x.dtype.char + x.dtype.byteorder).encode()
        yield "the kind of a dtype", ctypes.string_at(identity, 3) == letters
        yield "the number of a dtype", _int(identity + 4) == x.dtype.num
        yield "the item size of a dtype", _word(id(x.dtype) + DTYPE_ITEMSIZE) == x.itemsize
    for x in arrays:
        lengths = _word(id(x) + ARRAY_SHAPE)
        is_pointer = lengths >= 1 << 16 and not lengths % 8
        yield "the shape of an array", is_pointer and _words(lengths, x.ndim) == x.shape


def _words(address: int, count: int) -> tuple[int, ...]:
    return tuple((ctypes.c_uint64 * count).from_address(address))


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _int(address: int) -> int:
    return ctypes.c_int32.from_address(address).value
