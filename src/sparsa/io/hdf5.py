"""Strings and vectors at the root of an HDF5 file.

The HDF5 library trusts a file further than sparsa may: it follows links to other files, makes up
what was never written, and crashes or hangs on some damage. That is ruled out here beforehand.
"""

import contextlib
import re
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np

from sparsa import tuning
from sparsa.host import extras, memory
from sparsa.host.threads import get_num_threads
from sparsa.io import hdf5_filters
from sparsa.io.compression import check_inflation
from sparsa.io.progress import Progress

with extras.needed("hdf5", "Binsparse"):
    import h5py
    from h5py import h5t
    from h5py._objects import phil  # h5py's lock, which its calls on single chunks do not take

HEAP = b"GCOL\1"  # starts a global heap, which holds the strings of no fixed length
HEAP_OBJECT = struct.Struct("<H6xQ")  # its number and size; the heap's own header is as long
# An attribute's version, and the sizes of its name, type and shape. Those follow, then its data.
ATTRIBUTE = rb"(?s)([\1-\3]).(%b)(..)(..).?(?=%b)"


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
        if found.get_type().is_variable_str():
            if (length := max(self._file.string_lengths(name), default=None)) is None:
                raise ValueError(f"the attribute {name!r} is damaged")
            if length > self.size:
                raise ValueError(f"the attribute {name!r} claims to have {length:,} bytes")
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
            whole = self._checked_chunks(found, name) * found.chunks[0] >= found.size
        else:
            whole = found.nbytes <= min(found.id.get_storage_size(), self.size)
        if not whole:
            raise ValueError(f"{name} should have {found.size} items, but not all were written")
        return found

    def _checked_chunks(self, dataset: h5py.Dataset, name: str) -> int:
        """How many chunks were written. Each can then be fetched, whatever its bytes are."""
        filters, itemsize = _filters(dataset), dataset.id.get_type().get_size()
        hdf5_filters.check(filters, name, itemsize)
        size, chunks = dataset.chunks[0] * itemsize, list[Any]()
        if hasattr(dataset.id, "chunk_iter"):
            dataset.id.chunk_iter(chunks.append)
        else:  # before HDF5 1.10.10 and 1.12.3, each chunk takes a search from the start
            chunks += map(dataset.id.get_chunk_info, range(dataset.id.get_num_chunks()))
        check_inflation(self.size, len(chunks) * size)
        for chunk in chunks:
            if chunk.size > self.size or (not filters and chunk.size != size):
                raise ValueError(f"a chunk of {name} is damaged: it claims {chunk.size:,} bytes")
        return len(chunks)


def items_of(dataset: h5py.Dataset, progress: Progress) -> np.ndarray:
    """The numbers in a `Root.vector`, in this machine's byte order."""
    dtype = dataset.dtype.newbyteorder("=")
    if dataset.nbytes <= tuning.FILE_PART_BYTES and not dataset.chunks:
        progress.add(dataset.nbytes)
        return dataset[:].astype(dtype, copy=False)
    items = memory.empty(dataset.shape, dtype)
    if dataset.chunks:
        _read_chunks(dataset, items, progress)
        return items
    for part in _parts(items):
        dataset.read_direct(items, part, part)
        progress.add(items[part].nbytes)
    return items


def write(
    file: BinaryIO, strings: dict[str, str], vectors: dict[str, np.ndarray], progress: Progress
) -> None:
    """A file with these attributes and datasets at its root."""
    progress.total = sum(items.nbytes for items in vectors.values())
    with h5py.File(file, "w") as group:
        group.attrs.update(strings)
        for name, items in vectors.items():
            if items.nbytes <= tuning.FILE_PART_BYTES:
                group.create_dataset(name, data=items)
                progress.add(items.nbytes)
                continue
            dataset = group.create_dataset(name, items.shape, items.dtype)
            for part in _parts(items):
                dataset[part] = items[part]
                progress.add(items[part].nbytes)


def _parts(items: np.ndarray) -> Iterator[slice]:
    """Enough for a progress bar. Each call of h5py costs as much as a few hundred kilobytes."""
    part = tuning.FILE_PART_BYTES
    step = max(part, min(items.nbytes // 4, 16 * part)) // items.itemsize
    return (slice(start, start + step) for start in range(0, len(items), step))


def _filters(dataset: h5py.Dataset) -> list[hdf5_filters.Filter]:
    settings = dataset.id.get_create_plist()
    return [hdf5_filters.Filter(*settings.get_filter(k)) for k in range(settings.get_nfilters())]


def _read_chunks(dataset: h5py.Dataset, items: np.ndarray, progress: Progress) -> None:
    """Fill `items`, several chunks at once. The library only fetches their bytes."""
    filters, (length,), dtype = _filters(dataset), dataset.chunks, dataset.dtype
    stored, plain = dataset.id.get_type(), h5t.py_create(dtype, logical=True)
    size, unusual = length * stored.get_size(), stored != plain
    only_shuffled = [step.code for step in filters] == [hdf5_filters.SHUFFLE]

    def read(start: int) -> None:
        out = items[start : start + length]
        with phil:
            skipped, raw = dataset.id.read_direct_chunk((start,))
        applied = [step for k, step in enumerate(filters) if not skipped >> k & 1]
        try:
            data = hdf5_filters.undone(applied, raw, size)
        except ValueError as error:
            cause = f"the chunk of {dataset.name} at {start} is damaged: {error}"
            raise ValueError(cause) from None
        if only_shuffled and len(out) < length:
            # A file may leave its last chunk unfiltered, and only the library can tell.
            out[:] = dataset[start:]
            return
        if unusual:  # such as integers with unused bits. They are converted in place.
            data = np.resize(data, max(size, length * dtype.itemsize))
            h5t.convert(stored, plain, length, data)
        out[:] = np.frombuffer(data, dtype, len(out))

    def read_some(starts: range) -> int:
        for start in starts:
            read(start)
        return items[starts[0] : starts[-1] + length].nbytes

    starts, step = range(0, len(items), length), tuning.FILE_PART_BYTES // size + 1
    parts = [starts[k : k + step] for k in range(0, len(starts), step)]
    with ThreadPoolExecutor(get_num_threads()) as pool:
        for done in (pool.map if filters and len(parts) > 1 else map)(read_some, parts):
            progress.add(done)


class _Watched:
    """The file as HDF5 reads it.

    It would walk a damaged global heap without end, and fill as much memory as a string claims.
    """

    def __init__(self, file: Any) -> None:
        self._file, self._checking = file, False
        self._seen: list[tuple[int, int]] = []  # where each read started, and its size
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    @contextlib.contextmanager
    def checking_heaps(self) -> Iterator[None]:
        """Not while numbers are read, which may happen to start as a heap does."""
        self._checking = True
        try:
            yield
        finally:
            self._checking = False

    def string_lengths(self, name: str) -> Iterator[int]:
        """What the attributes called `name` claim, in the parts that have been read so far."""
        known = (len(name) + 1).to_bytes(2, "little"), name.encode()
        pattern = re.compile(ATTRIBUTE % tuple(map(re.escape, known)))
        for start, count in self._seen:
            self.seek(start)
            for found in pattern.finditer(self.read(count + len(name) + 16)):  # or across its end
                sizes = [int.from_bytes(size, "little") for size in found.groups()[1:]]
                padding = sum(-size % 8 for size in sizes) if found[1] == b"\1" else 0
                self.seek(start + found.end() + sum(sizes) + padding)
                yield int.from_bytes(self.read(4), "little")

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), self._file.readinto(buffer)
        self._seen.append((start, count))
        if self._checking and bytes(memoryview(buffer)[: len(HEAP)]) == HEAP:
            self._check_heap(start)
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
