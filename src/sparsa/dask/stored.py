"""One block in an `.npz` file, with a checksum for each of its arrays.

A product that is out of core reads every block in every iteration. So XXH3 stands in for the zip
file's CRC, which takes longer than the product.
"""

import os
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
import xxhash

from sparsa.core.axes import Shape
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import checked_indptr
from sparsa.dask.tasks import respect_memory_limit
from sparsa.dense.dtypes import INT32
from sparsa.io import npz
from sparsa.io.atomic import replacing
from sparsa.io.binary import opened
from sparsa.io.progress import Progress
from sparsa.primitives.layouts import is_increasing


class Written(NamedTuple):
    shape: Shape
    sparse_ndim: int
    fill: Any
    checksums: dict[str, str]


def write_block(path: Path, a: Any) -> Written:
    """Write `a`, and wait until it is on the disk: the blocks that it succeeds will be removed."""
    if not isinstance(a, SparseTensor):
        raise TypeError(
            f"save: a block is a {type(a).__name__}, not a sparse tensor; "
            "pass x.map_blocks(sparsa.asarray), or save a dense array with Dask's to_zarr"
        )
    found, checksums = npz.arrays_of(SparseTensor.of(*a.parts(), a.fill_value)), {}
    for name, array in found.items():
        digest = _digest(array)
        digest.update(array.ravel().view(np.uint8).data)
        checksums[name] = digest.hexdigest()
    with replacing(path) as file:
        npz.write_arrays(file, found, Progress())
        file.flush()
        os.fsync(file.fileno())
    return Written(a.shape, a.sparse_ndim, a.fill_value, checksums)


def read_block(
    path: Path, shape: Shape, dtype: np.dtype, checksums: dict[str, str]
) -> SparseTensor:
    """The block in `path`, which must be the one that the other arguments describe."""
    respect_memory_limit()
    with opened(path) as file:
        a = npz.tensor_in(_Checked(file, os.fstat(file.fileno()).st_size, checksums))
        if (a.shape, a.dtype) != (shape, dtype):
            raise ValueError(f"it holds {a!r}, but the manifest says {shape} and {dtype}")
    return a


def _digest(array: np.ndarray | npz.Header) -> xxhash.xxh3_64:
    return xxhash.xxh3_64(f"{array.dtype.str} {array.shape}".encode())


class _Checked(npz.Archive):
    def __init__(self, file: BinaryIO, size: int, checksums: dict[str, str]) -> None:
        super().__init__(file, size, Progress())
        self._checksums = checksums
        if sorted(self.names) != sorted(checksums):
            raise ValueError(f"it holds {self.names}, but the manifest lists {list(checksums)}")

    def items(self, member: IO[bytes], name: str, header: npz.Header) -> np.ndarray:
        digest = _digest(header)
        array = self.in_place(self.zip.getinfo(member.name), header, digest.update)
        if array is None or digest.hexdigest() != self._checksums[name]:
            raise ValueError(f"{name} does not match the manifest's checksum; the block is corrupt")
        return array

    def rows(
        self, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, shape: Shape, name: str
    ) -> SparseTensor:
        """Indices that are valid and in order are kept without a copy: nobody else holds them."""
        if len(shape) == 2 and indices.dtype == INT32 and 0 < len(indices) == len(values):
            indptr = checked_indptr(indptr, shape, len(indices), name)
            # An increasing row lies between its two ends.
            ends = indices.take([indptr - 1, indptr], mode="clip")
            if is_increasing(indptr, indices) and ends.min() >= 0 and ends.max() < shape[1]:
                return SparseTensor.of(Pattern.of_rows(indptr, indices, shape), values)
        return super().rows(indptr, indices, values, shape, name)
