"""Telling the caller of `load` or `save` how far it has come."""

import contextlib
from collections.abc import Callable, Iterator

Callback = Callable[[float], object]

STEP = 0.001  # no bar shows less


class Progress:
    """A format sets `total`, in any unit, and counts towards it on the calling thread."""

    def __init__(self, callback: Callback | None = None) -> None:
        self.total = self.done = 0
        self._callback, self._told = callback, 0.0

    def add(self, amount: int) -> None:
        self.done += amount
        if self._callback is not None and self.done < self.total:
            share = self.done / self.total
            if share >= self._told + STEP:
                self._told = share
                try:
                    self._callback(share)
                except Exception as error:
                    raise _Cancelled(error) from None


class _Cancelled(BaseException):
    """Carries a callback's error past the handlers that would blame it on the file."""


@contextlib.contextmanager
def reporting(callback: Callback | None, operation: str) -> Iterator[Progress]:
    """A `Progress` for `callback`, which is given 1.0 only once the block has succeeded."""
    if callback is not None and not callable(callback):
        raise TypeError(f"{operation}: progress is {callback!r}, but it must be a function")
    try:
        yield Progress(callback)
    except _Cancelled as cancelled:
        raise cancelled.args[0] from None
    if callback is not None:
        callback(1.0)
