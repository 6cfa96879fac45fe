"""Tensors as the samples of a PyTorch `DataLoader`."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from sparsa.core.tensor import SparseTensor
from sparsa.dense import frameworks
from sparsa.ops.operands import with_array
from sparsa.ops.shape.joining import stack
from sparsa.torch import adapter, private


def register(torch: ModuleType) -> None:
    """Let `default_collate` take tensors."""
    private.collate_functions()[SparseTensor] = _collate


def _collate(batch: Sequence[SparseTensor], *, collate_fn_map: Any = None) -> SparseTensor:
    """A ragged batch with PyTorch's values, as NumPy arrays become PyTorch's too."""
    stacked = stack(batch)
    if frameworks.of(stacked.values):
        return stacked
    return with_array(stacked, adapter.from_numpy(stacked.values))
