"""Dask arrays whose blocks are sparse tensors. This needs the extra `dask`."""

from sparsa import extras

with extras.needed("dask", __name__):
    from sparsa.dask.blocks import from_tensor, softmax
    from sparsa.dask.files import load, save

__all__ = ["from_tensor", "load", "save", "softmax"]
