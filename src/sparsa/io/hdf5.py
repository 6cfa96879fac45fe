"""Strings and vectors at the root of an HDF5 file.

The HDF5 library trusts a file further than sparsa may: it follows links to other files, makes up
what was never written, and crashes or hangs on some damage. That is ruled out here beforehand.
"""

import contextlib
import struct
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np

from sparsa import extras
from sparsa.backends.cpu import memory
from sparsa.backends.cpu.threads import get_num_threads
from sparsa.io.binary import BYTES_PER_PART
from sparsa.io.compression import check_inflation
from sparsa.io.progress import Progress

with extras.needed("hdf5", "Binsparse"):
    import h5py
    from h5py import h5t, h5z
    from h5py._objects import phil  # h5py's lock, which its calls on single chunks do not take

SHUFFLE, DEFLATE, CHECKSUM = h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE, h5z.FILTER_FLETCHER32
BOUNDED = (SHUFFLE, CHECKSUM, h5z.FILTER_NBIT, h5z.FILTER_SCALEOFFSET)  # by the size of a chunk
CHECKSUM_BYTES = 4
HEAP = b"GCOL\1"  # starts a global heap, which holds the strings of no fixed length
HEAP_OBJECT = struct.Struct("<H6xQ")  # its number and size; the heap's own header is as long


class Root(contextlib.AbstractContextManager["Root"]):
    """The root group of `file`, which has `size` bytes."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.size, self._file = size, _Watched(file)
        self._group = h5py.File(self._file, "r")

    def __exit__(self, *error: object) -> None:
        self._group.close()

    def names(self) -> list[str]:
        """Those of its members."""
        return list(self._group)

    def string(self, name: str) -> str | bytes:
        """The attribute called `name`."""
        if name not in (attributes := self._group.attrs):
            raise ValueError(f"its root has no attribute {name!r}, and holds {self.names()}")
        found = attributes.get_id(name)
        if found.get_type().get_class() != h5t.STRING or found.shape != ():
            raise ValueError(f"the attribute {name!r} must be one string")
        with self._file.checking_heaps():
            return attributes[name]

    def vector(self, name: str) -> h5py.Dataset:
        """The dataset called `name`, which must lie in this file, whole."""
        if not isinstance(self._group.get(name, getlink=True), h5py.HardLink) or "/" in name:
            raise ValueError(f"there is no dataset {name!r} of its own among {self.names()}")
        with self._file.checking_heaps():
            found = self._group[name]
        if not isinstance(found, h5py.Dataset) or found.ndim != 1:
            raise ValueError(f"{name} must be a dataset with one axis")
        if found.id.get_type().get_class() not in (h5t.INTEGER, h5t.FLOAT, h5t.ENUM):
            raise ValueError(f"{name} must hold real numbers")
        if found.external or found.is_virtual:
            raise ValueError(f"{name} is kept in other files, which are never opened")
        if found.chunks:
            written = found.id.get_num_chunks() * found.chunks[0]
            whole = written >= found.size
            check_inflation(self.size, written * found.dtype.itemsize)
            # Each may inflate a chunk past its size, and several would multiply that.
            if (count := sum(code not in BOUNDED for code in _filters(found))) > 1:
                raise ValueError(f"{name} is compressed {count} times over, but the limit is once")
        else:
            whole = found.nbytes <= min(found.id.get_storage_size(), self.size)
        if not whole:
            raise ValueError(f"{name} should have {found.size} items, but not all were written")
        return found


def items_of(dataset: h5py.Dataset, progress: Progress) -> np.ndarray:
    """The numbers in a `Root.vector`, in this machine's byte order."""
    dtype, codes = dataset.dtype.newbyteorder("="), _filters(dataset) if dataset.chunks else []
    if dataset.nbytes <= BYTES_PER_PART and not codes:
        progress.add(dataset.nbytes)
        return dataset[:].astype(dtype, copy=False)
    items = memory.empty(dataset.shape, dtype)

    def read(part: slice) -> int:
        if not codes or not _inflate(dataset, codes, part.start, items[part]):
            dataset.read_direct(items, part, part)
        return items[part].nbytes

    parts = _chunks(dataset) if codes else _parts(items)
    with ThreadPoolExecutor(get_num_threads()) as pool:
        for size in (pool.map if codes and items.nbytes > BYTES_PER_PART else map)(read, parts):
            progress.add(size)
    return items


def write(
    file: BinaryIO, strings: dict[str, str], vectors: dict[str, np.ndarray], progress: Progress
) -> None:
    """A file with these attributes and datasets at its root."""
    progress.total = sum(items.nbytes for items in vectors.values())
    with h5py.File(file, "w") as group:
        group.attrs.update(strings)
        for name, items in vectors.items():
            if items.nbytes <= BYTES_PER_PART:
                group.create_dataset(name, data=items)
                progress.add(items.nbytes)
                continue
            dataset = group.create_dataset(name, items.shape, items.dtype)
            for part in _parts(items):
                dataset[part] = items[part]
                progress.add(items[part].nbytes)


def _parts(items: np.ndarray) -> Iterator[slice]:
    """Enough for a progress bar. Each call of h5py costs as much as a few hundred kilobytes."""
    step = max(BYTES_PER_PART, min(items.nbytes // 4, 16 * BYTES_PER_PART)) // items.itemsize
    return (slice(start, start + step) for start in range(0, len(items), step))


def _chunks(dataset: h5py.Dataset) -> Iterator[slice]:
    return (part for (part,) in dataset.iter_chunks()) if dataset.size else iter(())


def _filters(dataset: h5py.Dataset) -> list[int]:
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(k)[0] for k in range(settings.get_nfilters())]


def _inflate(dataset: h5py.Dataset, codes: list[int], start: int, out: np.ndarray) -> bool:
    """Check the size of the chunk at `start`, since HDF5 reads past the end of a short one.

    Where that leaves little to do, also put its items in `out`. The result tells whether it did.
    """
    with phil:
        skipped, data = dataset.id.read_direct_chunk((start,))
    applied = [code for k, code in enumerate(codes) if not skipped >> k & 1]
    if not {*applied} <= {SHUFFLE, DEFLATE, CHECKSUM}:
        return False
    dtype = dataset.dtype
    size = dataset.chunks[0] * dtype.itemsize
    for code in reversed(applied):
        if code == CHECKSUM:
            data = data[:-CHECKSUM_BYTES]
        elif code == DEFLATE:
            stream = zlib.decompressobj()
            data = stream.decompress(data, size + CHECKSUM_BYTES + 1)
            data = data if stream.eof else b""
    if len(data) != size:
        raise ValueError(f"the chunk of {dataset.name} at {start} does not have {size:,} bytes")
    plain = dataset.id.get_type() == h5t.py_create(dtype, logical=True)
    if not plain or applied not in ([DEFLATE], [SHUFFLE, DEFLATE]):
        return False
    if SHUFFLE in applied:  # the first byte of every item, then the second, and so on
        data = np.stack([*np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)], axis=1)
    out[:] = np.frombuffer(data, dtype, len(out))
    return True


class _Watched:
    """The file as HDF5 reads it. It would walk a damaged global heap without end."""

    def __init__(self, file: Any) -> None:
        self._file, self._checking = file, False
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    @contextlib.contextmanager
    def checking_heaps(self) -> Iterator[None]:
        """Not while numbers are read, which may happen to start as a heap does."""
        self._checking = True
        try:
            yield
        finally:
            self._checking = False

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        if self._checking and bytes(memoryview(buffer)[: len(HEAP)]) == HEAP:
            self._check_heap(self.tell() - count)
        return count

    def _check_heap(self, start: int) -> None:
        def header(at: int) -> tuple[int, int]:
            self.seek(start + at)
            return HEAP_OBJECT.unpack(self.read(HEAP_OBJECT.size))

        at, (_, end) = HEAP_OBJECT.size, header(0)
        while at + HEAP_OBJECT.size <= end:
            number, size = header(at)
            # Number 0 is the free space, whose size counts its header. Others are padded.
            size += HEAP_OBJECT.size + -size % 8 if number else 0
            if not 0 < size <= end - at:
                raise ValueError("its heap of strings is damaged")
            at += size
