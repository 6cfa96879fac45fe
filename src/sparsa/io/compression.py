"""gzip, bzip2 and xz. A file may hold several compressed streams, which are read as one."""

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
    """A method of compression. Its `module` is imported on first use, since Python may lack it."""

    module: str
    signature: bytes
    stream_bytes: int  # of text in each stream that is written: a few windows, or bzip2's block


COMPRESSIONS = {
    ".gz": Compression("gzip", b"\x1f\x8b", 1 << 17),
    ".bz2": Compression("bz2", b"BZh", 900_000),
    ".xz": Compression("lzma", b"\xfd7zXZ", 1 << 20),
}
FREE_BYTES = 1 << 30  # any file may inflate to this size
MOST_INFLATION = 10_000  # the largest ratio beyond that size; gzip reaches 1,000 and xz 7,000
BYTES_PER_READ = 1 << 16
GZIP_LEVEL = 6  # that of the gzip command; Python's own default is much slower
GZIP_WINDOW = 31  # which tells zlib to expect gzip's header and checksum
MOST_COMPRESSORS = 8  # threads, since an xz compressor takes about 100 MB


def compression_of(path: Path) -> Compression | None:
    """The compression that the name of `path` stands for, in any letter case."""
    return COMPRESSIONS.get(path.suffix.lower())


def check_inflation(compressed: int, inflated: int) -> None:
    """Refuse a decompression bomb: a small file that inflates out of all proportion."""
    if inflated > max(FREE_BYTES, MOST_INFLATION * compressed):
        raise ValueError(
            f"{compressed:,} bytes inflate to {inflated:,}, past the limit of {FREE_BYTES:,} or "
            f"{MOST_INFLATION:,} times as many; if that is meant, decompress the file first"
        )


class Decompressed:
    """A reader of the contents of all streams in `file`.

    `bz2.open` and `lzma.open` would lose data silently: they take a damaged later stream, or
    padding between streams, for the end of the file.
    """

    def __init__(self, file: BinaryIO, module: str) -> None:
        self._file, self._module, self._bytes_in, self._bytes_out = file, module, 0, 0
        self._stream = _decompressor(module)

    def read(self, size: int) -> bytes:
        """The next `size` bytes. There are fewer only at the end of the file."""
        parts = []
        while size and (part := self._next_part(size)):
            parts.append(part)
            size -= len(part)
            self._bytes_out += len(part)
            check_inflation(self._bytes_in, self._bytes_out)
        return b"".join(parts)

    def _next_part(self, size: int) -> bytes:
        while True:
            stream, starved = self._stream, False
            if stream.eof:
                data = stream.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._read_input()):
                        return b""
                stream = self._stream = _decompressor(self._module)
            else:
                # zlib returns the input that it has not used. bz2 and lzma keep it themselves.
                data = getattr(stream, "unconsumed_tail", b"")
                if not data and getattr(stream, "needs_input", True):
                    starved = not (data := self._read_input())
            try:
                if part := stream.decompress(data, size):
                    return part
            except MemoryError:
                raise
            except Exception as error:  # each library has its own kinds, with no common base
                raise ValueError(f"the {self._module} data is damaged: {error}") from None
            if starved and not stream.eof:
                raise ValueError(f"the {self._module} data is cut short")

    def _read_input(self) -> bytes:
        data = self._file.read(BYTES_PER_READ)
        self._bytes_in += len(data)
        return data


def _decompressor(module: str) -> Any:
    if module == "gzip":
        return importlib.import_module("zlib").decompressobj(GZIP_WINDOW)
    return getattr(importlib.import_module(module), f"{module.upper()}Decompressor")()


@contextlib.contextmanager
def compressing(file: BinaryIO, path: Path) -> Iterator[Any]:
    """A stream that writes to `file`, with the compression that the name of `path` stands for."""
    compression = compression_of(path)
    if compression is None:
        yield file
        return
    compress = importlib.import_module(compression.module).compress
    if compression.module == "gzip":
        # Without a time stamp, the same tensor always gives the same bytes.
        compress = functools.partial(compress, compresslevel=GZIP_LEVEL, mtime=0)
    with _ParallelCompressor(file, compress, compression.stream_bytes) as streams:
        yield streams
        streams.finish()


class _ParallelCompressor(ThreadPoolExecutor):
    """A writer that compresses parts of `size` bytes on several threads, each as one stream."""

    def __init__(self, file: BinaryIO, compress: Callable[[Any], bytes], size: int) -> None:
        self._ahead = min(get_num_threads(), MOST_COMPRESSORS)
        super().__init__(self._ahead)
        self._file, self._compress, self._size, self._text = file, compress, size, bytearray()
        self._pending: deque[Future[bytes]] = deque()

    def write(self, text: Any) -> None:
        self._text += memoryview(text)
        while len(self._text) > self._size:
            if len(self._pending) > self._ahead:
                self._file.write(self._pending.popleft().result())
            self._pending.append(self.submit(self._compress, self._text[: self._size]))
            del self._text[: self._size]

    def writelines(self, pieces: Iterable[Any]) -> None:
        for piece in pieces:
            self.write(piece)

    def finish(self) -> None:
        last = self._compress(self._text)
        self._file.writelines([*(part.result() for part in self._pending), last])
