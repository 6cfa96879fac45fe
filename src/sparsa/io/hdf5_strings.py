"""A guard against damaged strings of variable length in an HDF5 file.

Such a string lies in a global heap, and its attribute states its length. The HDF5 library loops
for ever on a damaged heap, and fills as much memory as the attribute claims. It offers no way to
look at either first, so the guard inspects the bytes that the library asks for.
"""

import contextlib
import re
import struct
from collections.abc import Iterator
from typing import Any

HEAP_SIGNATURE = b"GCOL\1"
# The number and size of an object in a heap. The header of the heap has its size at the same place.
HEAP_OBJECT = struct.Struct("<H6xQ")
# An attribute's version and the sizes of its name, type and shape. Those follow, and then its data.
ATTRIBUTE = rb"(?s)([\1-\3]).(%b)(..)(..).?(?=%b)"


class StringGuard:
    """A wrapper around `file`, which is handed to `h5py.File` in its place."""

    def __init__(self, file: Any) -> None:
        self._file, self._checking = file, False
        self._reads: list[tuple[int, int]] = []  # the offset and size of each
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    def readinto(self, buffer: Any) -> int:
        """The method through which the library reads."""
        start, count = self.tell(), self._file.readinto(buffer)
        self._reads.append((start, count))
        if self._checking and bytes(memoryview(buffer)[: len(HEAP_SIGNATURE)]) == HEAP_SIGNATURE:
            self._check_heap(start)
        return count

    @contextlib.contextmanager
    def checking_heaps(self) -> Iterator[None]:
        """Check each heap that is read meanwhile. Read no dataset then: it may look like a heap."""
        self._checking = True
        try:
            yield
        finally:
            self._checking = False

    def claimed_lengths(self, name: str) -> Iterator[int]:
        """The length stated by each attribute called `name` in the bytes that were read so far."""
        name_fields = (len(name) + 1).to_bytes(2, "little"), name.encode()
        pattern = re.compile(ATTRIBUTE % tuple(map(re.escape, name_fields)))
        for start, count in self._reads:
            self.seek(start)
            # An attribute may straddle the end of a read, so the search goes a little further.
            for match in pattern.finditer(self.read(count + len(name) + 16)):
                sizes = [int.from_bytes(size, "little") for size in match.groups()[1:]]
                padding = sum(-size % 8 for size in sizes) if match[1] == b"\1" else 0
                self.seek(start + match.end() + sum(sizes) + padding)
                yield int.from_bytes(self.read(4), "little")

    def _check_heap(self, start: int) -> None:
        """Raise unless the objects of the heap at `start` follow each other up to its end."""

        def header(at: int) -> tuple[int, int]:
            self.seek(start + at)
            return HEAP_OBJECT.unpack(self.read(HEAP_OBJECT.size))

        at, (_, end) = HEAP_OBJECT.size, header(0)
        while at + HEAP_OBJECT.size <= end:
            number, size = header(at)
            # Object 0 is the free space, whose size includes its header. The others are padded.
            size += HEAP_OBJECT.size + -size % 8 if number else 0
            if not 0 < size <= end - at:
                raise ValueError("its heap of strings is damaged")
            at += size
