"""The libraries whose arrays can be values, besides NumPy, and what sparsa asks of each.

Each has an adapter in its own folder, which is loaded by name when such an array is first met.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import array_api_compat
import numpy as np

from sparsa.host.loading import load

Array = Any
_RECOGNISERS = {"torch": array_api_compat.is_torch_array, "jax": array_api_compat.is_jax_array}
_known: dict[type, Any] = {np.ndarray: None}


class Framework(Protocol):
    """The part of an adapter that runs primitives. `arrays.py` calls its other functions."""

    NAME: str

    def is_tracked(self, operands: Sequence[Array], /) -> bool:
        """Whether a transformation, such as the gradient, follows any of `operands`."""

    def device_of(self, x: Array, /) -> Any:
        """The GPU that holds `x`, or None."""

    def compute(self, function: Callable[..., Any], operands: Sequence[Array], /) -> Any:
        """`function` of the `operands` as plain arrays, which it neither keeps nor returns."""

    def from_result(self, x: Array, /) -> Array:
        """A new plain array as one of the framework's, in the same memory if possible."""

    def from_numpy(self, x: np.ndarray, /) -> Array:
        """Any array of NumPy's as one of the framework's."""

    def run(self, call: Any, operands: Sequence[Array], /) -> tuple[Array, ...]:
        """The results of a primitive's `Call` on tracked `operands`, with its rules attached."""


def of(x: object) -> Any:
    """The adapter for the library of `x`, or None if that is NumPy or `x` is no array."""
    try:
        return _known[type(x)]
    except KeyError:
        if any(base.__module__ == "torch.fx.proxy" for base in type(x).__mro__):
            raise TypeError(
                "sparsa cannot take a proxy of torch.fx.symbolic_trace, which has no numbers; "
                "call sparsa from a function marked with torch.fx.wrap, or use torch.compile"
            ) from None
        name = next((name for name, recognises in _RECOGNISERS.items() if recognises(x)), None)
    _known[type(x)] = name and named(name)
    return _known[type(x)]


def is_dense(x: object) -> bool:
    """Whether `x` is a framework's dense array. PyTorch's sparse ones have the same type."""
    return (framework := of(x)) is not None and framework.is_dense(x)


def named(name: str) -> Any:
    """The adapter for the library "torch" or "jax"."""
    return load(f"sparsa.{name}.adapter")


def imported() -> list[Any]:
    """The adapters of the frameworks that the program has imported."""
    return [named(name) for name in _RECOGNISERS if sys.modules.get(name) is not None]


def untracked(*operands: Array) -> Framework | None:
    """The framework of `operands`, if they are on the host and no transformation follows them.

    Its `compute` can then lend them to any function of NumPy's arrays.
    """
    framework = of(operands[0])
    if framework is None or framework.is_tracked(operands):
        return None
    return framework if framework.device_of(operands[0]) is None else None


def common(operands: Sequence[object], operation: str) -> Any:
    """The one framework among `operands`, or None."""
    first = None
    for x in operands:
        if (
            type(x) is not np.ndarray
            and (framework := of(x)) is not None
            and framework is not first
        ):
            if first is not None:
                raise TypeError(
                    f"{operation}: cannot mix {first.NAME} and {framework.NAME} arrays; "
                    "convert one operand to the other's library"
                )
            first = framework
    return first


def lacking(framework: str, what: object) -> TypeError:
    """The error for a dtype or ufunc that a framework does not have."""
    return TypeError(f"{framework} has no {what}; convert the values to NumPy for this")
