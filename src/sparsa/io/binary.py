"""What the binary formats share: arrays that arrive in parts, and errors that name the file."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sparsa.io.growing import Growing

BYTES_PER_PART = 1 << 20


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file at `path`. An error raised meanwhile becomes the one that `load` reports."""
    with open(path, "rb") as file:
        try:
            yield file
        except MemoryError:
            raise
        except Exception as error:  # each library has its own kinds, with no common base
            raise ValueError(f"load: {path}: {str(error) or repr(error)}") from error


def joined(
    parts: Iterable[np.ndarray], name: str, dtype: np.dtype, count: int, size: int
) -> np.ndarray:
    """The `count` items that a header promises in `parts`, from a file of `size` bytes."""
    items = Growing(dtype.newbyteorder("="), size // dtype.itemsize, count)
    for part in parts:
        # A boolean may be any byte in a file, but kernels take it for 0 or 1.
        items.extend(part.view(np.uint8) if dtype.kind == "b" else part)
        if len(items) > count:
            raise ValueError(f"{name} should have {count} items, but it has more")
    if len(items) < count:
        raise ValueError(f"{name} should have {count} items, but it has {len(items)}")
    return items.take()
