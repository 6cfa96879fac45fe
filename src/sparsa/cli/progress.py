"""The progress bar."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

DELAY_SECONDS = 0.4  # work that ends sooner shows no bar


@contextlib.contextmanager
def bar(label: str) -> Iterator[Callable[[float], None]]:
    """A function to call with the share that is done. Only a terminal sees anything of it."""
    console = Console(stderr=True)
    progress = Progress(
        console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    )
    task = progress.add_task(label, total=None)
    timer = threading.Timer(DELAY_SECONDS, progress.start)
    timer.start()
    try:
        yield lambda share: progress.update(task, total=1, completed=share)
    finally:
        timer.cancel()
        timer.join()
        if progress.live.is_started:
            progress.stop()
