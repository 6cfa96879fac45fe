"""Dask arrays whose blocks are sparse tensors. This needs the extra `dask`.

`tasks`, `chunks` and `rechunking` register tensors with a part of Dask once that part is imported.
A worker imports sparsa when it unpickles its first task or block, so it needs no setting up.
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
_FILES = {"from_tensor": "blocks", "softmax": "blocks", "load": "files", "save": "files"}


def __getattr__(name: str) -> Any:
    # `import dask` imports this package for its hooks, and must not pay for `dask.array`.
    if name not in _FILES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with extras.needed("dask", __name__):
        _load("dask.array")
        hooks.require(hooks.BLOCKS)
        return getattr(_load(f"{__name__}.{_FILES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
