"""`.npz` files, in the layouts of SciPy and pydata/sparse, and in one that holds any tensor."""

import io
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from sparsa import tuning
from sparsa.core.axes import MAX_RANK, Shape, as_shape
from sparsa.core.pattern import is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.host import memory
from sparsa.io.binary import opened
from sparsa.io.growing import Growing
from sparsa.io.progress import Progress
from sparsa.ops import schemes
from sparsa.ops.create import from_coords, from_rows

VERSION = 1  # of the layout "sparsa"
LONGEST_HEADER = 1 << 14  # more than NumPy accepts
# The fixed part of a member's header in a zip file. It ends with the lengths of the rest.
LOCAL_HEADER = struct.Struct("<26xHH")
# Of any other, `zipfile` would inflate a whole part at once, however large it turns out.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
HEADERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


class Header(NamedTuple):
    """What an array's member says before its items, which begin at byte `start`."""

    shape: Shape
    by_columns: bool
    dtype: np.dtype
    start: int


class Archive:
    """The arrays in a zip file. Unlike `np.load`, it takes memory only as their bytes arrive."""

    def __init__(self, file: BinaryIO, size: int, progress: Progress) -> None:
        self.zip, self.size, self._progress = zipfile.ZipFile(file), size, progress
        self._file = file
        progress.total = sum(member.file_size for member in self.zip.infolist())
        self.names = [name.removesuffix(".npy") for name in self.zip.namelist()]

    def array(
        self, name: str, kinds: str = "biufc", ndim: int | None = None, most: float = math.inf
    ) -> np.ndarray:
        """The array called `name`, of one of these `kinds` of dtype and at `most` so many items."""
        if name not in self.names:
            raise ValueError(f"there is no array {name!r} among {self.names}")
        if self.zip.getinfo(f"{name}.npy").compress_type not in METHODS:
            raise ValueError(f"{name} must be stored or deflated, as NumPy writes it")
        with self.zip.open(f"{name}.npy") as member:
            start = io.BytesIO(member.read(LONGEST_HEADER))
            major, _ = np.lib.format.read_magic(start)
            shape, by_columns, dtype = HEADERS[min(major, 2)](start)
            if dtype.kind not in kinds or not 0 < dtype.itemsize <= LONGEST_HEADER:
                reason = ", and nothing is unpickled" * dtype.hasobject
                raise ValueError(f"{name} cannot have dtype {dtype}{reason}")
            if ndim not in (None, len(shape)):
                raise ValueError(f"{name} has shape {shape}, but it must have {ndim} axes")
            if math.prod(shape) > most:
                raise ValueError(f"{name} has shape {shape}, but the most is {most} items")
            header = Header(as_shape(shape, name), by_columns, dtype, start.tell())
            return self.items(member, name, header)

    def items(self, member: IO[bytes], name: str, header: Header) -> np.ndarray:
        """The array that follows `header` in `member`."""
        shape, by_columns, dtype, start = header
        info = self.zip.getinfo(member.name)
        member.seek(0)
        crc = zlib.crc32(member.read(start))

        def check(part: memoryview) -> None:
            nonlocal crc
            crc = zlib.crc32(part, crc)

        plain = dtype.isnative and dtype.kind in "iufc" and info.file_size > LONGEST_HEADER
        if plain and (items := self.in_place(info, header, check)) is not None:
            if crc != info.CRC:
                raise ValueError(f"Bad CRC-32 for file {member.name!r}")
            return items

        count = math.prod(shape)
        growing = Growing(dtype.newbyteorder("="), self.size // dtype.itemsize, count, True)
        while data := member.read(tuning.FILE_PART_BYTES - tuning.FILE_PART_BYTES % dtype.itemsize):
            part = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
            # A boolean may be any byte in a file, but kernels take it for 0 or 1.
            growing.extend(part.view(np.uint8) if dtype.kind == "b" else part)
            if len(growing) > count:
                raise ValueError(f"{name} should have {count} items, but it has more")
            self._progress.add(len(data))
        if len(growing) < count:
            raise ValueError(f"{name} should have {count} items, but it has {len(growing)}")
        items = growing.take()
        return np.asarray(items.reshape(shape, order="F" if by_columns else "C"), order="C")

    def in_place(
        self, info: zipfile.ZipInfo, header: Header, check: Callable[[memoryview], None]
    ) -> np.ndarray | None:
        """`items`, read straight into recycled memory; None unless the file holds just them.

        `check` is given their bytes, a part at a time.
        """
        shape, by_columns, dtype, start = header
        size = math.prod(shape) * dtype.itemsize
        whole = start + size == info.file_size == info.compress_size <= self.size
        if by_columns or info.compress_type != zipfile.ZIP_STORED or not whole:
            return None
        self._file.seek(info.header_offset)
        lengths = LOCAL_HEADER.unpack(self._file.read(LOCAL_HEADER.size))
        self._file.seek(sum(lengths) + start, os.SEEK_CUR)
        array = memory.empty(shape, dtype)
        data = array.reshape(-1).view(np.uint8).data
        for at in range(0, size, tuning.FILE_CHECKED_BYTES):
            part = data[at : at + tuning.FILE_CHECKED_BYTES]
            if self._file.readinto(part) != len(part):  # type: ignore[attr-defined]
                raise ValueError(f"the file ends within {info.filename}")
            check(part)
            self._progress.add(len(part))
        return array

    def indices(self, name: str, ndim: int = 1, most: float = math.inf) -> np.ndarray:
        """An array of integers. NumPy saves an empty tuple of them as floats."""
        found = self.array(name, "iuf", ndim, most)
        if found.size and found.dtype.kind == "f":
            raise ValueError(f"{name} has dtype {found.dtype}, but it must hold integers")
        return found

    def values(self, ndim: int | None = 1) -> np.ndarray:
        return arrays.as_array(self.array("data", ndim=ndim), "data")

    def compressed(self, ndim: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`indptr`, `indices`, and values of `ndim` axes."""
        return self.indices("indptr"), self.indices("indices"), self.values(ndim)

    def rows(
        self, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, shape: Shape, name: str
    ) -> SparseTensor:
        """The tensor of these arrays of the archive, in compressed rows."""
        return from_rows(indptr, indices, values, shape, name)

    def word(self, name: str) -> str:
        return str(self.array(name, "SU", 0).astype(str))


def read(path: Path, progress: Progress) -> SparseTensor:
    """The tensor in `path`."""
    with opened(path) as file:
        return tensor_in(Archive(file, path.stat().st_size, progress))


def tensor_in(archive: Archive) -> SparseTensor:
    """The tensor that the arrays of `archive` make up."""
    layout = _layout(archive)
    if layout == "sparsa":
        return _read_own(archive)
    a = LAYOUTS[layout](archive, _shape(archive))
    if "fill_value" in archive.names:
        return a.with_values(a.values, fill_value=archive.array("fill_value", ndim=0))
    return a


def refusal(a: SparseTensor) -> None:
    """There is none."""


def write(file: BinaryIO, a: SparseTensor, progress: Progress) -> None:
    """The arrays of `a`."""
    write_arrays(file, arrays_of(a), progress)


def arrays_of(a: SparseTensor) -> dict[str, np.ndarray]:
    """`a` in SciPy's layout if SciPy can hold it, and in the layout "sparsa" if not."""
    found: dict[str, Any] = {"shape": np.array(a.shape, dtypes.INT64), "data": a.values}
    fill = np.array(a.fill_value)
    if a.fill_value != 0 or a.dense_shape or a.dtype in dtypes.HALF or not a.ndim:
        found |= {"format": b"sparsa", "version": VERSION, "dtype": a.dtype.name.encode()}
        found |= {"coords": a.coords, "fill_value": fill}
        if a.dtype == dtypes.bfloat16:
            found |= {name: found[name].view(np.uint16) for name in ("data", "fill_value")}
    else:
        found |= {"_is_array": True, "fill_value": fill}  # SciPy ignores the fill, which may be -0
        if a.ndim > 2:
            found |= {"format": "coo", "coords": a.coords}  # as text, which pydata/sparse reads too
        elif not is_hypersparse(math.prod(a.shape[:-1]), a.nnz):
            found |= {"format": b"csr", "indptr": a.indptr, "indices": a.indices}
        else:
            found |= {"format": b"coo", "row": a.pattern.column(0), "col": a.indices}
    return {name: np.asarray(item) for name, item in found.items()}


def write_arrays(file: BinaryIO, found: dict[str, np.ndarray], progress: Progress) -> None:
    """`np.savez`, in parts that can be counted."""
    progress.total = sum(array.nbytes for array in found.values())
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in found.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                np.lib.format.write_array_header_1_0(member, header)
                data = array.ravel().view(np.uint8).data
                for start in range(0, len(data), tuning.FILE_PART_BYTES):
                    progress.add(member.write(data[start : start + tuning.FILE_PART_BYTES]))


def _layout(archive: Archive) -> str:
    """Earlier releases of pydata/sparse do not name theirs."""
    if "compressed_axes" in archive.names:
        return "gcxs"
    if "format" not in archive.names:
        if "coords" in archive.names:
            return "coo"
        raise ValueError(
            f"it holds the arrays {archive.names}, not a sparse array saved by sparsa, SciPy or "
            "pydata/sparse; read them with np.load, and pass them to sparsa.coo or sparsa.csr"
        )
    if (layout := archive.word("format")) not in (known := ("sparsa", *LAYOUTS)):
        raise ValueError(f"the format is {layout!r}, but it must be one of {', '.join(known)}")
    return layout


def _shape(archive: Archive) -> Shape:
    return as_shape(archive.indices("shape", most=MAX_RANK).tolist(), "shape")


def _read_own(archive: Archive) -> SparseTensor:
    if (version := int(archive.indices("version", 0))) != VERSION:
        raise ValueError(f"its layout has version {version}, but this sparsa reads only {VERSION}")
    values, fill = archive.values(None), archive.array("fill_value", ndim=0)
    name = archive.word("dtype")
    stored = "uint16" if name == "bfloat16" else name
    if values.dtype.name != stored or fill.dtype.name != stored or not values.ndim:
        raise ValueError(
            f"dtype {name!r} needs an array and a fill of {stored}, but data is {values.dtype} "
            f"of shape {values.shape} and fill_value is {fill.dtype}"
        )
    values, fill = values.view(name), fill.view(name)
    coords = archive.indices("coords", 2)
    if not len(coords) and len(values) > 1:  # these would take no room in the file
        raise ValueError(f"with no sparse axes there is at most 1 entry, not {len(values)}")
    return from_coords(coords, values, _shape(archive), "sparsa", fill[()])


def _read_coordinates(archive: Archive, shape: Shape) -> SparseTensor:
    if "row" in archive.names:
        coords: Any = [archive.indices("row"), archive.indices("col")]
    else:
        coords = archive.indices("coords", 2)
    return from_coords(coords, archive.values(), shape, "coo")


def _read_rows(archive: Archive, shape: Shape) -> SparseTensor:
    return archive.rows(*archive.compressed(), shape, "csr")


def _read_columns(archive: Archive, shape: Shape) -> SparseTensor:
    return from_rows(*archive.compressed(), shape[::-1], "csc").T.copy()


def _read_compressed_axes(archive: Archive, shape: Shape) -> SparseTensor:
    if len(shape) < 2:
        values = archive.values()
        coords = [archive.indices("indices")] if shape else np.empty((0, len(values)), int)
        return from_coords(coords, values, shape, "gcxs")
    axes = archive.indices("compressed_axes", most=MAX_RANK).tolist()
    return schemes.from_compressed_axes(*archive.compressed(), shape, axes, "gcxs").copy()


def _read_blocks(archive: Archive, shape: Shape) -> SparseTensor:
    return schemes.from_blocks(*archive.compressed(3), shape, "bsr")


def _read_diagonals(archive: Archive, shape: Shape) -> SparseTensor:
    return schemes.from_diagonals(archive.values(2), archive.indices("offsets"), shape, "dia")


LAYOUTS = {
    "coo": _read_coordinates,
    "csr": _read_rows,
    "csc": _read_columns,
    "bsr": _read_blocks,
    "dia": _read_diagonals,
    "gcxs": _read_compressed_axes,
}
