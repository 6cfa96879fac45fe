"""A pattern as a buffer, so that it reaches every replica of a model along with its values.

`DistributedDataParallel` overwrites parameters and buffers with those of the first process, whose
seed or checkpoint may have given it another pattern. Other tools average buffers or leave them
uninitialised, so a checksum at the end tells a pattern from such debris.
"""

import zlib

import numpy as np
import torch

import sparsa
from sparsa import dtypes
from sparsa.pattern import Pattern


def packed(pattern: Pattern, device: torch.device | str) -> torch.Tensor:
    """`indptr`, `indices` and their checksum."""
    pattern = pattern.on(None)
    numbers = np.concatenate([pattern.indptr, pattern.indices, np.zeros(1, dtypes.INT32)])
    numbers[-1] = _checksum(numbers)
    with torch.inference_mode(False):
        return torch.from_numpy(numbers).to(device)


def may_be_overwritten(buffer: torch.Tensor) -> bool:
    """Whether another process could have written to `buffer`. Reading it waits for a GPU."""
    distributed = torch.distributed
    return distributed.is_available() and distributed.is_initialized() and not buffer.is_meta


def unpacked(buffer: torch.Tensor, own: Pattern) -> Pattern:
    """The pattern in `buffer`, which once held `own`; `own` again if it holds none."""
    if int(buffer[-1]) == own.derived("checksum", lambda: int(packed(own, "cpu")[-1])):
        return own
    numbers, split = buffer.numpy(force=True), own.shape[0] + 1
    if numbers[-1] != _checksum(numbers):
        return own
    return sparsa.csr(numbers[:split], numbers[split:-1], True, own.shape).pattern


def _checksum(numbers: np.ndarray) -> int:
    return zlib.crc32(numbers[:-1].data) >> 1  # 31 bits, which fit either dtype of indices
