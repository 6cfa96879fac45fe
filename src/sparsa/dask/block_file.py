"""One block of a Dask array as an `.npz` file, with a checksum of each array for the manifest."""

import os
import struct
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash

from sparsa.core.axes import Shape
from sparsa.core.tensor import SparseTensor
from sparsa.dask.tasks import respect_memory_limit
from sparsa.io import npz
from sparsa.io.atomic import replacing
from sparsa.io.binary import opened

# The fixed part of a member's header in a zip file. It ends with the lengths of two more fields.
LOCAL_HEADER = struct.Struct("<26xHH")


class Written(NamedTuple):
    """What the manifest needs to know about a block that a worker has written."""

    shape: Shape
    sparse_ndim: int
    fill: Any
    checksums: dict[str, str]


def write_block(path: Path, a: Any) -> Written:
    """Write `a` and wait until it is on the disk, since the older blocks will then be removed."""
    if not isinstance(a, SparseTensor):
        raise TypeError(
            f"save: a block is a {type(a).__name__}, not a sparse tensor; "
            "pass x.map_blocks(sparsa.asarray), or save a dense array with Dask's to_zarr"
        )
    members = npz.arrays_of(SparseTensor._from_parts(*a._parts(), a.fill_value))
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **members)
        file.flush()
        os.fsync(file.fileno())
    checksums = {name: _checksum(array) for name, array in members.items()}
    return Written(a.shape, a.sparse_ndim, a.fill_value, checksums)


def read_block(
    path: Path, shape: Shape, dtype: np.dtype, checksums: dict[str, str]
) -> SparseTensor:
    """The block in `path`, which must have this `shape` and `dtype` and these `checksums`."""
    respect_memory_limit()
    with opened(path) as file:
        a = npz.tensor_in(_BlockArchive(file, checksums))
        if (a.shape, a.dtype) != (shape, dtype):
            raise ValueError(f"it holds {a!r}, but the manifest says {shape} and {dtype}")
    return a


def _checksum(array: np.ndarray) -> str:
    """The XXH3 hash of the array's dtype, its shape, and its bytes in row-major order."""
    digest = xxhash.xxh3_64(f"{array.dtype.str} {array.shape}".encode())
    digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()


class _BlockArchive(npz.Archive):
    """An uncompressed archive whose arrays are verified by the manifest's `checksums`."""

    def __init__(self, file: BinaryIO, checksums: dict[str, str]) -> None:
        super().__init__(file)
        self._file, self._checksums = file, checksums
        if sorted(self.names) != sorted(checksums):
            raise ValueError(f"it holds {self.names}, but the manifest lists {list(checksums)}")

    def read(self, member: zipfile.ZipInfo) -> np.ndarray:
        """Have NumPy read straight from the file, without the copies and the CRC of `zipfile`.

        Out of core, every product reads every block, and this makes it 1.5 times as fast.
        """
        self._file.seek(member.header_offset)
        self._file.seek(sum(LOCAL_HEADER.unpack(self._file.read(LOCAL_HEADER.size))), os.SEEK_CUR)
        array, name = np.lib.format.read_array(self._file), member.filename.removesuffix(".npy")
        if _checksum(array) != self._checksums[name]:
            raise ValueError(f"{name} does not match the manifest's checksum; the block is corrupt")
        return array
