"""A folder of blocks, and the manifest that says which of its files make up the array.

Each save draws a random *generation* and puts it in the names of its blocks, so it overwrites no
file. Replacing the manifest then switches the folder from the old array to the new in one step.
"""

import itertools
import json
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.tokenize import tokenize

from sparsa.core.axes import as_shape
from sparsa.core.tensor import SparseTensor
from sparsa.dask import private
from sparsa.dask.block_file import Written, read_block, write_block
from sparsa.dask.blocks import Chunks
from sparsa.dense import dtypes
from sparsa.io.atomic import replacing
from sparsa.io.binary import shortened
from sparsa.ops.create import zeros

MANIFEST = "manifest.json"
FORMAT, VERSION = "sparsa.dask", 1
LARGEST_MANIFEST = 1 << 28  # bytes: about a million blocks
DTYPES = {dtype.name: dtype for dtype in dtypes.SUPPORTED}


class Manifest(NamedTuple):
    generation: str
    chunks: Chunks
    meta: SparseTensor  # an empty tensor with the dtype, fill and sparse axes of the blocks
    checksums: list[dict[str, str]]  # for each block, in row-major order


def read(folder: Path) -> da.Array:
    """The array in `folder`."""
    manifest = _manifest(folder, "load")
    if manifest is None:
        raise FileNotFoundError(
            f"load: {folder / MANIFEST} is missing, so no save to this folder has finished"
        )
    generation, chunks, meta, checksums = manifest
    shapes = itertools.product(*chunks)
    blocks = {
        index: _Block(_file(folder, generation, index), shape, meta.dtype, sums)
        for index, shape, sums in zip(np.ndindex(*map(len, chunks)), shapes, checksums, strict=True)
    }
    name = f"load-{tokenize(str(folder), manifest)}"
    return private.blockwise_array(_Block.read, blocks, name, chunks, meta)


def write(folder: Path, x: da.Array) -> None:
    """Write the blocks of `x` and then the manifest, and remove the blocks that it replaces."""
    folder.mkdir(parents=True, exist_ok=True)
    _manifest(folder, "save")  # another program's file is refused before any work
    generation = os.urandom(8).hex()
    indices, blocks = list(np.ndindex(*x.numblocks)), x.to_delayed()
    files = [_file(folder, generation, index) for index in indices]
    removable = {generation}
    try:
        task = dask.delayed(write_block)
        written = dask.compute(*map(task, files, blocks.flat))
        for file in files:
            if not file.is_file():
                raise FileNotFoundError(f"save: {file} is missing; all workers must see the folder")
        content = _content(x, generation, dict(zip(indices, written, strict=True)))
        text = json.dumps(content).encode()
        _check_size(len(text), f"save: {folder / MANIFEST} would have")
        if earlier := _manifest(folder, "save"):
            removable.add(earlier.generation)
        with replacing(folder / MANIFEST) as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
    finally:
        # The manifest is read again, because Ctrl-C may have come before or after the rename.
        # Other generations stay, since they may belong to a save that is still running.
        current = _manifest(folder, "save")
        for stale in removable - {current and current.generation}:
            for file in folder.glob(f"{stale}*.npz"):
                file.unlink(missing_ok=True)


class _Block:
    """The arguments of `read_block`. They are not a tuple, which Dask would search for keys."""

    def __init__(self, *fields: Any) -> None:
        self.fields = fields

    def read(self) -> SparseTensor:
        return read_block(*self.fields)


def _file(folder: Path, generation: str, index: tuple[int, ...]) -> Path:
    return folder / ("-".join([generation, *map(str, index)]) + ".npz")


def _content(x: da.Array, generation: str, written: dict[tuple[int, ...], Written]) -> Any:
    """The manifest. It is built from the written blocks, whose lengths Dask may not have known."""
    first = written[(0,) * x.ndim]
    chunks = [[0] * count for count in x.numblocks]
    for index, block in written.items():
        for lengths, k, length in zip(chunks, index, block.shape, strict=False):
            lengths[k] = length
    for index, block in written.items():
        shape = tuple(lengths[k] for lengths, k in zip(chunks, index, strict=True))
        if (block.shape, block.fill.dtype) != (shape, first.fill.dtype):
            raise ValueError(
                f"save: block {index} has shape {block.shape} and dtype {block.fill.dtype}, but "
                f"the others call for {shape} and {first.fill.dtype}"
            )
    return {
        "format": FORMAT,
        "version": VERSION,
        "generation": generation,
        "chunks": chunks,
        "dtype": first.fill.dtype.name,
        "sparse_ndim": first.sparse_ndim,
        "fill_bytes": first.fill.tobytes().hex(),
        "checksums": [block.checksums for block in written.values()],
    }


def _manifest(folder: Path, operation: str) -> Manifest | None:
    """The checked manifest of `folder`, or None if there is none."""
    path = folder / MANIFEST
    try:
        _check_size(path.stat().st_size, "it has")
        return _parse(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else shortened(str(error))
        advice = "; remove it, or choose another folder" * (operation == "save")
        raise ValueError(f"{operation}: {path}: {cause}{advice}") from None


def _check_size(size: int, subject: str) -> None:
    if size > LARGEST_MANIFEST:
        raise ValueError(f"{subject} {size:,} bytes, but the limit is {LARGEST_MANIFEST:,}")


def _parse(content: Any) -> Manifest:
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"it is not a manifest of {FORMAT}")
    if content["version"] != VERSION:
        raise ValueError(
            f"it has version {content['version']}, but this sparsa reads only {VERSION}"
        )
    generation, checksums = content["generation"], [*map(dict, content["checksums"])]
    if not re.fullmatch("[0-9a-f]{16}", generation):  # it becomes part of a path, and of a glob
        raise ValueError(f"the generation is {generation!r}, but it must be 16 hexadecimal digits")
    chunks = tuple(
        tuple(as_shape([length], "chunks")[0] for length in lengths)
        for lengths in content["chunks"]
    )
    as_shape([*map(sum, chunks)], "chunks")
    if not checksums or len(checksums) != math.prod(map(len, chunks)):
        raise ValueError(f"it lists {len(checksums)} blocks, which does not match its chunks")
    if (dtype := DTYPES.get(content["dtype"])) is None:
        raise ValueError(f"the dtype is {content['dtype']!r}, which a tensor cannot have")
    empty = zeros((0,) * len(chunks), dtype, sparse_ndim=content["sparse_ndim"])
    (fill,) = np.frombuffer(bytes.fromhex(content["fill_bytes"]), dtype)
    return Manifest(generation, chunks, SparseTensor._from_parts(*empty._parts(), fill), checksums)
