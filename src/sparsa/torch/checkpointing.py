"""Tensors as the arguments and results of PyTorch's reentrant checkpoint.

That checkpoint is an `autograd.Function`, which follows only the `torch.Tensor`s among its
arguments and results, and would drop the gradient of a sparse one in silence. It has no hook, so
its `apply` is wrapped: sparse tensors cross it as their values.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch

from sparsa.core.tensor import SparseTensor
from sparsa.ops.operands import values_of, with_array


def register(checkpoint: ModuleType) -> None:
    """Wrap `CheckpointFunction.apply`. A call without sparse tensors goes through unchanged."""
    function = checkpoint.CheckpointFunction

    def apply(cls: type, *args: Any, **kwargs: Any) -> Any:
        inherited = super(function, cls).apply
        if cls is not function or kwargs or len(args) < 2:
            return inherited(*args, **kwargs)
        return _through_values(inherited, *args)

    function.apply = classmethod(apply)


def _through_values(
    apply: Callable[..., Any], function: Callable[..., Any], preserve_rng_state: bool, *args: Any
) -> Any:
    arguments, operands = _split(args)
    # The first run takes the caller's own tensors. The second must take PyTorch's detached values.
    first_arguments = [args]
    first_results: list[tuple[dict[int, SparseTensor], bool]] = []

    def of_values(*values: Any) -> Any:
        is_first = bool(first_arguments)
        returned = function(*(first_arguments.pop() if is_first else _join(arguments, values)))
        tensors, results = _split(returned if isinstance(returned, tuple) else [returned])
        if not tensors:
            return returned
        if is_first:
            first_results.append((tensors, isinstance(returned, tuple)))
            # PyTorch would rewrite the history of a result, which may be somebody's parameter.
            results = [x.detach() if k in tensors else x for k, x in enumerate(results)]
        return tuple(results)

    returned = apply(of_values, preserve_rng_state, *operands)
    if not first_results:
        return returned
    tensors, is_tuple = first_results.pop()
    results = _join(tensors, returned)
    return tuple(results) if is_tuple else results[0]


def _split(items: Sequence[Any]) -> tuple[dict[int, SparseTensor], list[Any]]:
    """The tensors with PyTorch's values by their places, and `items` with those values instead."""
    tensors = {
        k: with_array(a, values_of(a))  # which stays as it is if `a` is assigned to
        for k, a in enumerate(items)
        if isinstance(a, SparseTensor) and torch.is_tensor(values_of(a))
    }
    return tensors, [values_of(x) if k in tensors else x for k, x in enumerate(items)]


def _join(tensors: dict[int, SparseTensor], items: Sequence[Any]) -> list[Any]:
    """The reverse of `_split`."""
    return [with_array(tensors[k], x) if k in tensors else x for k, x in enumerate(items)]
