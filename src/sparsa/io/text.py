"""A text file, compressed or not, as blocks of whole lines. LF, CRLF and CR all end a line."""

import codecs
import contextlib
import functools
import importlib
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from sparsa.backends.cpu.threads import get_num_threads
from sparsa.io.progress import Progress

# Each is imported on first use, because Python can be built without it.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
SIGNATURES = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".xz": b"\xfd7zXZ"}

BYTES_PER_THREAD = 1 << 18  # in each block: the text and its numbers stay in a core's own cache
BLOCKS, SMALLEST_BLOCK = 12, 1 << 16  # so that scratch space stays small beside a small tensor
LONGEST_LINE = 1 << 24  # so that a file which is not text is refused before it fills the memory
LONGEST_QUOTE = 60
GZIP_LEVEL = 6  # that of the gzip command; Python's own default is much slower
# The text that is compressed on its own: several times gzip's window, or one block of bzip2's.
STREAM_BYTES = {"gzip": 1 << 17, "bz2": 900_000, "lzma": 1 << 20}
MOST_COMPRESSORS = 8  # each of xz's takes about 100 MB

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)")


class LineError(ValueError):
    """A fault on one line of some text. `opened` adds the name of the file."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line, self.cause = line, cause


class _UnreadableError(ValueError):
    """What follows the blocks given so far cannot be had as lines."""


class Text:
    """Lines, which are taken one at a time for a header and then in blocks.

    `read(size)` gives the bytes, from the start of a line to the end of one: a whole file or any
    such range of it. A block has about `most` bytes, or fewer if there are few threads.
    """

    def __init__(self, read: Callable[[int], bytes], most: int = LONGEST_LINE) -> None:
        self.line = 0  # how many lines have been taken; whoever takes blocks keeps this up
        self._blocks = _whole_lines(read, min(most, BYTES_PER_THREAD * get_num_threads()))
        self._block, self._start = b"", 0

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        while not (found := _LINE.match(self._block, self._start)):
            self._block, self._start = next(self._blocks), 0
        self.line, self._start = self.line + 1, found.end()
        return found[1]

    def blocks(self) -> Iterator[bytes]:
        """All that is left, in blocks that each end with a line end."""
        rest, self._block, self._start = self._block[self._start :], b"", 0
        if rest:
            yield rest
        yield from self._blocks


@contextlib.contextmanager
def opened(path: Path, progress: Progress | None = None) -> Iterator[Text]:
    """The text in `path`. A `LineError` raised meanwhile becomes the error that `load` reports."""
    module = COMPRESSIONS.get(path.suffix.lower())
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(path, "rb"))
        for suffix, signature in SIGNATURES.items():
            if suffix != path.suffix.lower() and file.peek().startswith(signature):
                cause = f"it holds {COMPRESSIONS[suffix]} data, so its name must end in {suffix}"
                raise ValueError(f"load: {path}: {cause}")
        read: Callable[[int], bytes] = file.read
        if module:
            stream = stack.enter_context(importlib.import_module(module).open(file, "rb"))
            read = _decompressing(stream.read, module)
            if get_num_threads() > 1:
                read = _ahead(read, stack.enter_context(ThreadPoolExecutor(1)))
        size = os.fstat(file.fileno()).st_size
        if progress and file.seekable():
            progress.total, read = size, _counting(read, file, progress)
        text = Text(read, max(size // BLOCKS, SMALLEST_BLOCK))
        try:
            yield text
        except LineError as error:
            raise ValueError(f"load: {path}, line {error.line}: {error.cause}") from None
        except _UnreadableError as error:
            raise ValueError(f"load: {path}, from line {text.line + 1} on: {error}") from None


@contextlib.contextmanager
def compressing(file: BinaryIO, path: Path) -> Iterator[Any]:
    """What to write to, so that `file` is compressed as the name of `path` says."""
    module = COMPRESSIONS.get(path.suffix.lower())
    if module is None:
        yield file
        return
    compress = importlib.import_module(module).compress
    if module == "gzip":
        # With no time in it, the same tensor always gives the same bytes.
        compress = functools.partial(compress, compresslevel=GZIP_LEVEL, mtime=0)
    with _Streams(file, compress, STREAM_BYTES[module]) as streams:
        yield streams
        streams.finish()


class _Streams(ThreadPoolExecutor):
    """Text that is compressed in parts, at once. Each format reads joined streams as one."""

    def __init__(self, file: BinaryIO, compress: Callable[[Any], bytes], size: int) -> None:
        self._ahead = min(get_num_threads(), MOST_COMPRESSORS)
        super().__init__(self._ahead)
        self._file, self._compress, self._size, self._text = file, compress, size, bytearray()
        self._coming: deque[Future[bytes]] = deque()

    def write(self, text: Any) -> None:
        self._text += memoryview(text)
        while len(self._text) > self._size:
            if len(self._coming) > self._ahead:
                self._file.write(self._coming.popleft().result())
            self._coming.append(self.submit(self._compress, self._text[: self._size]))
            del self._text[: self._size]

    def writelines(self, pieces: Iterable[Any]) -> None:
        for piece in pieces:
            self.write(piece)

    def finish(self) -> None:
        last = self._compress(self._text)
        self._file.writelines([*(part.result() for part in self._coming), last])


def line_at(block: bytes, start: int) -> bytes:
    """The line of `block` that begins at `start`."""
    found = _LINE.match(block, start)
    assert found is not None
    return found[1]


def quoted(text: bytes) -> str:
    """Part of a file, made fit for a message."""
    shown = repr(text[:LONGEST_QUOTE].decode(errors="replace"))
    return shown + "..." * (len(text) > LONGEST_QUOTE)


def _whole_lines(read: Callable[[int], bytes], size: int) -> Iterator[bytes]:
    data, begun = read(size).removeprefix(codecs.BOM_UTF8), b""
    while data:
        # A CR at the very end may be half of a CRLF.
        if cut := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1:
            yield b"".join((begun, memoryview(data)[:cut]))
            begun = b""
        begun += data[cut:]
        if len(begun) > LONGEST_LINE:
            raise _UnreadableError(f"no line ends within {LONGEST_LINE:,} bytes")
        data = read(size)
    if begun:
        yield begun + b"\n"


def _counting(
    read: Callable[[int], bytes], file: BinaryIO, progress: Progress
) -> Callable[[int], bytes]:
    """`read`, which reports how far into `file` it has come."""

    def counted(size: int) -> bytes:
        # Not `tell`, which would wait for a read on another thread.
        progress.add(os.lseek(file.fileno(), 0, os.SEEK_CUR) - progress.done)
        return read(size)

    return counted


def _decompressing(read: Callable[[int], bytes], module: str) -> Callable[[int], bytes]:
    def checked(size: int) -> bytes:
        try:
            return read(size)
        except MemoryError:
            raise
        except Exception as error:  # each library has its own kinds, with no common base
            raise _UnreadableError(f"the {module} data cannot be read: {error}") from None

    return checked


def _ahead(read: Callable[[int], bytes], pool: ThreadPoolExecutor) -> Callable[[int], bytes]:
    """`read`, one block ahead on another thread: decompressing takes longer than parsing."""
    coming = None

    def read_ahead(size: int) -> bytes:
        nonlocal coming
        data = coming.result() if coming else read(size)
        coming = pool.submit(read, size) if len(data) == size else None
        return data

    return read_ahead
