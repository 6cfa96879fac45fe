"""Dask arrays whose blocks are sparse tensors. This needs the extra `dask`.

The modules `tasks`, `chunks`, `quotients` and `rechunking` each register tensors with one part of
Dask, when that part is imported. A worker needs no setup: it imports sparsa when it unpickles its
first task.
"""

from typing import TYPE_CHECKING, Any

from sparsa.host import extras
from sparsa.host.loading import load as _load
from sparsa.interop import hooks

with extras.needed("dask", __name__):
    import dask  # noqa: F401

if TYPE_CHECKING:
    from sparsa.dask.blocks import from_tensor, softmax
    from sparsa.dask.files import load, save

__all__ = ["from_tensor", "load", "save", "softmax"]


def __getattr__(name: str) -> Any:
    # The functions are imported on first use. `import dask` imports this package for its hooks,
    # and should not be slowed down by importing `dask.array` too.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with extras.needed("dask", __name__):
        _load("dask.array")
        hooks.require(hooks.BLOCKS)
        # Both are imported, so that any function reports a release of Dask that is too old.
        blocks, files = _load(f"{__name__}.blocks"), _load(f"{__name__}.files")
    return (vars(blocks) | vars(files))[name]


def __dir__() -> list[str]:
    return __all__
