"""Host memory: refusing what cannot fit, and recycling large blocks.

The system hands a large block out as untouched pages, and faulting those in can take longer than
the kernel that fills them. So a block whose array has been dropped is used again.
"""

import math
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsa.host.limits import free_memory
from sparsa.tuning import SMALLEST_BLOCK, SMALLEST_MAPPED

ALIGNMENT = 64  # a cache line, so that no vector store touches two
APART = 256  # bytes: a core also fetches the lines next to those that it uses
KEPT_BYTES = 1 << 29  # the most that may lie idle
KEPT_BLOCKS = 48
UNCHECKED_BYTES = 1 << 28  # asking the system takes longer than filling less than this


class _Block(NamedTuple):
    size: int
    memory: memoryview
    lent: weakref.ref[np.ndarray]  # the array that was last made from it


# Oldest first. A thread owns a block once it has removed it, which is atomic, so there is no lock.
_blocks: dict[int, _Block] = {}


def require(size: int, what: str) -> None:
    """Raise `MemoryError` unless `size` more bytes, for `what`, would fit in memory."""
    if size > UNCHECKED_BYTES and size > free_memory():
        release_memory()
        if size > (available := free_memory()):
            raise MemoryError(
                f"{what} needs {size / 2**30:,.1f} GiB ({size:,} bytes), "
                f"but only {available / 2**30:,.1f} GiB of memory is available"
            )


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`np.empty`, checked and, where large, aligned and recycled."""
    count = math.prod(shape)
    size = count * dtype.itemsize
    if size < SMALLEST_BLOCK:
        return np.empty(shape, dtype)
    most = size + size // 4
    for block in reversed([*_blocks.values()]):
        fits, memory = size <= block.size <= most and block.lent() is None, block.memory
        if fits and _blocks.pop(id(memory), None) is block:
            break
    else:
        _make_room(size)
        if size > UNCHECKED_BYTES:  # naming a dtype is slow
            require(size, f"an array of shape {shape} and dtype {dtype}")
        raw = np.empty(size + ALIGNMENT, np.uint8)
        memory = raw.data[-raw.ctypes.data % ALIGNMENT :]
    # Through a memoryview, so that every view of the result refers to `array` itself.
    array = np.frombuffer(memory, dtype, count)
    if size <= KEPT_BYTES:
        _blocks[id(memory)] = _Block(len(memory), memory, weakref.ref(array))
    return array.reshape(shape)


def allocator(size: int, aligned: bool = True) -> Callable[[tuple[int, ...], np.dtype], np.ndarray]:
    """`empty` for arrays of `size` bytes, without its cost where they are small."""
    return np.empty if size < (SMALLEST_BLOCK if aligned else SMALLEST_MAPPED) else empty


def scratch(threads: int, length: int, dtype: np.dtype, zeroed: bool = False) -> np.ndarray:
    """At least `length` elements for each thread, far enough apart to share no cache line."""
    size = dtype.itemsize
    shape = threads, (length + 2 * APART // size) & -(ALIGNMENT // size)
    if threads * length * size < SMALLEST_BLOCK:
        return np.zeros(shape, dtype) if zeroed else np.empty(shape, dtype)
    array = empty(shape, dtype)
    if zeroed:
        array.fill(0)
    return array


def owns_memory(array: np.ndarray) -> bool:
    """Whether the memory of `array` can be reached through that array alone."""
    return array.flags.owndata or any(block.lent() is array for block in [*_blocks.values()])


def release_memory() -> None:
    """Give the idle memory that sparsa keeps for reuse back to the system.

    Large blocks whose arrays have been dropped are kept for later results, up to 512 MiB in all.

    Examples
    --------
    >>> import sparsa
    >>> sparsa.release_memory()
    """
    _blocks.clear()


def _make_room(size: int) -> None:
    blocks = _blocks.copy()
    size += sum(block.size for block in blocks.values())
    for key, block in blocks.items():
        if size <= KEPT_BYTES and len(_blocks) < KEPT_BLOCKS:
            break
        _blocks.pop(key, None)
        size -= block.size
