"""Telling the caller of `load` or `save` how much of the work is done."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

Callback = Callable[[float], object]

STEP = 0.001  # the least change that is reported, since no progress bar shows less


class Progress:
    """A format sets `total`, in any unit, and calls `add` on the thread of the user's call."""

    def __init__(self, callback: Callback | None = None) -> None:
        self.total = self.done = 0
        self._callback, self._reported = callback, 0.0

    def add(self, amount: int) -> None:
        self.done += amount
        if self._callback is not None and self.done < self.total:
            fraction = self.done / self.total
            if fraction >= self._reported + STEP:
                self._reported = fraction
                try:
                    self._callback(fraction)
                except Exception as error:
                    self._callback = None  # a library may still write as it closes the file
                    raise _Cancelled(error) from None


class CountedFile:
    """A wrapper around `file` that adds the bytes which a library reads or writes to `progress`."""

    def __init__(self, file: BinaryIO, progress: Progress) -> None:
        self._file, self._progress = file, progress
        self.seek, self.seekable = file.seek, file.seekable
        self.tell, self.flush = file.tell, file.flush

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        self._progress.add(len(data))
        return data

    def write(self, data: Any) -> int:
        count = self._file.write(data)
        self._progress.add(count)
        return count


class _Cancelled(BaseException):
    """Carries a callback's error past the handlers that would blame it on the file."""


@contextlib.contextmanager
def reporting(callback: Callback | None, operation: str) -> Iterator[Progress]:
    """A `Progress` that reports to `callback`. It reports 1.0 only if the block succeeds."""
    if callback is not None and not callable(callback):
        raise TypeError(f"{operation}: progress is {callback!r}, but it must be a function")
    try:
        yield Progress(callback)
    except _Cancelled as cancelled:
        raise cancelled.args[0] from None
    if callback is not None:
        callback(1.0)
