"""`.npz` files: the layouts of SciPy and pydata/sparse, and sparsa's, which holds any tensor."""

import io
import math
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sparsa.core.axes import MAX_RANK, Shape, as_shape
from sparsa.core.pattern import is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.host import memory
from sparsa.io.binary import opened
from sparsa.io.progress import CountedFile, Progress
from sparsa.ops import schemes
from sparsa.ops.create import from_coords, from_rows

VERSION = 1  # of the layout "sparsa"
LONGEST_HEADER = 1 << 14  # bytes, which is more than NumPy accepts
# With any other method, `zipfile` inflates all that it has read at once, however large that gets.
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


class Archive:
    """The arrays in an `.npz` file. NumPy reads each one after its header has been checked."""

    def __init__(self, file: Any) -> None:
        # This is what `np.load` returns for a zip file. That function would also read other files.
        self.npz: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
        self.names: list[str] = self.npz.files

    def array(
        self, name: str, kinds: str = "biufc", ndim: int | None = None, most: float = math.inf
    ) -> np.ndarray:
        """The array called `name`, checked for its dtype `kinds`, `ndim` and `most` items."""
        if name not in self.names:
            raise ValueError(f"there is no array {name!r} among {self.names}")
        member = self.npz.zip.getinfo(f"{name}.npy")
        if member.compress_type not in METHODS:
            raise ValueError(f"{name} must be stored or deflated, as NumPy writes it")
        with self.npz.zip.open(member) as stream:
            header = io.BytesIO(stream.read(LONGEST_HEADER))
        major, _ = np.lib.format.read_magic(header)
        shape, _, dtype = HEADER_READERS[min(major, 2)](header)
        if dtype.kind not in kinds or not 0 < dtype.itemsize <= LONGEST_HEADER:
            reason = ", and nothing is unpickled" * dtype.hasobject
            raise ValueError(f"{name} cannot have dtype {dtype}{reason}")
        if ndim not in (None, len(shape)):
            raise ValueError(f"{name} has shape {shape}, but it must have {ndim} axes")
        if (count := math.prod(as_shape(shape, name))) > most:
            raise ValueError(f"{name} has shape {shape}, but the most is {most} items")
        # NumPy allocates what the header claims, and reaches the CRC only at the member's end.
        if (size := member.file_size - header.tell()) != count * dtype.itemsize:
            actual = "more" if size > count * dtype.itemsize else size // dtype.itemsize
            raise ValueError(f"{name} should have {count} items, but it has {actual}")
        memory.require(size, f"{name}, an array of {count:,} numbers,")
        array = np.asarray(self.read(member), dtype.newbyteorder("="), order="C")
        return dtypes.with_plain_booleans(array)

    def read(self, member: zipfile.ZipInfo) -> np.ndarray:
        """The array in `member`, whose header has been checked."""
        return self.npz[member.filename]

    def indices(self, name: str, ndim: int = 1, most: float = math.inf) -> np.ndarray:
        """An array of integers. NumPy saves an empty tuple of them as floats."""
        indices = self.array(name, "iuf", ndim, most)
        if indices.size and indices.dtype.kind == "f":
            raise ValueError(f"{name} has dtype {indices.dtype}, but it must hold integers")
        return indices

    def values(self, ndim: int | None = 1) -> np.ndarray:
        return arrays.as_array(self.array("data", ndim=ndim), "data")

    def compressed(self, ndim: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`indptr`, `indices`, and values of `ndim` axes."""
        return self.indices("indptr"), self.indices("indices"), self.values(ndim)

    def string(self, name: str) -> str:
        return str(self.array(name, "SU", 0).astype(str))


def read(path: Path, progress: Progress) -> SparseTensor:
    """The tensor in `path`."""
    with opened(path) as file:
        progress.total = os.fstat(file.fileno()).st_size
        return tensor_in(Archive(CountedFile(file, progress)))


def tensor_in(archive: Archive) -> SparseTensor:
    """The tensor that the arrays of `archive` make up."""
    layout = _layout(archive)
    if layout == "sparsa":
        return _read_sparsa(archive)
    a = LAYOUTS[layout](archive, _shape(archive))
    if "fill_value" in archive.names:
        return a.with_values(a.values, fill_value=archive.array("fill_value", ndim=0))
    return a


def refusal(a: SparseTensor) -> None:
    """Nothing is refused, since this format holds any tensor."""


def write(file: BinaryIO, a: SparseTensor, progress: Progress) -> None:
    """Write the arrays of `a`, uncompressed."""
    members = arrays_of(a)
    progress.total = sum(array.nbytes for array in members.values())
    np.savez(CountedFile(file, progress), allow_pickle=False, **members)


def arrays_of(a: SparseTensor) -> dict[str, np.ndarray]:
    """The arrays of `a`, in SciPy's layout if SciPy can hold it, and else in sparsa's."""
    members: dict[str, Any] = {"shape": np.array(a.shape, dtypes.INT64), "data": a.values}
    fill = np.array(a.fill_value)
    if a.fill_value != 0 or a.dense_shape or a.dtype in dtypes.HALF or not a.ndim:
        members |= {"format": b"sparsa", "version": VERSION, "dtype": a.dtype.name.encode()}
        members |= {"coords": a.coords, "fill_value": fill}
        if a.dtype == dtypes.bfloat16:
            members |= {name: members[name].view(np.uint16) for name in ("data", "fill_value")}
    else:
        # The fill may be -0.0, which `load` restores and SciPy ignores.
        members |= {"_is_array": True, "fill_value": fill}
        if a.ndim > 2:
            members |= {"format": "coo", "coords": a.coords}  # pydata/sparse needs str, not bytes
        elif not is_hypersparse(math.prod(a.shape[:-1]), a.nnz):
            members |= {"format": b"csr", "indptr": a.indptr, "indices": a.indices}
        else:
            members |= {"format": b"coo", "row": a.pattern._coordinate(0), "col": a.indices}
    return {name: np.asarray(item) for name, item in members.items()}


def _layout(archive: Archive) -> str:
    """The name of the archive's layout. Older files of pydata/sparse do not state theirs."""
    if "compressed_axes" in archive.names:
        return "gcxs"
    if "format" not in archive.names:
        if "coords" in archive.names:
            return "coo"
        raise ValueError(
            f"it holds the arrays {archive.names}, not a sparse array saved by sparsa, SciPy or "
            "pydata/sparse; read them with np.load, and pass them to sparsa.coo or sparsa.csr"
        )
    if (layout := archive.string("format")) not in (known := ("sparsa", *LAYOUTS)):
        raise ValueError(f"the format is {layout!r}, but it must be one of {', '.join(known)}")
    return layout


def _shape(archive: Archive) -> Shape:
    return as_shape(archive.indices("shape", most=MAX_RANK).tolist(), "shape")


def _read_sparsa(archive: Archive) -> SparseTensor:
    if (version := int(archive.indices("version", 0))) != VERSION:
        raise ValueError(f"its layout has version {version}, but this sparsa reads only {VERSION}")
    values, fill = archive.values(None), archive.array("fill_value", ndim=0)
    name = archive.string("dtype")
    stored = "uint16" if name == "bfloat16" else name
    if values.dtype.name != stored or fill.dtype.name != stored or not values.ndim:
        raise ValueError(
            f"dtype {name!r} needs an array and a fill of {stored}, but data is {values.dtype} "
            f"of shape {values.shape} and fill_value is {fill.dtype}"
        )
    values, fill = values.view(name), fill.view(name)
    coords = archive.indices("coords", 2)
    # Such entries take no bytes, so a tiny file could claim any number of them.
    if not len(coords) and len(values) > 1:
        raise ValueError(f"with no sparse axes there is at most 1 entry, not {len(values)}")
    return from_coords(coords, values, _shape(archive), "sparsa", fill[()])


def _read_coordinates(archive: Archive, shape: Shape) -> SparseTensor:
    if "row" in archive.names:
        coords: Any = [archive.indices("row"), archive.indices("col")]
    else:
        coords = archive.indices("coords", 2)
    return from_coords(coords, archive.values(), shape, "coo")


def _read_rows(archive: Archive, shape: Shape) -> SparseTensor:
    return from_rows(*archive.compressed(), shape, "csr")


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
