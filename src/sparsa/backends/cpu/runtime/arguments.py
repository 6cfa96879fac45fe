"""Compiled code that reads a kernel's arguments from Python's objects and finds its entry point."""

from typing import Any

from sparsa.backends.cpu.runtime import objects
from sparsa.backends.cpu.runtime.fields import viewer
from sparsa.backends.cpu.runtime.objects import C_CONTIGUOUS, IS_TUPLE, TUPLE_ITEMS
from sparsa.backends.cpu.runtime.private import inline
from sparsa.backends.cpu.runtime.words import invoke, read_word, stack, write_word

MAX_ARGUMENTS = 96  # records and their fields included
WORDS_BYTES = 16 * MAX_ARGUMENTS
_LIST_BYTES = 8 * MAX_ARGUMENTS + 8

object_at = viewer("object", type=objects.OBJECT_TYPE)
tuple_at = viewer("tuple", length=objects.TUPLE_LENGTH)
dtype_at = viewer("dtype", identity=objects.DTYPE_IDENTITY, itemsize=objects.DTYPE_ITEMSIZE)
array_at = viewer(
    "array",
    ints=("rank", "flags"),
    data=objects.ARRAY_DATA,
    rank=objects.ARRAY_RANK,
    shape=objects.ARRAY_SHAPE,
    dtype=objects.ARRAY_DTYPE,
    flags=objects.ARRAY_FLAGS,
)


@inline
def unpack(team: Any, kernel: Any, argv: int, argc: int, words: int) -> int:
    """Write the `argc` objects at `argv` into `words`, and return the entry point for their types.

    The key of an entry point has a word for each argument and field: the dtype of an array, the
    class of an integer or a record, or the address of a constant. Returns 0 after an exception.
    """
    queue, codes = stack(_LIST_BYTES), stack(_LIST_BYTES)
    for k in range(argc):
        write_word(queue, k, read_word(argv, k))
    k, count = 0, argc
    while k < count:
        argument = read_word(queue, k)
        code = object_at(argument).type
        if code == team.array_type:
            array, size = array_at(argument), 1
            for axis in range(array.rank):
                size *= read_word(array.shape, axis)
            write_word(words, 2 * k, array.data)
            write_word(words, 2 * k + 1, size)
            code = dtype_at(array.dtype).identity * (array.flags & C_CONTIGUOUS)
        elif code == team.int_type:
            write_word(words, 2 * k, invoke("PyLong_AsLongLong", (argument,)))
        elif invoke("PyType_GetFlags", (code,)) & IS_TUPLE:
            # The fields of a record join the end of the queue.
            for field in range(min(tuple_at(argument).length, MAX_ARGUMENTS - count)):
                write_word(queue, count, read_word(argument + TUPLE_ITEMS, field))
                count += 1
        else:
            code = argument
        write_word(codes, k, code)
        k += 1

    key = invoke("PyBytes_FromStringAndSize", (codes, 8 * count))
    if key == 0:
        return 0
    entry = invoke("PyDict_GetItem", (kernel.entries, key))
    if entry == 0:
        write_word(queue, 0, key)
        for position in range(argc):
            write_word(queue, position + 1, read_word(argv, position))
        entry = invoke("PyObject_Vectorcall", (kernel.specialise, queue, argc + 1, 0))
        invoke("Py_DecRef", (entry,))  # `kernel.entries` holds it
    invoke("Py_DecRef", (key,))
    return invoke("PyLong_AsLongLong", (entry,)) if entry else 0
