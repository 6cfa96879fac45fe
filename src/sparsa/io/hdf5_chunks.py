"""Checking the sizes of a chunked HDF5 dataset before the library unpacks it.

The library does not check how many bytes its filters produce. If a chunk unpacks to too few, it
reads past their end, and so crashes or returns other memory of the process as numbers.
"""

import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

import h5py
from h5py import h5z

from sparsa.io.compression import check_inflation

CHECKSUM_BYTES = 4
REPACK = "if you trust the file, convert it with: h5repack -f NONE old.h5 new.h5"


def check_chunks(dataset: h5py.Dataset, file: BinaryIO, file_size: int) -> bool:
    """Raise if a chunk would unpack to the wrong size. Return whether all chunks were written."""
    filters, (length,) = _checked_filters(dataset), dataset.chunks
    size, chunks = length * dataset.id.get_type().get_size(), list[Any]()
    dataset.id.chunk_iter(chunks.append)
    check_inflation(file_size, len(chunks) * size)
    starts = range(0, dataset.size, length)
    if len(chunks) != len(starts):
        return False
    for start, chunk in zip(starts, chunks, strict=True):
        sound = chunk.chunk_offset == (start,) and chunk.byte_offset + chunk.size <= file_size
        if sound:
            file.seek(chunk.byte_offset)
            applied = [code for k, code in enumerate(filters) if not chunk.filter_mask >> k & 1]
            sound = _unpacks_to(size, file.read(chunk.size), applied)
        if not sound:
            raise ValueError(
                f"the chunk of {dataset.name} at {start} is damaged: "
                f"it does not unpack to {size:,} bytes"
            )
    return True


def _checked_filters(dataset: h5py.Dataset) -> list[int]:
    """The codes of the dataset's filters, in the order in which the writer applied them."""
    settings, codes = dataset.id.get_create_plist(), list[int]()
    for code, _, parameters, label in map(settings.get_filter, range(settings.get_nfilters())):
        subject = f"{dataset.name} has the filter {label.decode(errors='replace')!r:.60}"
        if code not in (*COMPRESSIONS, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32):
            known = "gzip, lzf, szip, shuffle and fletcher32"
            raise ValueError(f"{subject} (number {code}), but only {known} are read; {REPACK}")
        # Another filter would hide the compressed bytes, from which the size is found.
        if code != h5z.FILTER_FLETCHER32 and COMPRESSIONS.keys() & codes:
            raise ValueError(f"{subject} after compression, where only a checksum may be; {REPACK}")
        # A short szip stream shows only once it is unpacked, and a second filter would then crash.
        if code == h5z.FILTER_SZIP and codes:
            raise ValueError(f"{subject} after another filter, but it must be the first; {REPACK}")
        if not _are_valid(code, parameters, dataset.id.get_type().get_size()):
            raise ValueError(f"{subject} with the damaged parameters {parameters}")
        codes.append(code)
    return codes


def _are_valid(code: int, parameters: tuple[int, ...], itemsize: int) -> bool:
    """Whether a filter can work with these `parameters`. Those of the others do no harm."""
    if code == h5z.FILTER_SZIP and len(parameters) == 4:
        _, pixels_per_block, _, pixels_per_scanline = parameters
        return pixels_per_block in range(2, 33, 2) and 0 < pixels_per_scanline <= 4096
    return code != h5z.FILTER_SHUFFLE or parameters == (itemsize,)


def _unpacks_to(size: int, data: bytes, filters: list[int]) -> bool:
    """Whether undoing `filters` on `data` gives `size` bytes."""
    for k, code in enumerate(filters):
        if code in COMPRESSIONS:  # only checksums follow it
            stream = data[: max(len(data) - CHECKSUM_BYTES * len(filters[k + 1 :]), 0)]
            return COMPRESSIONS[code](stream, size)
        size += CHECKSUM_BYTES * (code == h5z.FILTER_FLETCHER32)
    return len(data) == size


def _gzip_has(stream: bytes, size: int) -> bool:
    """A deflate stream does not state its size, so it has to be inflated."""
    try:
        return len(zlib.decompressobj().decompress(stream, size + 1)) == size
    except zlib.error:
        return False


def _lzf_has(stream: bytes, size: int) -> bool:
    """An LZF stream is a series of literal runs and back references, which state their lengths."""
    p, end = 0, len(stream)
    while p + 1 < end:
        control = stream[p]
        if control < 32:  # a literal run
            size, p = size - control - 1, p + control + 2
        elif control < 224:  # a short reference
            size, p = size - (control >> 5) - 2, p + 2
        else:
            size, p = size - stream[p + 1] - 9, p + 3
    return size == 0 and p == end


def _szip_has(stream: bytes, size: int) -> bool:
    """An szip stream starts with its size."""
    return len(stream) > 4 and int.from_bytes(stream[:4], "little") == size


COMPRESSIONS: dict[int, Callable[[bytes, int], bool]] = {
    h5z.FILTER_DEFLATE: _gzip_has,
    h5z.FILTER_LZF: _lzf_has,
    h5z.FILTER_SZIP: _szip_has,
}
