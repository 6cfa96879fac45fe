"""Reading and writing the strings and vectors at the root of an HDF5 file, with h5py.

The HDF5 library trusts its input. It follows links to other files, invents data that was never
written, and crashes or hangs on some damage. So each object is checked before h5py reads it.
"""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from sparsa import tuning
from sparsa.host import extras, memory
from sparsa.io.progress import Progress

with extras.needed("hdf5", "Binsparse"):
    import h5py
    from h5py import h5t

    from sparsa.io.hdf5_chunks import check_chunks
    from sparsa.io.hdf5_strings import StringGuard


class Root(contextlib.AbstractContextManager["Root"]):
    """The root group of `file`, which has `size` bytes."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.size, self._file, self._guard = size, file, StringGuard(file)
        self._group = h5py.File(self._guard, "r")

    def __exit__(self, *error: object) -> None:
        self._group.close()

    def names(self) -> list[str]:
        """The names of the group's members."""
        return list(self._group)

    def string(self, name: str) -> str | bytes:
        """The attribute called `name`, which must be one string."""
        if name not in (attributes := self._group.attrs):
            raise ValueError(f"its root has no attribute {name!r}, and holds {self.names()}")
        attribute = attributes.get_id(name)
        if attribute.get_type().get_class() != h5t.STRING or attribute.shape != ():
            raise ValueError(f"the attribute {name!r} must be one string")
        if attribute.get_type().is_variable_str():
            if (length := max(self._guard.claimed_lengths(name), default=None)) is None:
                raise ValueError(f"the attribute {name!r} is damaged")
            if length > self.size:
                raise ValueError(f"the attribute {name!r} claims to have {length:,} bytes")
        with self._guard.checking_heaps():
            return attributes[name]

    def vector(self, name: str) -> h5py.Dataset:
        """The dataset called `name`, which must be a vector of numbers within this file."""
        if not isinstance(self._group.get(name, getlink=True), h5py.HardLink) or "/" in name:
            raise ValueError(f"there is no dataset {name!r} of its own among {self.names()}")
        with self._guard.checking_heaps():
            dataset = self._group[name]
        if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 1:
            raise ValueError(f"{name} must be a dataset with one axis")
        if dataset.id.get_type().get_class() not in (h5t.INTEGER, h5t.FLOAT, h5t.ENUM):
            raise ValueError(f"{name} must hold real numbers")
        if dataset.external or dataset.is_virtual:
            raise ValueError(f"{name} is kept in other files, which are never opened")
        return dataset

    def read(self, dataset: h5py.Dataset, progress: Progress) -> np.ndarray:
        """The numbers in a dataset that `vector` returned, in native byte order."""
        if dataset.chunks:
            complete = check_chunks(dataset, self._file, self.size)
        else:
            complete = dataset.nbytes <= min(dataset.id.get_storage_size(), self.size)
        if not complete:
            name = dataset.name.lstrip("/")
            raise ValueError(f"{name} should have {dataset.size} items, but not all were written")
        items = memory.empty(dataset.shape, dataset.dtype.newbyteorder("="))
        for part in _parts(items, *dataset.chunks or ()):
            dataset.read_direct(items, part, part)
            progress.add(items[part].nbytes)
        return items


def write(
    file: BinaryIO, strings: dict[str, str], vectors: dict[str, np.ndarray], progress: Progress
) -> None:
    """Write a file whose root has `strings` as attributes and `vectors` as datasets."""
    progress.total = sum(items.nbytes for items in vectors.values())
    with h5py.File(file, "w") as group:
        group.attrs.update(strings)
        for name, items in vectors.items():
            dataset = group.create_dataset(name, items.shape, items.dtype)
            for part in _parts(items):
                dataset[part] = items[part]
                progress.add(items[part].nbytes)


def _parts(items: np.ndarray, chunk_length: int = 1) -> Iterator[slice]:
    """Slices of `items` for a progress bar to count. They are few, because h5py's calls are slow.

    Each holds whole chunks, so that the library unpacks no chunk twice.
    """
    least = tuning.FILE_PART_BYTES
    step = max(least, min(items.nbytes // 4, 16 * least)) // items.itemsize
    step += -step % chunk_length
    return (slice(start, start + step) for start in range(0, len(items), step))
