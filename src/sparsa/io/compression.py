"""gzip, bzip2 and xz. A file may hold several streams, which read as one."""

import contextlib
import functools
import importlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from sparsa.host.threads import get_num_threads


class Compression(NamedTuple):
    """`module` is imported on first use, because Python can be built without it."""

    module: str
    signature: bytes
    stream_bytes: int  # of text that is compressed on its own: a few windows, or bzip2's block


COMPRESSIONS = {
    ".gz": Compression("gzip", b"\x1f\x8b", 1 << 17),
    ".bz2": Compression("bz2", b"BZh", 900_000),
    ".xz": Compression("lzma", b"\xfd7zXZ", 1 << 20),
}
FREE_BYTES = 1 << 30  # so much may come of any file
MOST_INFLATION = 10_000  # beyond that: gzip can reach about 1,000, and xz 7,000
BYTES_PER_READ = 1 << 16
GZIP_LEVEL = 6  # that of the gzip command; Python's own default is much slower
GZIP_WINDOW = 31  # which tells zlib to expect gzip's header and checksum
MOST_COMPRESSORS = 8  # each of xz's takes about 100 MB


def compression_of(path: Path) -> Compression | None:
    """The compression that the name of `path` stands for, in any letter case."""
    return COMPRESSIONS.get(path.suffix.lower())


def check_inflation(compressed: int, inflated: int) -> None:
    """Refuse a small file that would keep a reader busy without end."""
    if inflated > max(FREE_BYTES, MOST_INFLATION * compressed):
        raise ValueError(
            f"{compressed:,} bytes inflate to {inflated:,}, past the limit of {FREE_BYTES:,} or "
            f"{MOST_INFLATION:,} times as many; if that is meant, decompress the file first"
        )


class Decompressed:
    """The contents of all streams in `file`.

    Python's own readers of bzip2 and xz take a damaged stream, or padding, for the end of the file.
    """

    def __init__(self, file: BinaryIO, module: str) -> None:
        self._file, self._module, self._taken, self._given = file, module, 0, 0
        self._stream = _decompressor(module)

    def read(self, size: int) -> bytes:
        """`size` bytes, or at the end fewer."""
        parts = []
        while size and (part := self._some(size)):
            parts.append(part)
            size -= len(part)
            self._given += len(part)
            check_inflation(self._taken, self._given)
        return b"".join(parts)

    def _some(self, size: int) -> bytes:
        while True:
            stream, starved = self._stream, False
            if stream.eof:
                data = stream.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._take()):
                        return b""
                stream = self._stream = _decompressor(self._module)
            else:
                # zlib hands back the input that it has not used, where the others keep it.
                data = getattr(stream, "unconsumed_tail", b"")
                if not data and getattr(stream, "needs_input", True):
                    starved = not (data := self._take())
            try:
                if part := stream.decompress(data, size):
                    return part
            except MemoryError:
                raise
            except Exception as error:  # each library has its own kinds, with no common base
                raise ValueError(f"the {self._module} data is damaged: {error}") from None
            if starved and not stream.eof:
                raise ValueError(f"the {self._module} data is cut short")

    def _take(self) -> bytes:
        data = self._file.read(BYTES_PER_READ)
        self._taken += len(data)
        return data


def _decompressor(module: str) -> Any:
    if module == "gzip":
        return importlib.import_module("zlib").decompressobj(GZIP_WINDOW)
    return getattr(importlib.import_module(module), f"{module.upper()}Decompressor")()


@contextlib.contextmanager
def compressing(file: BinaryIO, path: Path) -> Iterator[Any]:
    """What to write to, so that `file` is compressed as the name of `path` says."""
    compression = compression_of(path)
    if compression is None:
        yield file
        return
    compress = importlib.import_module(compression.module).compress
    if compression.module == "gzip":
        # With no time in it, the same tensor always gives the same bytes.
        compress = functools.partial(compress, compresslevel=GZIP_LEVEL, mtime=0)
    with _Streams(file, compress, compression.stream_bytes) as streams:
        yield streams
        streams.finish()


class _Streams(ThreadPoolExecutor):
    """Text that is compressed in parts, several at once."""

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
