"""The optional libraries, and what to say when one is missing."""

import contextlib
import sys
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
# Libraries that sparsa only exchanges arrays with have no extra: their module, and their package.
NEIGHBOURS = {
    "paddle": ("paddle", "paddlepaddle"),
    "pydata": ("sparse", "sparse"),
    "tensorflow": ("tensorflow", "tensorflow"),
}


@contextlib.contextmanager
def needed(extra: str, user: str) -> Iterator[None]:
    """Around the imports that `user` takes from an extra or a neighbour.

    A missing library, or a release that lacks what is imported, names the install command.
    """
    try:
        yield
    except ImportError as error:
        library = str(error.name).partition(".")[0]
        module, package = NEIGHBOURS.get(extra, (None, None))
        if library == module:
            remedy = f"run: pip install {package}"
        elif library in LIBRARIES.get(extra, ()):
            remedy = f'in a clone of sparsa, run: pip install ".[{extra}]"'
        else:
            raise
        if sys.modules.get(library):
            installed = f"{library} {getattr(sys.modules[library], '__version__', '')}".strip()
            message = f"{user} does not work with this {installed} ({error}); {remedy}"
            raise ImportError(message, name=library) from error
        if isinstance(error, ModuleNotFoundError):
            raise ModuleNotFoundError(f"{user} needs {library}; {remedy}", name=library) from error
        raise
