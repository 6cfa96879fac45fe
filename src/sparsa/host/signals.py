"""Putting off Python's signal handlers, so that Ctrl-C cannot leave a piece of work half done."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

SIGACTION_BYTES = 256  # more than a `struct sigaction` takes on any system


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Run the handlers of the signals that arrive within the block when it ends."""
    handlers: dict[int, Callable[..., Any]] = {}
    arrived: dict[int, FrameType | None] = {}
    deferring = True

    def note(number: int, frame: FrameType | None) -> None:
        if deferring:
            arrived[number] = frame
        else:  # a library that set its own handler meanwhile may pass signals on to this one
            handlers[number](number, frame)

    try:
        with contextlib.suppress(ValueError):  # only the main thread sets and runs handlers
            for number in range(1, signal.NSIG):
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    _replace_handler(number, note)
        yield
    finally:
        with contextlib.ExitStack() as due:  # runs every handler, whichever of them raises
            deferring = False
            for number, frame in reversed(arrived.items()):
                due.callback(handlers[number], number, frame)
            for number, handler in handlers.items():
                if signal.getsignal(number) is note:
                    _replace_handler(number, handler)


def _replace_handler(number: int, handler: Callable[..., Any]) -> None:
    """`signal.signal`, which alone would drop the handler and flags that C code has set."""
    if os.name != "posix":
        signal.signal(number, handler)
        return
    sigaction, action = ctypes.pythonapi["sigaction"], (ctypes.c_char * SIGACTION_BYTES)()
    sigaction(number, None, action)
    signal.signal(number, handler)
    sigaction(number, action, None)
