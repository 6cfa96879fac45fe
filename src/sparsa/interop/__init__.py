"""Exchange with other libraries' sparse arrays, a file for each. None is imported until used.

Dask, JAX and PyTorch have folders of their own, where that file is `exchange.py`. Each file has
`read(x, share)`, which gives None for an array that turns out to be dense, and
`export(a, format, ...)`. What comes in is checked like any input and left unchanged.

A library that works in place may move its values along with its indices, which would put a tensor's
values at the wrong positions. So such values cross as copies, unless the user asks to `share`.
"""

import functools
from types import ModuleType
from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.host import extras
from sparsa.host.loading import load
from sparsa.interop.hooks import announce as announce
from sparsa.ops.operands import CONVERTERS, on_host

# The file that reads the subclasses of a class, given by its top-level package and its name.
_READERS = {
    ("dask", "Array"): "dask",
    ("jax", "JAXSparse"): "jax",
    ("paddle", "Tensor"): "paddle",
    ("pandas", "DataFrame"): "pandas",
    ("pandas", "Series"): "pandas",
    ("pandas", "SparseArray"): "pandas",
    ("scipy", "sparray"): "scipy",
    ("scipy", "spmatrix"): "scipy",
    ("sparse", "SparseArray"): "pydata",
    ("tensorflow", "CSRSparseMatrix"): "tensorflow",
    ("tensorflow", "SparseTensor"): "tensorflow",
    ("tensorflow", "Tensor"): "tensorflow",
    ("torch", "Tensor"): "torch",
}
_WITH_A_FOLDER = ("dask", "jax", "torch")


def neighbour(name: str) -> ModuleType:
    """The file for the library `name`, which imports that library."""
    with extras.needed(name, f"to_{name}"):
        return load(f"sparsa.{name}.exchange" if name in _WITH_A_FOLDER else f"{__name__}.{name}")


def export(name: str, a: SparseTensor, *options: Any) -> Any:
    """`a` as an array of the library `name`, on the host."""
    if arrays.device_of(a._storage.values) is not None:
        a = on_host(a, f"to_{name}")
    return neighbour(name).export(a, *options)


@functools.lru_cache(maxsize=256)
def _reader(kind: Any) -> ModuleType | None:
    for base in kind.__mro__:
        if name := _READERS.get((str(base.__module__).partition(".")[0], base.__name__)):
            return neighbour(name)
    return None


def _read(x: Any, share: bool = False) -> SparseTensor | None:
    reader = _reader(type(x))  # type: ignore[arg-type]
    return reader.read(x, share) if reader else None


CONVERTERS.append(_read)
