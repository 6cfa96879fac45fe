"""PyTorch layers over `sparsa.nn`. Importing this imports PyTorch.

The folder also holds all else that PyTorch needs. `adapter` lets its tensors be values, and
`exchange` converts its sparse ones. `checkpointing`, `collating`, `compiling` and `threads` are
hooks, which run when a part of PyTorch is imported.
"""

from typing import TYPE_CHECKING, Any

from sparsa.host import extras
from sparsa.host.loading import load

with extras.needed("torch", __name__):
    import torch  # noqa: F401

if TYPE_CHECKING:
    from sparsa.torch.convolution import (
        Conv1d,
        Conv2d,
        Conv3d,
        ConvTranspose1d,
        ConvTranspose2d,
        ConvTranspose3d,
        SubmanifoldConv1d,
        SubmanifoldConv2d,
        SubmanifoldConv3d,
    )
    from sparsa.torch.linear import Linear
    from sparsa.torch.pooling import AvgPool, MaxPool, Upsample
    from sparsa.torch.stored import BatchNorm, Dropout, OnValues, ReLU

__all__ = [
    "AvgPool",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Dropout",
    "Linear",
    "MaxPool",
    "OnValues",
    "ReLU",
    "SubmanifoldConv1d",
    "SubmanifoldConv2d",
    "SubmanifoldConv3d",
    "Upsample",
]


def __getattr__(name: str) -> Any:
    # A hook may import this package while PyTorch itself is only half imported.
    if name in __all__:
        for file in ("convolution", "linear", "pooling", "stored"):
            if layer := getattr(load(f"{__name__}.{file}"), name, None):
                return layer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
