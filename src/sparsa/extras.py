"""The optional libraries, and what to say when one is missing."""

import contextlib
from collections.abc import Iterator

# What sparsa imports from each extra of pyproject.toml.
LIBRARIES = {
    "cuda": ("torch", "triton"),
    "dask": ("dask", "xxhash"),
    "hdf5": ("h5py",),
    "jax": ("jax",),
    "plot": ("matplotlib",),
    "torch": ("torch",),
}


@contextlib.contextmanager
def needed(extra: str, user: str) -> Iterator[None]:
    """Around the imports that `user` takes from `extra`: a failure names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = str(error.name).partition(".")[0]
        if library not in LIBRARIES.get(extra, ()):
            raise
        raise ModuleNotFoundError(
            f'{user} needs {library}; in a clone of sparsa, run: pip install ".[{extra}]"',
            name=library,
        ) from error
