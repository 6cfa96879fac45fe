"""Binsparse 0.1 in HDF5: a JSON descriptor in an attribute, and a dataset for each array."""

import json
import math
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sparsa.core.axes import as_shape
from sparsa.core.pattern import is_hypersparse
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.io import hdf5
from sparsa.io.binary import opened
from sparsa.io.levels import assemble, read_levels
from sparsa.io.progress import Progress
from sparsa.io.symmetry import both_triangles
from sparsa.ops.convert import resplit
from sparsa.ops.create import from_entries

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

_READABLE = re.compile(r"0\.1(\.\d+.*)?")
_ISO = re.compile(r"iso\[(.*)\]")
_STRUCTURE = re.compile(r"(symmetric|skew_symmetric|hermitian)_(lower|upper)")


class Container:
    """The descriptor and the arrays of a file."""

    def __init__(self, root: hdf5.Root, progress: Progress) -> None:
        self.header = _key(json.loads(root.string("binsparse")), "binsparse", dict)
        if not _READABLE.fullmatch(version := _key(self.header, "version", str)):
            raise ValueError(f"it has Binsparse version {version}, but this sparsa reads only 0.1")
        self._types = _key(self.header, "data_types", dict)
        self._root, self._progress = root, progress
        self._datasets = {name: root.vector(name) for name in root.names() if name in self._types}
        progress.total = sum(dataset.nbytes for dataset in self._datasets.values())

    def indices(self, name: str) -> np.ndarray:
        array = self._array(name, _key(self._types, name, str))
        if array.dtype.kind not in "iu":
            raise ValueError(f"{name} has dtype {array.dtype}, but it must hold integers")
        return array

    def values(self, name: str, count: int, index_count: int = 0) -> np.ndarray:
        """The `count` values called `name`. If their type is iso, the file stores just one.

        Repeating that value must not take far more memory than the file's bytes and its
        `index_count` indices justify.
        """
        declared = _key(self._types, name, str)
        iso = _ISO.fullmatch(declared)
        array = self._array(name, iso[1] if iso else declared)
        if len(array) != (wanted := 1 if iso else count):
            raise ValueError(f"{name} should have {wanted} items, but it has {len(array)}")
        if iso and is_hypersparse(count, index_count + self._root.size):
            raise ValueError(f"one value stands for {count:,}, far more than the file has indices")
        return array.repeat(count) if iso else array

    def _array(self, name: str, declared: str) -> np.ndarray:
        if declared not in TYPES:
            raise ValueError(f"{name} has type {declared!r}, not one of {', '.join(TYPES)}")
        dtype, dataset = TYPES[declared], self._datasets.get(name) or self._root.vector(name)
        stored = _stored(dtype)
        actual = dataset.dtype.newbyteorder("=")
        if actual != stored and not (dtype.kind == "b" and actual in (np.int8, np.bool_)):
            raise ValueError(f"{name} is declared as {declared}, but it is stored as {actual}")
        if dataset.size * stored.itemsize % dtype.itemsize:
            raise ValueError(f"{name} is complex, but it has an odd length, {dataset.size}")
        items = self._root.read(dataset, self._progress)
        return items.view(stored) != 0 if dtype.kind == "b" else items.view(dtype)


def read(path: Path, progress: Progress) -> SparseTensor:
    """The tensor at the root of the file in `path`."""
    with opened(path) as file, hdf5.Root(file, path.stat().st_size) as root:
        container = Container(root, progress)
        header = container.header
        shape = as_shape(_key(header, "shape", list), "descriptor")
        kinds, order = _format(header, len(shape))
        levels = read_levels(kinds, tuple(shape[axis] for axis in order), container.indices)
        count = levels[-1].positions if levels else 1
        if (promised := _key(header, "number_of_stored_values", int)) != count:
            raise ValueError(f"number_of_stored_values is {promised}, but its indices give {count}")
        index_count = sum(level.positions for level in levels if level.indices)
        has_fill = "fill" in header and _key(header, "fill", bool)
        fill = container.values("fill_value", 1)[0] if has_fill else 0
        values = container.values("values", count, index_count)
        a = assemble(levels, values, fill)
        joint = any(len(level.indices) > 1 for level in levels)
        if joint and "format" not in header and count > 1 and not arrays.overlap(a.values, values):
            # The entries had to be sorted. Finch writes the axes of a COO level in reverse, and
            # unsorted entries are the only sign of that.
            raise ValueError(
                "the indices of a level of several axes are not sorted, as Binsparse requires, "
                "so it is unclear which axis each of them stands for"
            )
        if order != sorted(order):
            a = a.transpose(np.argsort(order).tolist()).copy()
        structure = header.get("structure", "general")
        return a if structure == "general" else _mirrored(a, _key(header, "structure", str))


def refusal(a: SparseTensor) -> str | None:
    """Why Binsparse cannot hold `a`, or None if it can."""
    if a.dtype in dtypes.HALF:
        return f"has no half precision, but the dtype is {a.dtype}"
    return None if a.sparse_ndim else "needs a sparse axis, but there is none"


def write(file: BinaryIO, a: SparseTensor, progress: Progress) -> None:
    """Write a plain vector as CVEC, a plain matrix as CSR or COOR, and others as custom levels."""
    header: dict[str, Any] = {"version": VERSION, "shape": a.shape}
    if a.ndim == a.sparse_ndim == 2 and not is_hypersparse(a.shape[0], a.nnz):
        header["format"], vectors = "CSR", {"pointers_to_1": a.indptr, "indices_1": a.indices}
    else:
        vectors = {f"indices_{axis}": column for axis, column in enumerate(a.pattern._coordinates)}
        if a.ndim == a.sparse_ndim <= 2:
            header["format"] = "CVEC" if a.ndim == 1 else "COOR"
        else:
            level: dict[str, Any] = {"level_desc": "element"}
            for kind, rank in ("dense", len(a.dense_shape)), ("sparse", a.sparse_ndim):
                level = {"level_desc": kind, "rank": rank, "level": level} if rank else level
            header |= {"format": "custom", "custom": {"level": level}}
    vectors["values"] = a.values.ravel()
    if any(a.fill_value.tobytes()):
        header["fill"], vectors["fill_value"] = True, np.array([a.fill_value])
    header["number_of_stored_values"] = math.prod(a.values.shape)
    header["data_types"] = {name: NAMES[array.dtype] for name, array in vectors.items()}
    stored = {name: array.view(_stored(array.dtype)) for name, array in vectors.items()}
    hdf5.write(file, {"binsparse": json.dumps({"binsparse": header})}, stored, progress)


def _stored(dtype: np.dtype) -> np.dtype:
    """The dtype in the file: bytes for booleans, and pairs of reals for complex numbers."""
    return np.dtype(np.uint8) if dtype.kind == "b" else np.empty(0, dtype).real.dtype


def _key(mapping: Any, name: str, kind: type) -> Any:
    """`mapping[name]` from the descriptor, which must exist and have the type `kind`."""
    if not isinstance(mapping, dict) or name not in mapping:
        raise ValueError(f"the descriptor has no {name!r} in {mapping!r:.200}")
    if type(mapping[name]) is not kind:
        raise ValueError(
            f"{name} is {mapping[name]!r:.200}, but it must be of type {kind.__name__}"
        )
    return mapping[name]


def _format(header: dict[str, Any], ndim: int) -> tuple[list[tuple[str, int]], list[int]]:
    """The kind and the rank of each level, and the tensor's axes in the order of the levels."""
    order = list(range(ndim))
    # Finch and the C reference writer omit "format". Their older files say "tensor" for "custom".
    described = next((key for key in ("custom", "tensor") if key in header), None)
    name = "custom" if described and "format" not in header else _key(header, "format", str)
    if name in FORMATS:
        kinds, order = FORMATS[name], order[::-1] if name in BY_COLUMNS else order
    elif name == "custom":
        kinds, level = [], _key(header, described or "custom", dict)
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
    if not (match := _STRUCTURE.fullmatch(structure)):
        raise ValueError(f"the structure is {structure!r}, but it must match {_STRUCTURE.pattern}")
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(f"a {structure} matrix must be square, but the shape is {a.shape}")
    a, symmetry = resplit(a, 2), match[1].replace("_", "-")
    i, j = a.pattern._coordinates
    if len(outside := np.flatnonzero(i < j if match[2] == "lower" else i > j)):
        at = int(i[outside[0]]), int(j[outside[0]])
        raise ValueError(f"it is {structure}, but it has an entry at {at}, in the other triangle")
    if symmetry == "skew-symmetric" and a.dtype.kind in "biu":
        image = a.values[i != j]
        if (image == np.iinfo(a.dtype).min if a.dtype.kind == "i" else image).any():
            raise ValueError(f"it is {structure}, but {a.dtype} cannot hold its negated values")
    return from_entries(*both_triangles([i, j], a.values, symmetry), a.shape, a.fill_value)
