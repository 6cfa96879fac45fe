"""From a text file of any size to row blocks, by an external sort.

First the workers parse pieces of the file, and write each to disk as a *run* that is sorted by row.
Then the task for a block reads its rows from every run. No task holds more than one piece or one
block, so this works with a scheduler that cannot spill.
"""

import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task

from sparsa import primitives
from sparsa.core.axes import Shape
from sparsa.core.tensor import SparseTensor
from sparsa.core.validation import checked_coords
from sparsa.dask.blocks import block_bytes, chunks_for
from sparsa.dask.tasks import respect_memory_limit
from sparsa.dense import dtypes
from sparsa.io import frostt, market_header, matrix_market
from sparsa.io.atomic import replacing
from sparsa.io.compression import compression_of
from sparsa.io.formats import MATRIX_MARKET, format_of
from sparsa.io.matrix_market import Entries, EntryError
from sparsa.io.table import MOST_SURPLUS, line_of, miscount
from sparsa.io.text import LONGEST_LINE, LineError, Text, count_lines, opened
from sparsa.ops.create import from_entries, zeros

PIECES_PER_BLOCK = 2  # the entries of a piece take several times its size while they are sorted
SMALLEST_PIECE = 1 << 12
SAMPLES = 1024  # how many of its rows each run reports, so that blocks can be cut evenly


@dataclass
class Source:
    """A file and its header. `shape` is None if it has to be found from the entries."""

    path: Path
    header: Any
    shape: Shape | None
    lines: int  # how many lines the header has

    @property
    def market(self) -> bool:
        return isinstance(self.header, market_header.Header)

    @property
    def is_array(self) -> bool:
        return self.market and self.header.format == "array"


class Run(NamedTuple):
    """Files of entries whose coordinates on `axis` rise from `first` to `last`.

    A piece of a symmetric file has a second run, sorted by column, for the mirror images.
    """

    coords: Path
    axis: int
    first: int
    last: int
    values: Path | None = None


@dataclass
class Piece:
    """A summary of one piece of the file, from the worker that parsed it."""

    listed: int  # how many entries it lists, including the zeros of an array file
    runs: list[Run]
    samples: list[tuple[np.ndarray, float]]  # rows, and how many entries each stands for
    least_shape: Shape
    dtype: np.dtype
    negative: bool  # whether it has a negative integer, which rules out uint64


def parse_file(path: Path, chunks: Any, scratch: Path) -> da.Array:
    """Parse `path` into runs in `scratch`, and return the lazy array that merges them."""
    source = _source(path)
    size = max(block_bytes(chunks, "load") // PIECES_PER_BLOCK, SMALLEST_PIECE)
    # These must be read from the start: a compressed stream cannot seek, and the position of an
    # entry in an array file depends on how many came before it.
    if compression_of(path) or source.is_array:
        pieces = dask.delayed(_parse_stream)(source, size, scratch).compute()
    else:
        task, ranges = dask.delayed(_parse_range), itertools.pairwise(_cuts(source, size))
        pieces = dask.compute(*(task(source, *ends, scratch) for ends in ranges))

    listed, promised = sum(piece.listed for piece in pieces), source.header.entries
    if promised not in (None, listed):
        raise ValueError(f"load: {path}: {miscount(promised, listed)}")
    dtype = _dtype(source, pieces)
    shape = source.shape or tuple(np.max([piece.least_shape for piece in pieces], axis=0).tolist())
    samples = [sample for piece in pieces for sample in piece.samples] or [(np.zeros(1, int), 0.0)]
    rows = np.concatenate([rows for rows, _ in samples])
    weights = np.concatenate([np.full(len(rows), weight) for rows, weight in samples])
    total = int(weights.sum() * (dtype.itemsize + 4 * max(len(shape) - 1, 1)))

    def rows_at(shares: np.ndarray) -> np.ndarray:
        return np.quantile(rows, shares, weights=weights, method="inverted_cdf")

    chunks = chunks_for(chunks, shape, total, rows_at, "load")
    name, graph = f"assemble{scratch.name}", {}
    runs = [run for piece in pieces for run in piece.runs]
    for k, (start, stop) in enumerate(itertools.pairwise([0, *itertools.accumulate(chunks[0])])):
        key = (name, k, *[0] * (len(shape) - 1))
        overlapping = [run for run in runs if run.first < stop and run.last >= start]
        graph[key] = Task(key, _assemble, source, overlapping, start, stop, shape, dtype)
    whole_rows = (chunks[0], *((length,) for length in shape[1:]))
    x = da.Array(graph, name, whole_rows, meta=zeros((0,) * len(shape), dtype))
    return x.rechunk(chunks)


def _source(path: Path) -> Source:
    with opened(path) as text:
        if format_of(path, "load") is MATRIX_MARKET:
            banner = market_header.read_header(text)
            return Source(path, banner, banner.shape, banner.line)
        header = frostt.read_header(text)
        return Source(path, header, header.shape, header.lines)


def _cuts(source: Source, size: int) -> list[int]:
    """Offsets of line starts, about `size` bytes apart, from the first entry to the file's end."""
    end = source.path.stat().st_size
    # In this encoding a character is a byte, and `readline` knows all three line ends.
    with open(source.path, encoding="latin-1", newline="") as file:
        cuts = [sum(map(len, itertools.islice(file, source.lines)))]
        while (near := cuts[-1] + size) < end:
            file.seek(near)
            cuts.append(near + len(file.readline(LONGEST_LINE + 1)))
    return [*cuts, end]


def _parse_range(source: Source, start: int, stop: int, scratch: Path) -> Piece:
    with open(source.path, "rb") as file:
        file.seek(start)
        data = file.read(stop - start)
    try:
        return _parse(source, data, 0, scratch / str(start))
    except LineError as error:
        # Only an error needs to know how many lines came before.
        with open(source.path, "rb") as file:
            before = Text(lambda size: file.read(min(size, start - file.tell())))
            line = error.line + sum(map(count_lines, before.blocks()))
        raise ValueError(f"load: {source.path}, line {line}: {error.cause}") from None
    except ValueError as error:
        raise ValueError(f"load: {source.path}, from byte {start} on: {error}") from None


def _parse_stream(source: Source, size: int, scratch: Path) -> list[Piece]:
    pieces: list[Piece] = []
    listed = 0
    with opened(source.path) as text:
        text.skip_to(source.lines)
        for k, data in enumerate(_joined(text.blocks(), size)):
            try:
                pieces.append(_parse(source, data, listed * source.is_array, scratch / str(k)))
            except LineError as error:
                raise LineError(text.line + error.line, error.cause) from None
            listed += pieces[-1].listed
            text.line += count_lines(data)
            if source.header.entries is not None and listed > source.header.entries + MOST_SURPLUS:
                break
    return pieces


def _joined(blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) >= size:
            yield bytes(data)
            data.clear()
    yield bytes(data)


def _parse(source: Source, data: bytes, before: int, stem: Path) -> Piece:
    """Write the runs of the lines in `data`. In an array, `before` entries precede them."""
    respect_memory_limit()
    if not stem.parent.is_dir():
        raise FileNotFoundError(
            f"load: a worker cannot see {stem.parent.parent}; pass into=, a folder that all share"
        )
    text, header = Text(io.BytesIO(data).read), source.header
    if source.market:
        table = matrix_market.table_after(header, text)
        table.rows = before
        coords, values = matrix_market.collect(header, table, len(data) // 4, whole=False)
        if header.field == "integer":
            try:
                unsigned = np.asarray(table.unsigned)
                _, values = matrix_market.with_integer_dtype(
                    header, Entries(coords, values), unsigned
                )
            except EntryError as error:
                line = line_of(Text(io.BytesIO(data).read), error.entry - before)
                raise LineError(line, error.cause) from None
    else:
        table = frostt.table_after(header, text)
        coords, values = frostt.collect(header, table)

    dtype = dtypes.FLOAT64 if values is None else values.dtype
    negative = values is not None and dtype.kind == "i" and bool(values.min(initial=0) < 0)
    least_shape = frostt.least_shape(coords)
    piece = Piece(table.rows - before, [], [], least_shape, dtype, negative)
    mirrored = source.market and header.symmetry != "general"
    for axis in range(1 + mirrored if len(coords[0]) else 0):
        _, order, _ = primitives.sort_coords([coords[axis]], [least_shape[axis]])
        columns = np.stack([primitives.take(column, order) for column in coords])
        rows = columns[axis]
        run = Run(_store(f"{stem}-{axis}-coords", columns), axis, int(rows[0]), int(rows[-1]))
        if values is not None:
            file = _store(f"{stem}-{axis}-values", primitives.take(values, order))
            run = run._replace(values=file)
        piece.runs.append(run)
        # The offset varies, because the runs of a shuffled file would all report the same rows.
        step = len(rows) // SAMPLES + 1
        sample = rows[int(rows.sum()) % step :: step].copy()
        piece.samples.append((sample, len(rows) / len(sample)))
    return piece


def _store(name: str, array: np.ndarray) -> Path:
    path = Path(f"{name}.npy")
    with replacing(path) as file:  # Dask may run a task twice, and both at once
        np.save(file, array)
    return path


def _dtype(source: Source, pieces: list[Piece]) -> np.dtype:
    if all(piece.dtype.kind != "u" for piece in pieces):
        return pieces[0].dtype
    if any(piece.negative for piece in pieces):
        raise ValueError(f"load: {source.path}: {matrix_market.NO_INTEGER_DTYPE}")
    return np.dtype(np.uint64)


def _assemble(
    source: Source, runs: list[Run], start: int, stop: int, shape: Shape, dtype: np.dtype
) -> SparseTensor:
    """The block of rows `start` to `stop`, from the entries and mirror images that lie in it."""
    respect_memory_limit()
    if not runs:
        return zeros((stop - start, *shape[1:]), dtype)
    columns, numbers = [], []
    for run in runs:
        mapped = np.load(run.coords, mmap_mode="r")
        # With any other dtype for the ends, NumPy would convert the whole run to search it.
        ends = np.array([max(start, run.first) - 1, min(stop - 1, run.last)], mapped.dtype)
        span = slice(*np.searchsorted(mapped[run.axis], ends, "right"))
        part = np.array(mapped[:, span])
        # From a run by columns, skip the entries that the run by rows has already supplied.
        new = (part[0] < start) | (part[0] >= stop) if run.axis else slice(None)
        columns.append(part[:, new])
        if run.values:
            numbers.append(np.array(np.load(run.values, mmap_mode="r")[span]).view(dtype)[new])
    coords, _ = checked_coords(np.concatenate(columns, axis=1), shape, "load")
    coords, values = (
        [*map(np.ascontiguousarray, coords)],
        np.concatenate(numbers) if numbers else None,
    )
    del columns, numbers
    if not source.market:
        return from_entries(coords, values, shape)[start:stop]
    try:
        return matrix_market.assemble(source.header, Entries(coords, values))[start:stop]
    except EntryError as error:
        raise ValueError(f"load: {source.path}: {error.cause}") from None
