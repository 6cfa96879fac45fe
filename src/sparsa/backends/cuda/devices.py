"""Which device a name stands for, and what it takes to compute there."""

from typing import Any

import torch

from sparsa.dense import devices


def as_device(name: Any, operation: str) -> torch.device:
    """The GPU called `name`, with its number."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type != "cuda":
        raise ValueError(f"{operation}: there is no back end for {name!r}; use 'cpu' or 'cuda'")
    if devices.EMULATED:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "it finds no GPU" if torch.version.cuda else "this build of it is for the CPU"
        raise RuntimeError(f"{operation}: PyTorch cannot use {device}, because {cause}")
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise RuntimeError(f"{operation}: there is no {device}; PyTorch finds {count} GPUs")
    devices.cuda("kernels")
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )
