"""The file formats, by suffix."""

import os
from pathlib import Path
from types import ModuleType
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
    """`module` is imported on first use, since it may need Numba or an extra.

    It has `read(path, progress)`, `write(file, a, progress)`, and `refusal(a)`, which is None if
    it can hold `a`.
    """

    name: str
    module: str
    text: bool  # a line for each entry: compressible, and with no fill value or dense axes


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
    """The tensor in a file, whose suffix tells its format.

    - `.mtx` or `.mm`: Matrix Market, as float64, complex128, int64 or, where needed, uint64.
    - `.tns`: FROSTT, as float64, or as int64 or uint64 if float64 would round an integer.
    - `.npz`: written by `save`, SciPy or pydata/sparse. Nothing is unpickled.
    - `.h5` or `.hdf5`: Binsparse, with the extra `hdf5`.

    The first two may be followed by `.gz`, `.bz2` or `.xz`. Symmetric files give both triangles,
    and repeated entries are summed. `progress` is called with the share that is done, rising to
    1.0 at the end; an error that it raises cancels the work.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous, or passes a limit. The message gives the file, the
        cause and, in text, the line.
    MemoryError
        If the tensor does not fit in memory.
    """
    path = Path(path)
    with reporting(progress, "load") as counter:
        try:
            return _module(format_of(path, "load")).read(path, counter)
        except MemoryError as error:
            raise MemoryError(f"load: {path}: {str(error) or 'out of memory'}") from None


def save(path: str | os.PathLike[str], a: Any, *, progress: Callback | None = None) -> None:
    """Write `a`, a tensor or another library's sparse array, in the format that `load` would read.

    `.npz` holds any tensor exactly, and SciPy reads it wherever SciPy can hold the tensor. Text
    keeps every number but not the width of its dtype. An existing file is replaced only once the
    new one is complete, and keeps its permissions. `progress` is as for `load`.

    Raises
    ------
    ValueError
        If the format cannot hold the fill value, the dense axes, the rank or the dtype of `a`.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"save: the path comes first, as in save(path, a), not {type(path).__name__}"
        )
    path = Path(path)
    found = format_of(path, "save")
    module, a = _module(found), _on_host(a)
    if cause := module.refusal(a) or (found.text and _text_refusal(a)):
        raise ValueError(f"save: {path}: {found.name} {cause}; .npz holds any tensor")
    with (
        reporting(progress, "save") as counter,
        replacing(path) as file,
        compressing(file, path) as stream,
    ):
        module.write(stream, a, counter)


def format_of(path: Path, operation: str) -> Format:
    """The format that the name of `path` stands for, in any letter case."""
    compressed = compression_of(path)
    found = FORMATS.get((path.with_suffix("") if compressed else path).suffix.lower())
    if found is None or (compressed and not found.text):
        raise ValueError(
            f"{operation}: {path}: the name must end in one of {', '.join(FORMATS)}; "
            f"a text format may be followed by one of {', '.join(COMPRESSIONS)}"
        )
    return found


def _module(found: Format) -> ModuleType:
    return loading.load(found.module)


def _on_host(x: Any) -> SparseTensor:
    """`x` as a tensor of NumPy arrays that is not a lazy view."""
    a = as_operand(x, "save", share=True)
    if not isinstance(a, SparseTensor):
        raise TypeError(f"save: this {type(x).__name__} is dense; pass sparsa.from_dense(x)")
    as_shape(a.shape, "save")  # or `load` would refuse the file
    pattern, values = on_host(a, "save").parts()
    return SparseTensor.of(pattern, with_plain_booleans(values), a.fill_value)


def _text_refusal(a: SparseTensor) -> str | None:
    if a.fill_value != 0:
        return f"reads absent entries as 0, but the fill value is {a.fill_value}"
    if a.dense_shape:
        return f"has one number for each entry, but there are dense axes of shape {a.dense_shape}"
    return None
