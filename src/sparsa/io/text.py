"""A text file, compressed or not, as blocks of whole lines. LF, CRLF and CR all end a line."""

import codecs
import contextlib
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from sparsa import tuning
from sparsa.host.threads import get_num_threads
from sparsa.io.compression import COMPRESSIONS, Decompressed, compression_of
from sparsa.io.progress import Progress

LONGEST_LINE = 1 << 24  # so that a file which is not text is refused before it fills the memory
MOST_SKIPPED_LINES, MOST_SKIPPED_BYTES = 1 << 20, 1 << 26  # of comments and blank lines in a row
LONGEST_QUOTE = 60

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)")
_FILLED = re.compile(rb"[ \t]*[^ \t\r\n%#]")  # starts a line that is not blank or a comment
_LATER_FILLED = re.compile(rb"[\r\n]" + _FILLED.pattern)


class LineError(ValueError):
    """A fault on one line of some text. `opened` adds the name of the file."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line, self.cause = line, cause


class _UnreadableError(ValueError):
    """The rest of the file cannot be read as lines: it is damaged, or exceeds a limit."""


class Text:
    """The lines of a text. A header takes them one at a time, and a table takes the rest in blocks.

    `read(size)` supplies the bytes, of a whole file or of any range of whole lines. A block has at
    most about `most` bytes, and fewer if there are few threads to parse it.
    """

    def __init__(self, read: Callable[[int], bytes], most: int = LONGEST_LINE) -> None:
        self.line = 0  # how many lines have been taken; a caller of `blocks` must update it
        self._blocks = _limit_comments(
            _whole_lines(read, min(most, tuning.TEXT_BYTES_PER_THREAD * get_num_threads()))
        )
        self._block, self._start = b"", 0

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        while not (match := _LINE.match(self._block, self._start)):
            self._block, self._start = next(self._blocks), 0
        self.line, self._start = self.line + 1, match.end()
        return match[1]

    def skip_to(self, line: int) -> None:
        """Take the lines up to and including this one."""
        while self.line < line:
            next(self)

    def blocks(self) -> Iterator[bytes]:
        """All that is left, in blocks that each end with a line end."""
        rest, self._block, self._start = self._block[self._start :], b"", 0
        if rest:
            yield rest
        yield from self._blocks


@contextlib.contextmanager
def opened(path: Path, progress: Progress | None = None) -> Iterator[Text]:
    """Open `path` as text. A `LineError` in the block becomes an error that names the file."""
    compression = compression_of(path)
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(path, "rb"))
        for suffix, other in COMPRESSIONS.items():
            if other != compression and file.peek().startswith(other.signature):
                cause = f"it holds {other.module} data, so its name must end in {suffix}"
                raise ValueError(f"load: {path}: {cause}")
        read: Callable[[int], bytes] = file.read
        if compression:
            read = Decompressed(file, compression.module).read
            if get_num_threads() > 1:
                read = _reading_ahead(read, stack.enter_context(ThreadPoolExecutor(1)))
        size = os.fstat(file.fileno()).st_size
        if progress and file.seekable():
            progress.total, read = size, _counting(read, file, progress)
        text = Text(read, max(size // tuning.TEXT_BLOCKS, tuning.TEXT_SMALLEST_BLOCK))
        try:
            yield text
        except LineError as error:
            raise ValueError(f"load: {path}, line {error.line}: {error.cause}") from None
        except _UnreadableError as error:
            raise ValueError(f"load: {path}, from line {text.line + 1} on: {error}") from None


def count_lines(block: bytes) -> int:
    """How many line ends `block` has."""
    return block.count(b"\n") + block.count(b"\r") - block.count(b"\r\n")


def is_filled(line: bytes) -> bool:
    """Whether `line` is neither blank nor a comment."""
    return _FILLED.match(line) is not None


def line_at(block: bytes, start: int) -> bytes:
    """The line of `block` that begins at `start`."""
    match = _LINE.match(block, start)
    assert match is not None
    return match[1]


def quoted(text: bytes) -> str:
    """The start of `text` in quotes, for an error message."""
    shown = repr(text[:LONGEST_QUOTE].decode(errors="replace"))
    return shown + "..." * (len(text) > LONGEST_QUOTE)


def _whole_lines(read: Callable[[int], bytes], size: int) -> Iterator[bytes]:
    """The bytes of `read` in blocks of about `size`, each cut after its last line end."""
    try:
        data, unfinished = read(size).removeprefix(codecs.BOM_UTF8), bytearray()
        while data:
            if len(unfinished) + len(data) > LONGEST_LINE:
                _check_length(unfinished, data)
            # A CR at the very end may be half of a CRLF.
            cut = data.rfind(b"\n") + 1
            cut = data.rfind(b"\r", cut, -1) + 1 or cut
            if cut or unfinished.endswith(b"\r"):
                yield b"".join((unfinished, memoryview(data)[:cut]))
                unfinished.clear()
            unfinished += data[cut:]
            data = read(size)
    except ValueError as error:
        raise _UnreadableError(error) from None
    if unfinished:
        yield bytes(unfinished) + b"\n"


def _check_length(unfinished: bytearray, data: bytes) -> None:
    """Refuse the `unfinished` line if its continuation in `data` takes it past the limit."""
    rest = data[: LONGEST_LINE + 1 - len(unfinished)]
    if not unfinished.endswith(b"\r") and not count_lines(rest):
        raise ValueError(f"no line ends within {LONGEST_LINE:,} bytes, which is the limit")


def _limit_comments(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """`blocks`, unless they go on for too long with nothing but comments and blank lines."""
    lines = size = 0
    for block in blocks:
        if is_filled(block) or _LATER_FILLED.search(block):
            lines = size = 0
        else:
            lines, size = lines + count_lines(block), size + len(block)
        if lines > MOST_SKIPPED_LINES or size > MOST_SKIPPED_BYTES:
            raise _UnreadableError(
                f"comments and blank lines go on past the limit of {MOST_SKIPPED_LINES:,} lines or "
                f"{MOST_SKIPPED_BYTES:,} bytes in a row"
            )
        yield block


def _counting(
    read: Callable[[int], bytes], file: BinaryIO, progress: Progress
) -> Callable[[int], bytes]:
    """Wrap `read` so that it reports the position in `file` to `progress`."""

    def counted(size: int) -> bytes:
        # `file.tell()` would wait for a read that is under way on another thread.
        progress.add(os.lseek(file.fileno(), 0, os.SEEK_CUR) - progress.done)
        return read(size)

    return counted


def _reading_ahead(
    read: Callable[[int], bytes], pool: ThreadPoolExecutor
) -> Callable[[int], bytes]:
    """Wrap `read` so that another thread decompresses the next block while this one is parsed."""
    pending = None

    def read_ahead(size: int) -> bytes:
        nonlocal pending
        data = pending.result() if pending else read(size)
        pending = pool.submit(read, size) if len(data) == size else None
        return data

    return read_ahead
