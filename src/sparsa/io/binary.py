"""Opening binary files, so that the errors of the libraries that parse them name the file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

LONGEST_CAUSE = 600


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Open `path`, and turn any error in the block into a `ValueError` that names the file."""
    with open(path, "rb") as file:
        try:
            yield file
        except MemoryError:
            raise
        except Exception as error:  # each library has its own kinds, with no common base
            raise ValueError(f"load: {path}: {shortened(str(error) or repr(error))}") from error


def shortened(cause: str) -> str:
    """`cause` without its middle if it is long. A message may quote any amount of a file."""
    half = LONGEST_CAUSE // 2
    return cause if len(cause) <= LONGEST_CAUSE else f"{cause[:half]} ... {cause[-half:]}"
