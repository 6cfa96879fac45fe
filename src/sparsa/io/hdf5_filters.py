"""The filters that a chunk of an HDF5 dataset has been through, undone.

The library does not check how many bytes its own filters give, and reads past the end of too few.
"""

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sparsa.host.loading import building

GZIP, SHUFFLE, FLETCHER32, LZF = 1, 2, 3, 32000  # as HDF5 numbers them
CHECKSUM_BYTES = 4
MODULUS = 0xFFFF  # of Fletcher's two sums


class Filter(NamedTuple):
    """As h5py describes one."""

    code: int
    flags: int
    parameters: tuple[int, ...]
    name: bytes


def check(filters: Sequence[Filter], name: str, itemsize: int) -> None:
    """Refuse the dataset called `name`, unless its `filters` can be undone."""
    for code, _, parameters, label in filters:
        if code not in (GZIP, SHUFFLE, FLETCHER32, LZF):
            raise ValueError(
                f"{name} has the filter {label.decode(errors='replace')!r:.60} (number {code}), "
                "but only gzip, lzf, shuffle and fletcher32 are read; if you trust the file, "
                "convert it with: h5repack -f NONE old.h5 new.h5"
            )
        if code == SHUFFLE and parameters != (itemsize,):
            raise ValueError(f"{name} has items of {itemsize} bytes, but a shuffle of {parameters}")
    if (count := sum(step.code in (GZIP, LZF) for step in filters)) > 1:
        raise ValueError(f"{name} is compressed {count} times over, but the limit is once")


def undone(filters: Sequence[Filter], stored: bytes, size: int) -> np.ndarray:
    """The `size` bytes that went through `filters` and came out as `stored`."""
    data, most = np.frombuffer(stored, np.uint8), size + CHECKSUM_BYTES * len(filters)
    for step in reversed(filters):
        if step.code == SHUFFLE:
            data = _unshuffled(data, *step.parameters)
        elif step.code == FLETCHER32:
            data = _verified(data)
        else:
            data = (_gunzipped if step.code == GZIP else _lzf())(data, most)
    if len(data) != size:
        raise ValueError(f"it does not have {size:,} bytes")
    return data


def _gunzipped(data: np.ndarray, most: int) -> np.ndarray:
    stream = zlib.decompressobj()
    try:
        inflated = stream.decompress(data.data, most)
    except zlib.error as error:
        raise ValueError(error) from None
    return np.frombuffer(inflated if stream.eof else b"", np.uint8)


@functools.cache
def _lzf() -> Callable[[np.ndarray, int], np.ndarray]:
    """Only this filter needs Numba."""
    with building():
        from sparsa.backends.cpu.lzf import decompress
    return decompress


def _unshuffled(data: np.ndarray, itemsize: int) -> np.ndarray:
    """`data` has the first byte of every item, then the second, and so on, and then any rest."""
    out, whole = np.empty_like(data), len(data) - len(data) % itemsize
    for k, plane in enumerate(data[:whole].reshape(itemsize, -1)):
        out[k:whole:itemsize] = plane
    out[whole:] = data[whole:]
    return out


def _verified(data: np.ndarray) -> np.ndarray:
    """`data` less the two sums at its end: of its 16-bit words, and of their running totals."""
    data, given = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:].tobytes()
    words = np.append(data, np.zeros(len(data) % 2, np.uint8)).view(">u2")
    totals = np.cumsum(words, dtype=np.uint64)
    totals %= MODULUS
    sums = int(totals[-1:].sum()), int(totals.sum())
    second, first = divmod(int.from_bytes(given, "little"), 1 << 16)
    if (sums[0] - first) % MODULUS or (sums[1] - second) % MODULUS:
        raise ValueError("its checksum is wrong")
    return data
