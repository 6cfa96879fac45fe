"""The file formats, by suffix."""

import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from sparsa.backends import loading
from sparsa.io.text import COMPRESSIONS
from sparsa.tensor import SparseTensor


class Format(NamedTuple):
    module: str  # has `read(path)`; imported on first use, since it may need Numba or an extra
    compressible: bool


FORMATS = {
    ".mtx": Format("sparsa.io.matrix_market", compressible=True),
    ".mm": Format("sparsa.io.matrix_market", compressible=True),
}


def load(path: str | os.PathLike[str]) -> SparseTensor:
    """The tensor in a file, whose suffix tells its format.

    Matrix Market files end in `.mtx` or `.mm`, then `.gz`, `.bz2` or `.xz` if compressed. Real and
    pattern files give float64, complex files complex128, and integer files int64, or uint64 where
    a value needs it. Symmetric files give both triangles, and repeated entries are summed.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message gives the file, the line and the cause.
    """
    path = Path(path)
    return _module(path, "load").read(path)


def _module(path: Path, operation: str) -> ModuleType:
    with loading:
        return importlib.import_module(format_of(path, operation).module)


def format_of(path: Path, operation: str) -> Format:
    """The format that the name of `path` stands for, in any letter case."""
    compressed = path.suffix.lower() in COMPRESSIONS
    found = FORMATS.get((path.with_suffix("") if compressed else path).suffix.lower())
    if found is None or (compressed and not found.compressible):
        raise ValueError(
            f"{operation}: {path}: the name must end in one of {', '.join(FORMATS)}; "
            f"a text format may be followed by one of {', '.join(COMPRESSIONS)}"
        )
    return found
