"""PyTorch's own layers, run on the stored values. Absent positions stay 0."""

# A layer takes sparse tensors where its base takes dense ones.
# mypy: disable-error-code="misc"

import math
from typing import Any

import torch

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, frameworks
from sparsa.nn.operands import require_zero_fill
from sparsa.ops.operands import as_sparse
from sparsa.torch import adapter

_OF_NORM = {
    *torch.nn.BatchNorm1d.__constants__,
    *("weight", "bias", "running_mean", "running_var", "num_batches_tracked"),
    *("reset_parameters", "reset_running_stats"),
}


class _Stored(torch.nn.Module):
    def forward(self, x: SparseTensor) -> SparseTensor:
        """A tensor on the pattern of `x`."""
        name = type(self).__name__
        x = as_sparse(x, name)
        require_zero_fill(x, name)
        values = x.values
        if frameworks.of(values) is None:
            # The backward pass may read them, and PyTorch cannot tell if NumPy has written to them.
            kept = any(map(arrays.is_tracked, self.parameters()))
            values = adapter.from_numpy(values.copy() if kept else values)
        return x.with_values(super().forward(values))


class OnValues(_Stored, torch.nn.Sequential):
    """Dense layers, applied in turn to the stored values. The pattern stays.

    Parameters
    ----------
    *args : torch.nn.Module
        Layers that take the `(nnz, *dense_shape)` values, as for `torch.nn.Sequential`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0, 3]], torch.tensor([[1.0, -2], [3, 6]]), (5, 2))
    >>> sparsa.torch.OnValues(torch.nn.Linear(2, 4))(x).shape
    (5, 4)
    """


class BatchNorm(OnValues):
    """Batch normalisation of each channel over the stored sites, with running statistics.

    The layer holds a `torch.nn.BatchNorm1d`, and has its attributes and its `state_dict`.

    Parameters
    ----------
    num_features : int
        The number of channels. Each element of the dense axes is one, as in `sparsa.nn.batch_norm`.
    eps, momentum, affine, track_running_stats, device, dtype, bias
        As for `torch.nn.BatchNorm1d`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0, 3]], torch.tensor([[1.0, -2], [3, 6]]), (5, 2))
    >>> sparsa.torch.BatchNorm(2)(x).values.round().tolist()
    [[-1.0, -1.0], [1.0, 1.0]]
    """

    # As a subclass, it would be replaced whole by `convert_sync_batchnorm`, with a dense layer.
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        options = num_features, eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(torch.nn.BatchNorm1d(*options))
        if not bias:
            self[0].bias = None
        self.register_load_state_dict_pre_hook(_nest_keys)

    def forward(self, x: SparseTensor) -> SparseTensor:
        """A tensor on the pattern of `x`."""
        x = as_sparse(x, "BatchNorm")
        if (channels := math.prod(x.dense_shape)) != self.num_features:
            raise ValueError(
                f"BatchNorm: num_features is {self.num_features}, but x has dense_shape "
                f"{x.dense_shape}, which is {channels} channels"
            )
        if len(x.dense_shape) == 1:
            return super().forward(x)
        flat = x.with_values(x.values.reshape((x.nnz, channels)), fill_value=x.fill_value)
        return x.with_values(super().forward(flat).values.reshape((x.nnz, *x.dense_shape)))

    def __getitem__(self, key: int | slice) -> Any:
        return OnValues(*list(self)[key]) if isinstance(key, slice) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self[0], name) if name in _OF_NORM else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OF_NORM:
            setattr(self[0], name, value)
        else:
            super().__setattr__(name, value)


def _nest_keys(module: BatchNorm, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in _OF_NORM:
        if prefix + name in state_dict:
            state_dict[f"{prefix}0.{name}"] = state_dict.pop(prefix + name)


class Dropout(_Stored, torch.nn.Dropout):
    """Dropout of the stored values. The pattern stays.

    Parameters
    ----------
    p, inplace
        As for `torch.nn.Dropout`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0, 3]], torch.tensor([[1.0, -2], [3, 6]]), (5, 2))
    >>> sparsa.torch.Dropout(0.5)(x).nnz
    2
    """


class ReLU(_Stored, torch.nn.ReLU):
    """The stored values, with the negative ones set to 0. The pattern stays.

    Parameters
    ----------
    inplace : bool
        As for `torch.nn.ReLU`.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> x = sparsa.coo([[0, 3]], torch.tensor([[1.0, -2], [3, 6]]), (5, 2))
    >>> sparsa.torch.ReLU()(x).values.tolist()
    [[1.0, 0.0], [3.0, 6.0]]
    """
