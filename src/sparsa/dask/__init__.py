"""Dask arrays whose blocks are sparse tensors. This needs the extra `dask`."""

from sparsa import extras
from sparsa.host.loading import building
from sparsa.interop import hooks

with building(), extras.needed("dask", __name__):
    import dask.array  # noqa: F401 (for its hook to run)

    hooks.require(hooks.BLOCKS)
    from sparsa.dask.blocks import from_tensor, softmax
    from sparsa.dask.files import load, save

__all__ = ["from_tensor", "load", "save", "softmax"]
