"""`load` and `save`."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import dask
import dask.array as da

from sparsa.dask import folder, pieces
from sparsa.io.formats import format_of


def load(
    path: str | os.PathLike[str], chunks: Any = None, *, into: str | os.PathLike[str] | None = None
) -> da.Array:
    """A Dask array of the folder that `save` wrote, or of a Matrix Market or FROSTT file.

    The blocks of a folder are read when a task needs them. A text file is converted now, in pieces
    and by the workers, to such a folder. Every worker must see these paths.

    Parameters
    ----------
    chunks : str, int or tuple, optional
        How to cut a text file, as for `from_tensor`.
    into : path, optional
        The folder to convert a text file to. By default it is in Dask's `temporary-directory`,
        and is removed when this process ends.

    Raises
    ------
    ValueError
        If the manifest or the text is malformed. A missing or corrupt block raises when it is read.
        Each message names the file.
    """
    path = Path(path).absolute()
    if path.is_dir():
        if chunks is not None or into is not None:
            raise ValueError(f"load: {path} has its blocks already; use rechunk and save")
        return folder.read(path)
    path.stat()
    if not format_of(path, "load").text:
        raise ValueError(
            f"load: {path} cannot be read in pieces; use from_tensor(sparsa.load(path))"
        )
    if into is None:
        if parent := dask.config.get("temporary-directory", None):
            os.makedirs(parent, exist_ok=True)
        into = tempfile.mkdtemp(prefix="sparsa-", dir=parent)
        atexit.register(_remove, into, os.getpid())
    target = Path(into).absolute()
    target.mkdir(parents=True, exist_ok=True)
    scratch = target / f".runs-{os.urandom(8).hex()}"
    scratch.mkdir()
    try:
        folder.write(target, pieces.parsed(path, chunks, scratch))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return folder.read(target)


def save(path: str | os.PathLike[str], x: da.Array) -> None:
    """Compute `x`, and have the workers write each block to the folder `path` as an `.npz` file.

    The manifest is written last. Until then `load` gives what was saved there before, and only then
    are those blocks removed. Every worker must see the folder.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"save: the path comes first, as in save(path, x), not {type(path).__name__}"
        )
    if not isinstance(x, da.Array):
        raise TypeError(f"save: needs a Dask array, not a {type(x).__name__}; see from_tensor")
    folder.write(Path(path).absolute(), x)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits the exit handlers
        shutil.rmtree(path, ignore_errors=True)
