"""PyTorch's own layers, run on the stored values. Absent positions stay 0."""

# A layer takes sparse tensors where its base takes dense ones.
# mypy: disable-error-code="misc"

import torch

from sparsa import frameworks
from sparsa.nn.windows import require_zero_fill
from sparsa.ops.operands import as_sparse
from sparsa.tensor import SparseTensor


class _Stored(torch.nn.Module):
    def forward(self, x: SparseTensor) -> SparseTensor:
        """A tensor on the pattern of `x`."""
        name = type(self).__name__
        x = as_sparse(x, name)
        require_zero_fill(x, name)
        values = x.values
        if frameworks.of(values) is None:
            values = frameworks.named("torch").from_numpy(values)
        return x.with_values(super().forward(values))


class OnValues(_Stored, torch.nn.Sequential):
    """Dense layers in turn, on the `(nnz, *dense_shape)` values: `OnValues(nn.Linear(16, 4))`."""


class BatchNorm(_Stored, torch.nn.BatchNorm1d):
    """Batch normalisation of each channel over the stored sites, with running statistics."""


class Dropout(_Stored, torch.nn.Dropout):
    """Dropout of the stored values."""


class ReLU(_Stored, torch.nn.ReLU):
    """The stored values, with the negative ones set to 0."""
