"""The progress bar."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

DELAY_SECONDS = 0.4  # work that ends sooner shows no bar


@contextlib.contextmanager
def bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. It draws a bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = progress.add_task(label, total=None)
    timer = threading.Timer(DELAY_SECONDS, progress.start)
    timer.start()
    try:
        yield lambda fraction: progress.update(task, total=1, completed=fraction)
    finally:
        timer.cancel()
        timer.join()
        if progress.live.is_started:
            progress.stop()
