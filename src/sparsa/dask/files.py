"""`load` and `save` for Dask arrays."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import dask
import dask.array as da

from sparsa.dask import external_sort, folder
from sparsa.io.formats import format_of


def load(
    path: str | os.PathLike[str], chunks: Any = None, *, into: str | os.PathLike[str] | None = None
) -> da.Array:
    """Open a folder of blocks, or a Matrix Market or FROSTT file, as a Dask array.

    The blocks of a folder are read lazily, whenever a task needs one. A text file is converted to
    such a folder at once, by the workers, and may be larger than memory. Every worker must see the
    files at the same paths.

    Parameters
    ----------
    path : str or path-like
        A folder that `save` wrote, or a text file that `sparsa.load` reads.
    chunks : str, int or tuple, optional
        How to cut a text file into blocks, as for `from_tensor`.
    into : str or path-like, optional
        The folder to convert a text file to. The default is a new folder in Dask's
        `temporary-directory`, which is removed when this process ends.

    Returns
    -------
    dask.array.Array
        An array whose blocks are sparse tensors.

    Raises
    ------
    ValueError
        If the folder's manifest or the text is malformed. A missing or corrupt block raises only
        when a task reads it. Each message names the file.

    Examples
    --------
    >>> import pathlib, sparsa, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "a.mtx")
    ...     sparsa.save(path, sparsa.eye(5))
    ...     x = sparsa.dask.load(path, chunks=2)
    >>> x.chunks
    ((2, 2, 1), (5,))
    >>> x.sum(axis=0).compute()
    array([1., 1., 1., 1., 1.])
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
        folder.write(target, external_sort.parse_file(path, chunks, scratch))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return folder.read(target)


def save(path: str | os.PathLike[str], x: da.Array) -> None:
    """Compute a Dask array of tensors, and write it to a folder with an `.npz` file for each block.

    The workers write the blocks, so each must see the folder at the same path. An array that was
    saved there before stays readable until the new one is complete, and is then removed.

    Parameters
    ----------
    path : str or path-like
        The folder. It is created if it does not exist.
    x : dask.array.Array
        An array of any shape whose blocks are sparse tensors.

    Examples
    --------
    >>> import sparsa, tempfile
    >>> x = sparsa.dask.from_tensor(sparsa.eye(4), chunks=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sparsa.dask.save(folder, 3 * x)
    ...     sparsa.dask.load(folder).compute().values
    array([3., 3., 3., 3.])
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
