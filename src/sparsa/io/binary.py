"""Binary files, whose errors come from other libraries and do not name them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

LONGEST_CAUSE = 600


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file at `path`. An error raised meanwhile becomes the one that `load` reports."""
    with open(path, "rb") as file:
        try:
            yield file
        except MemoryError:
            raise
        except Exception as error:  # each library has its own kinds, with no common base
            raise ValueError(f"load: {path}: {shortened(str(error) or repr(error))}") from error


def shortened(cause: str) -> str:
    """`cause`, which may quote any amount of a file, less its middle if it is long."""
    half = LONGEST_CAUSE // 2
    return cause if len(cause) <= LONGEST_CAUSE else f"{cause[:half]} ... {cause[-half:]}"
