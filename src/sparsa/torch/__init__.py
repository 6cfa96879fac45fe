"""PyTorch layers over `sparsa.nn`. Importing this imports PyTorch."""

from sparsa.host import extras

with extras.needed("torch", __name__):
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
