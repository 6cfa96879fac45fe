"""Binsparse 0.1 in HDF5: a JSON descriptor in an attribute, and a dataset for each array."""

import json
import math
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sparsa import dtypes, extras
from sparsa.axes import as_shape
from sparsa.backends.cpu import memory
from sparsa.io.binary import BYTES_PER_PART, opened
from sparsa.io.compression import check_inflation
from sparsa.io.levels import assembled, read_levels
from sparsa.io.progress import Progress
from sparsa.io.symmetry import both_triangles
from sparsa.ops.convert import resplit
from sparsa.ops.create import from_entries
from sparsa.pattern import affordable
from sparsa.tensor import SparseTensor

with extras.needed("hdf5", "Binsparse"):
    import h5py
    from h5py import h5z

VERSION = "0.1.0"
DENSE, SPARSE, PAIRS = ("dense", 1), ("sparse", 1), ("sparse", 2)
FORMATS = {
    "DVEC": [DENSE],
    "CVEC": [SPARSE],
    **{name: [DENSE, DENSE] for name in ("DMATR", "DMATC", "DMAT")},
    **{name: [DENSE, SPARSE] for name in ("CSR", "CSC")},
    **{name: [SPARSE, SPARSE] for name in ("DCSR", "DCSC")},
    **{name: [PAIRS] for name in ("COOR", "COOC", "COO")},
}
BY_COLUMNS = ("DMATC", "CSC", "DCSC", "COOC")
TYPES = {dtype.name: dtype for dtype in map(np.dtype, "bhiqlBHIQLfd")} | {"bint8": np.dtype(bool)}
TYPES |= {"complex[float32]": np.dtype("c8"), "complex[float64]": np.dtype("c16")}
NAMES = {dtype: name for name, dtype in TYPES.items()}
# Those that cannot inflate a chunk past its size.
BOUNDED_FILTERS = (
    h5z.FILTER_SHUFFLE,
    h5z.FILTER_FLETCHER32,
    h5z.FILTER_NBIT,
    h5z.FILTER_SCALEOFFSET,
)

_READABLE = re.compile(r"0\.1(\.\d+.*)?")
_ISO = re.compile(r"iso\[(.*)\]")
_STRUCTURE = re.compile(r"(symmetric|skew_symmetric|hermitian)_(lower|upper)")


class Container:
    """The descriptor and the arrays of an HDF5 file of `size` bytes."""

    def __init__(self, group: h5py.Group, size: int, progress: Progress) -> None:
        if "binsparse" not in group.attrs:
            raise ValueError(f"its root has no attribute 'binsparse', and holds {list(group)}")
        self.header = _key(json.loads(group.attrs["binsparse"]), "binsparse", dict)
        if not _READABLE.fullmatch(version := _key(self.header, "version", str)):
            raise ValueError(f"it has Binsparse version {version}, but this sparsa reads only 0.1")
        self._types = _key(self.header, "data_types", dict)
        self._group, self._size, self._progress = group, size, progress
        self._datasets = {name: self._dataset(name) for name in group if name in self._types}
        progress.total = sum(dataset.nbytes for dataset in self._datasets.values())

    def indices(self, name: str) -> np.ndarray:
        found = self._array(name, _key(self._types, name, str))
        if found.dtype.kind not in "iu":
            raise ValueError(f"{name} has dtype {found.dtype}, but it must hold integers")
        return found

    def values(self, name: str, count: int, backing: int = 0) -> np.ndarray:
        """`count` values, of which one may stand for all. They have `backing` indices."""
        declared = _key(self._types, name, str)
        iso = _ISO.fullmatch(declared)
        found = self._array(name, iso[1] if iso else declared)
        if len(found) != (wanted := 1 if iso else count):
            raise ValueError(f"{name} should have {wanted} items, but it has {len(found)}")
        if iso and not affordable(count, backing + self._size):
            raise ValueError(f"one value stands for {count:,}, far more than the file has indices")
        return found.repeat(count) if iso else found

    def _array(self, name: str, declared: str) -> np.ndarray:
        if declared not in TYPES:
            raise ValueError(f"{name} has type {declared!r}, not one of {', '.join(TYPES)}")
        dtype, dataset = TYPES[declared], self._datasets.get(name) or self._dataset(name)
        stored = _stored(dtype)
        given = dataset.dtype.newbyteorder("=")
        if given != stored and not (dtype.kind == "b" and given in (np.int8, np.bool_)):
            raise ValueError(f"{name} is declared as {declared}, but it is stored as {given}")
        if dataset.size * stored.itemsize % dtype.itemsize:
            raise ValueError(f"{name} is complex, but it has an odd length, {dataset.size}")
        if dataset.nbytes <= BYTES_PER_PART:
            items = dataset[:].astype(given, copy=False)
            self._progress.add(items.nbytes)
        else:
            items = memory.empty(dataset.shape, given)
            for part in _slices(items, *dataset.chunks or ()):
                dataset.read_direct(items, part, part)
                self._progress.add(items[part].nbytes)
        return items.view(stored) != 0 if dtype.kind == "b" else items.view(dtype)

    def _dataset(self, name: str) -> h5py.Dataset:
        """HDF5 would follow links to other files, and make up the parts that were never written."""
        if not isinstance(self._group.get(name, getlink=True), h5py.HardLink) or "/" in name:
            raise ValueError(f"there is no dataset {name!r} of its own among {list(self._group)}")
        found = self._group[name]
        if not isinstance(found, h5py.Dataset) or found.ndim != 1:
            raise ValueError(f"{name} must be a dataset with one axis")
        if found.external or found.is_virtual:
            raise ValueError(f"{name} is kept in other files, which are never opened")
        if found.chunks:
            written = found.id.get_num_chunks() * found.chunks[0]
            whole = written >= found.size
            check_inflation(self._size, written * found.dtype.itemsize)
            _check_filters(found, name)
        else:
            whole = found.nbytes <= min(found.id.get_storage_size(), self._size)
        if not whole:
            raise ValueError(f"{name} should have {found.size} items, but not all were written")
        return found


def read(path: Path, progress: Progress) -> SparseTensor:
    """The tensor at the root of the file in `path`."""
    with opened(path) as file, h5py.File(file, "r") as group:
        container = Container(group, path.stat().st_size, progress)
        header = container.header
        shape = as_shape(_key(header, "shape", list), "descriptor")
        kinds, order = _format(header, len(shape))
        levels = read_levels(kinds, tuple(shape[axis] for axis in order), container.indices)
        count = levels[-1].positions if levels else 1
        if (promised := _key(header, "number_of_stored_values", int)) != count:
            raise ValueError(f"number_of_stored_values is {promised}, but its indices give {count}")
        backing = sum(level.positions for level in levels if level.indices)
        has_fill = "fill" in header and _key(header, "fill", bool)
        fill = container.values("fill_value", 1)[0] if has_fill else 0
        a = assembled(levels, container.values("values", count, backing), fill)
        if order != sorted(order):
            a = a.transpose(np.argsort(order).tolist()).copy()
        structure = header.get("structure", "general")
        return a if structure == "general" else _mirrored(a, _key(header, "structure", str))


def refusal(a: SparseTensor) -> str | None:
    """What Binsparse lacks in order to hold `a`."""
    if a.dtype in dtypes.HALF:
        return f"has no half precision, but the dtype is {a.dtype}"
    return None if a.sparse_ndim else "needs a sparse axis, but there is none"


def write(file: BinaryIO, a: SparseTensor, progress: Progress) -> None:
    """`a` as CVEC, CSR or COOR if it is a plain vector or matrix, and as coordinates if not."""
    header: dict[str, Any] = {"version": VERSION, "shape": a.shape}
    if a.ndim == a.sparse_ndim == 2 and affordable(a.shape[0], a.nnz):
        header["format"], found = "CSR", {"pointers_to_1": a.indptr, "indices_1": a.indices}
    else:
        found = {f"indices_{axis}": column for axis, column in enumerate(a.pattern.columns)}
        if a.ndim == a.sparse_ndim <= 2:
            header["format"] = "CVEC" if a.ndim == 1 else "COOR"
        else:
            level: dict[str, Any] = {"level_desc": "element"}
            for kind, rank in ("dense", len(a.dense_shape)), ("sparse", a.sparse_ndim):
                level = {"level_desc": kind, "rank": rank, "level": level} if rank else level
            header |= {"format": "custom", "custom": {"level": level}}
    found["values"] = a.values.ravel()
    if any(a.fill_value.tobytes()):
        header["fill"], found["fill_value"] = True, np.array([a.fill_value])
    header["number_of_stored_values"] = math.prod(a.values.shape)
    header["data_types"] = {name: NAMES[array.dtype] for name, array in found.items()}

    progress.total = sum(array.nbytes for array in found.values())
    with h5py.File(file, "w") as group:
        group.attrs["binsparse"] = json.dumps({"binsparse": header})
        for name, array in found.items():
            items = array.view(_stored(array.dtype))
            if items.nbytes <= BYTES_PER_PART:
                group.create_dataset(name, data=items)
                progress.add(items.nbytes)
                continue
            dataset = group.create_dataset(name, items.shape, items.dtype)
            for part in _slices(items):
                dataset[part] = items[part]
                progress.add(items[part].nbytes)


def _check_filters(dataset: h5py.Dataset, name: str) -> None:
    """HDF5 lets a filter inflate a chunk past its size, and several would multiply that."""
    settings = dataset.id.get_create_plist()
    codes = [settings.get_filter(k)[0] for k in range(settings.get_nfilters())]
    if (count := sum(code not in BOUNDED_FILTERS for code in codes)) > 1:
        raise ValueError(f"{name} is compressed {count} times over, but the limit is once")


def _slices(items: np.ndarray, chunk: int = 1) -> list[slice]:
    """Enough for a progress bar. Each call of h5py costs as much as a few hundred kilobytes."""
    step = max(BYTES_PER_PART, min(items.nbytes // 4, 16 * BYTES_PER_PART)) // items.itemsize
    step += -step % chunk  # or HDF5 would decompress a large one for each of its parts
    return [slice(start, start + step) for start in range(0, len(items), step)]


def _stored(dtype: np.dtype) -> np.dtype:
    """Booleans are stored as bytes, and complex numbers as their parts in turn."""
    return np.dtype(np.uint8) if dtype.kind == "b" else np.empty(0, dtype).real.dtype


def _key(found: Any, name: str, kind: type) -> Any:
    if not isinstance(found, dict) or name not in found:
        raise ValueError(f"the descriptor has no {name!r} in {found!r:.200}")
    if type(found[name]) is not kind:
        raise ValueError(f"{name} is {found[name]!r:.200}, but it must be of type {kind.__name__}")
    return found[name]


def _format(header: dict[str, Any], ndim: int) -> tuple[list[tuple[str, int]], list[int]]:
    """The kind and the rank of each level, and the tensor's axes in the order of the levels."""
    order = list(range(ndim))
    if (name := _key(header, "format", str)) in FORMATS:
        kinds, order = FORMATS[name], order[::-1] if name in BY_COLUMNS else order
    elif name == "custom":
        kinds, level = [], _key(header, "custom", dict)
        order = _key(level, "transpose", list) if "transpose" in level else order
        while (kind := _key(level := _key(level, "level", dict), "level_desc", str)) != "element":
            if kind not in ("dense", "sparse") or _key(level, "rank", int) < 1:
                raise ValueError(f"a level must be dense or sparse, of rank 1 or more: {level}")
            kinds.append((kind, level["rank"]))
    else:
        raise ValueError(f"the format is {name!r}, not custom or one of {', '.join(FORMATS)}")
    if (rank := sum(rank for _, rank in kinds)) != ndim:
        raise ValueError(f"format {name} has {rank} axes, but the shape is {header['shape']}")
    if sorted(order) != list(range(ndim)):
        raise ValueError(f"transpose is {order}, but it must name each of {ndim} axes once")
    return kinds, order


def _mirrored(a: SparseTensor, structure: str) -> SparseTensor:
    """The whole matrix of which `a` is a triangle."""
    if not (found := _STRUCTURE.fullmatch(structure)):
        raise ValueError(f"the structure is {structure!r}, but it must match {_STRUCTURE.pattern}")
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(f"a {structure} matrix must be square, but the shape is {a.shape}")
    a, symmetry = resplit(a, 2), found[1].replace("_", "-")
    i, j = a.pattern.columns
    if len(outside := np.flatnonzero(i < j if found[2] == "lower" else i > j)):
        at = int(i[outside[0]]), int(j[outside[0]])
        raise ValueError(f"it is {structure}, but it has an entry at {at}, in the other triangle")
    if symmetry == "skew-symmetric" and a.dtype.kind in "biu":
        image = a.values[i != j]
        if (image == np.iinfo(a.dtype).min if a.dtype.kind == "i" else image).any():
            raise ValueError(f"it is {structure}, but {a.dtype} cannot hold its negated values")
    return from_entries(*both_triangles([i, j], a.values, symmetry), a.shape, a.fill_value)
