"""The libraries whose arrays can be values, besides NumPy. Each is imported when first met.

A module here tells `sparsa.arrays` how its arrays are made, cast and promoted, and lets a `Call`
of a primitive run on them and be differentiated. It knows no primitive and no tensor.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import array_api_compat
import numpy as np

from sparsa.host.loading import load

_known: dict[type, Any] = {np.ndarray: None}


class Call(NamedTuple):
    """A primitive with everything fixed but its arrays of values.

    `forward` maps NumPy arrays to a tuple of new ones, whose shapes and dtypes are `results`.
    `pullback(gradients, needed, *kept)` gives the gradient of each operand that is `needed`, and
    None for the others. It is written with primitives, so it can be differentiated in turn, and as
    a plain transpose: a framework that conjugates does so around it. It takes NumPy's arrays too,
    if all are. `run(call, operands, gate)` passes what its framework hands back through `gate`.
    `kept` lists the arrays that it reads, by their places among the operands and then the results.
    """

    forward: Callable[..., tuple[np.ndarray, ...]]
    results: Sequence[tuple[tuple[int, ...], np.dtype]]
    pullback: Callable[..., Sequence[Any]]
    kept: Sequence[int]


def of(x: object) -> Any:
    """The module for the library of `x`, or None if that is NumPy or `x` is no array."""
    try:
        return _known[type(x)]
    except KeyError:
        if any(base.__module__ == "torch.fx.proxy" for base in type(x).__mro__):
            raise TypeError(
                "sparsa cannot take a proxy of torch.fx.symbolic_trace, which has no numbers; "
                "call sparsa from a function marked with torch.fx.wrap, or use torch.compile"
            ) from None
        is_torch = array_api_compat.is_torch_array(x)
        name = "torch" if is_torch else "jax" if array_api_compat.is_jax_array(x) else None
    _known[type(x)] = name and named(name)
    return _known[type(x)]


def is_dense(x: object) -> bool:
    """Whether `x` is a framework's dense array. PyTorch's sparse ones have the same type."""
    return (own := of(x)) is not None and own.is_dense(x)


def named(name: str) -> Any:
    """The module for the library "torch" or "jax"."""
    return load(f"{__name__}.{name}")


def common(operands: Sequence[object], operation: str) -> Any:
    """The one framework among `operands`, or None."""
    found = None
    for x in operands:
        if type(x) is not np.ndarray and (own := of(x)) is not None and own is not found:
            if found is not None:
                raise TypeError(
                    f"{operation}: cannot mix {found.NAME} and {own.NAME} arrays; "
                    "convert one operand to the other's library"
                )
            found = own
    return found


def lacking(framework: str, what: object) -> TypeError:
    """The error for a dtype or ufunc that a framework does not have."""
    return TypeError(f"{framework} has no {what}; convert the values to NumPy for this")
