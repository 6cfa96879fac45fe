"""`load` and `save`, and the table of file formats."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from sparsa.core.axes import as_shape
from sparsa.core.tensor import SparseTensor
from sparsa.dense.dtypes import with_plain_booleans
from sparsa.host import loading
from sparsa.io.atomic import replacing
from sparsa.io.compression import COMPRESSIONS, compressing, compression_of
from sparsa.io.progress import Callback, reporting
from sparsa.ops.operands import as_operand, on_host


class Format(NamedTuple):
    """A file format. Its `module` is imported on first use, since it may need Numba or an extra.

    The module has `read(path, progress)`, `write(file, a, progress)` and `refusal(a)`. The last
    returns the reason why the format cannot hold `a`, or None if it can.
    """

    name: str
    module: str
    text: bool  # a text format may be compressed, and holds no fill value or dense axes


MATRIX_MARKET = Format("Matrix Market", "sparsa.io.matrix_market", text=True)
BINSPARSE = Format("Binsparse", "sparsa.io.binsparse", text=False)
FORMATS = {
    ".mtx": MATRIX_MARKET,
    ".mm": MATRIX_MARKET,
    ".tns": Format("FROSTT", "sparsa.io.frostt", text=True),
    ".npz": Format("npz", "sparsa.io.npz", text=False),
    ".h5": BINSPARSE,
    ".hdf5": BINSPARSE,
}


def load(path: str | os.PathLike[str], *, progress: Callback | None = None) -> SparseTensor:
    r"""Read a sparse tensor from a file. The suffix of its name chooses the format.

    Repeated entries are summed, and a symmetric file gives both triangles. Indices are checked as
    the constructors check them, and nothing is unpickled.

    Parameters
    ----------
    path : str or path-like
        The file. Its name ends in one of these, in any letter case:

        - `.mtx` or `.mm`: Matrix Market. Values are read as float64, complex128 or int64, or as
          uint64 if one needs it.
        - `.tns`: FROSTT. Values are read as float64, or as 64-bit integers if float64 would round
          an integer.
        - `.npz`: a file written by `save`, SciPy or pydata/sparse.
        - `.h5` or `.hdf5`: Binsparse, which needs the extra `hdf5`.

        The two text formats may be compressed, with a further suffix `.gz`, `.bz2` or `.xz`.
    progress : callable, optional
        Called with the fraction of the work that is done, and with 1.0 at the end. An error that
        it raises cancels the work.

    Returns
    -------
    SparseTensor
        The tensor, with NumPy values.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous, or exceeds a limit. The message names the file, the
        cause and, in a text format, the line.
    MemoryError
        If the tensor does not fit in memory.

    See Also
    --------
    save : Write a file.
    sparsa.dask.load : Read a text file that is larger than memory.

    Examples
    --------
    >>> import pathlib, sparsa, tempfile
    >>> text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 0.5\n"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "a.mtx")
    ...     _ = path.write_text(text)
    ...     a = sparsa.load(path)
    >>> a.to_dense()
    array([[4. , 0.5],
           [0.5, 0. ]])
    """
    path = Path(path)
    with reporting(progress, "load") as counter:
        try:
            return loading.load(format_of(path, "load").module).read(path, counter)
        except MemoryError as error:
            raise MemoryError(f"load: {path}: {str(error) or 'out of memory'}") from None


def save(path: str | os.PathLike[str], a: Any, *, progress: Callback | None = None) -> None:
    """Write a sparse tensor to a file. The suffix of its name chooses the format.

    An existing file is replaced only once the new one is complete, and keeps its permissions.

    Parameters
    ----------
    path : str or path-like
        The file, with one of the suffixes that `load` reads. `.npz` holds any tensor exactly, and
        SciPy reads it if SciPy can hold the tensor. The text formats keep every number exactly,
        but not the width of the dtype.
    a : SparseTensor or another library's sparse array
        The tensor. Its values may be those of NumPy, PyTorch or JAX.
    progress : callable, optional
        Called with the fraction of the work that is done, and with 1.0 at the end. An error that
        it raises before the end cancels the work, and leaves an existing file unchanged.

    Raises
    ------
    ValueError
        If the format cannot hold the fill value, the dense axes, the rank or the dtype of `a`.

    See Also
    --------
    load : Read a file.

    Examples
    --------
    >>> import pathlib, sparsa, tempfile
    >>> a = sparsa.coo([[0, 1], [2, 0]], [0.1, -7.0], (2, 3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "a.mtx")
    ...     sparsa.save(path, a)
    ...     print(path.read_text(), end="")
    %%MatrixMarket matrix coordinate real general
    2 3 2
    1 3 0.1
    2 1 -7
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"save: the path comes first, as in save(path, a), not {type(path).__name__}"
        )
    path = Path(path)
    file_format = format_of(path, "save")
    module, a = loading.load(file_format.module), _on_host(a)
    if cause := module.refusal(a) or (file_format.text and _text_refusal(a)):
        raise ValueError(f"save: {path}: {file_format.name} {cause}; .npz holds any tensor")
    with (
        reporting(progress, "save") as counter,
        replacing(path) as file,
        compressing(file, path) as stream,
    ):
        module.write(stream, a, counter)


def format_of(path: Path, operation: str) -> Format:
    """The format that the name of `path` stands for, in any letter case."""
    compressed = compression_of(path)
    file_format = FORMATS.get((path.with_suffix("") if compressed else path).suffix.lower())
    if file_format is None or (compressed and not file_format.text):
        raise ValueError(
            f"{operation}: {path}: the name must end in one of {', '.join(FORMATS)}; "
            f"a text format may be followed by one of {', '.join(COMPRESSIONS)}"
        )
    return file_format


def _on_host(x: Any) -> SparseTensor:
    """`x` as a tensor of NumPy arrays that is not a lazy view."""
    a = as_operand(x, "save", share=True)
    if not isinstance(a, SparseTensor):
        raise TypeError(f"save: this {type(x).__name__} is dense; pass sparsa.from_dense(x)")
    as_shape(a.shape, "save")  # `load` would refuse a shape that is past the limits
    pattern, values = on_host(a, "save")._parts()
    return SparseTensor._from_parts(pattern, with_plain_booleans(values), a.fill_value)


def _text_refusal(a: SparseTensor) -> str | None:
    if a.fill_value != 0:
        return f"reads absent entries as 0, but the fill value is {a.fill_value}"
    if a.dense_shape:
        return f"has one number for each entry, but there are dense axes of shape {a.dense_shape}"
    return None
