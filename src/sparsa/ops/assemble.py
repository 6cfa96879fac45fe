"""Joining, repeating and padding tensors."""

from sparsa.ops.joining import block_diag, concatenate, hstack, kron, stack, vstack
from sparsa.ops.repeating import flip, pad, repeat, roll, tile

__all__ = [
    "block_diag",
    "concatenate",
    "flip",
    "hstack",
    "kron",
    "pad",
    "repeat",
    "roll",
    "stack",
    "tile",
    "vstack",
]
