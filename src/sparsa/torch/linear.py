"""A linear layer with a sparse weight."""

import math
from typing import Any, Self

import torch

from sparsa import nn
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.ops.convert import asarray, from_dense
from sparsa.ops.create import csr
from sparsa.ops.random import random
from sparsa.ops.views import as_view
from sparsa.torch import adapter
from sparsa.torch.patterned import STRUCTURE, Patterned


class Linear(Patterned):
    """`x @ weight.T + bias`, where only the stored `values` of the weight are parameters.

    The constructor draws a random pattern; `from_linear` and `from_weight` take a given one. The
    `state_dict` holds the pattern as plain buffers, and loading it replaces the pattern of any
    layer of the same shape.

    Parameters
    ----------
    in_features, out_features : int
        The lengths of the last axis of the dense input and of the dense result.
    bias : bool
        Whether the layer has a bias.
    density : float
        The share of the weight's positions that are stored.
    device, dtype
        Those of the parameters.

    Examples
    --------
    >>> import sparsa
    >>> import torch
    >>> layer = sparsa.torch.Linear(8, 4, density=0.25)
    >>> layer
    Linear(in_features=8, out_features=4, bias=True, nnz=8)
    >>> layer(torch.ones(5, 8)).shape
    torch.Size([5, 4])
    """

    bias: torch.nn.Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        density: float = 0.1,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        seed = int(torch.randint(dtypes.INT32_MAX, (), device="cpu")) if density else 0
        pattern = random((out_features, in_features), density=density, rng=seed).pattern
        self.values, offsets = (
            torch.nn.Parameter(torch.empty(n, device=device, dtype=dtype))
            for n in (pattern.nnz, out_features)
        )
        self.register_parameter("bias", offsets if bias else None)
        self.pattern = pattern
        if density:
            self.reset_parameters()
        elif self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    @classmethod
    def from_weight(cls, weight: Any, bias: Any = None) -> Self:
        """A layer with copies of a weight and a bias.

        Parameters
        ----------
        weight : (out_features, in_features) SparseTensor or array
            The layer stores the entries of a sparse one, or the nonzeros of a dense one.
        bias : (out_features,) array, optional

        Returns
        -------
        Linear

        Examples
        --------
        >>> import sparsa
        >>> import torch
        >>> dense = torch.nn.Linear(8, 4)
        >>> sparsa.torch.Linear.from_weight(sparsa.nn.prune_n_m(dense.weight, 2, 4), dense.bias)
        Linear(in_features=8, out_features=4, bias=True, nnz=16)
        """
        weight = asarray(weight)
        if weight.ndim != 2 or weight.sparse_ndim != 2 or weight.fill_value != 0:
            raise ValueError(
                f"Linear: weight is {weight!r}, but it needs two sparse axes and fill 0"
            )
        values = _parameter(weight._parts()[1])
        layer = cls(weight.shape[1], weight.shape[0], bias=False, density=0)
        layer.values, layer.pattern = values, weight.pattern
        if bias is not None:
            layer.bias = _parameter(
                arrays.cast(arrays.as_array(bias, "Linear"), values.dtype, "Linear")
            )
            if layer.bias.shape != weight.shape[:1]:
                raise ValueError(
                    f"Linear: bias has shape {tuple(layer.bias.shape)}, "
                    f"but weight has shape {weight.shape}"
                )
        return layer

    @classmethod
    def from_linear(cls, linear: torch.nn.Linear) -> Self:
        """A sparse copy of a pruned dense layer.

        Parameters
        ----------
        linear : torch.nn.Linear
            The copy stores its nonzeros, or what its mask from `torch.nn.utils.prune` keeps.

        Returns
        -------
        Linear
            It is in the same training mode, and the same parameters need gradients.

        Examples
        --------
        >>> import sparsa
        >>> import torch
        >>> dense = torch.nn.Linear(4, 4)
        >>> _ = torch.nn.init.eye_(dense.weight)
        >>> sparsa.torch.Linear.from_linear(dense)
        Linear(in_features=4, out_features=4, bias=True, nnz=4)
        """
        weight, bias = (_in_force(linear, name) for name in ("weight", "bias"))
        kept = getattr(linear, "weight_mask", weight)
        pattern = from_dense(kept.detach()).pattern
        values = weight[tuple(torch.tensor(pattern.coords))]
        layer = cls.from_weight(SparseTensor(pattern, values), bias)
        for parameter, name in zip(layer.parameters(), ("weight", "bias"), strict=False):
            original = getattr(linear, f"{name}_orig", getattr(linear, name))
            parameter.requires_grad_(original.requires_grad)
        return layer.train(linear.training)

    @property
    def in_features(self) -> int:
        """The length of the last axis of the input."""
        return self.pattern.shape[1]

    @property
    def out_features(self) -> int:
        """The length of the last axis of the result."""
        return self.pattern.shape[0]

    @property
    def weight(self) -> SparseTensor:
        """The parameter `values` on the `pattern`, as a view: assign to `values`, not to this."""
        return as_view(SparseTensor(self.pattern, self.values), self)

    @weight.setter
    def weight(self, weight: Any) -> None:
        # Under `no_grad`, `layer.weight *= 2` has gone into the parameter and ends here.
        if not (
            isinstance(weight, SparseTensor)
            and weight._storage.values is self.values
            and weight.pattern == self.pattern
        ):
            raise AttributeError(
                "Linear: the weight cannot be replaced; change `values` in place under no_grad, "
                "or make a new layer with Linear.from_weight"
            )

    def reset_parameters(self) -> None:
        """Draw the parameters as `torch.nn.Linear` does, with the mean row length as fan-in."""
        bound = 1 / math.sqrt(max(self.pattern.nnz / max(self.out_features, 1), 1))
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The dense result, for a dense `x` shaped (..., in_features)."""
        return nn.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, nnz={self.pattern.nnz}"
        )

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = [prefix + name for name in (*STRUCTURE, "values")]
        rest = dict(state_dict)
        missing = [key for key in keys if key not in state_dict]
        if not missing:
            try:
                rest[keys[-1]] = self._adopt(*(state_dict[key] for key in keys))
            except (TypeError, ValueError) as error:
                error_msgs.append(f"{keys[-1]}: {error}")
                return
            self.pattern = self._pattern
            rest.update(zip(keys, self._structure(), strict=False))
        elif len(missing) < len(keys):
            # Values mean nothing on any pattern but their own.
            error_msgs.append(f"a sparse weight is loaded whole, but {missing} are missing")
            return
        lists = missing_keys, unexpected_keys, error_msgs
        super()._load_from_state_dict(rest, prefix, local_metadata, strict, *lists)
        if self.indices.device != self.values.device:  # as after `assign=True`
            self.pattern = self.pattern

    def _adopt(self, shape: Any, indptr: Any, indices: Any, values: torch.Tensor) -> torch.Tensor:
        """Take on a saved pattern, once it is checked, and give the values that belong on it."""
        if tuple(shape.tolist()) != self._pattern.shape or values.ndim != 1:
            raise ValueError(
                f"the saved weight has shape {(*shape.tolist(), *values.shape[1:])}, "
                f"but the layer's has {self._pattern.shape}"
            )
        weight = csr(indptr, indices, values.detach().cpu(), self._pattern.shape)
        if weight.pattern != self._pattern:
            # The parameter stays the same object, for an optimiser that already holds it. PyTorch
            # forgets the shape of its gradient only when the dtype changes, hence the detour.
            with torch.inference_mode(False):
                resized = self.values.new_empty(weight.nnz)
                other = torch.float32 if resized.dtype == torch.float64 else torch.float64
                self.values.grad = None
                self.values.data = resized.new_empty(0, dtype=other)
                self.values.data, self._pattern = resized, weight.pattern
        return weight.values


def _parameter(x: Any) -> torch.nn.Parameter:
    plain = arrays.as_plain(x, "Linear")
    if plain.dtype.kind in "biu":
        raise TypeError(f"Linear: weight has dtype {plain.dtype}, but parameters must be floats")
    return torch.nn.Parameter(adapter.from_result(arrays.copy(plain)))


def _in_force(linear: torch.nn.Linear, name: str) -> Any:
    """The parameter as the next call would see it: a pruned one is stale after a step."""
    if hasattr(linear, f"{name}_mask"):
        return getattr(linear, f"{name}_orig") * getattr(linear, f"{name}_mask")
    return getattr(linear, name)
