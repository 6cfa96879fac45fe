"""How a primitive runs on PyTorch and JAX arrays, with one gradient rule for both."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsa import arrays, frameworks
from sparsa.arrays import Array

RESULT = -1  # among what a rule keeps


def differentiable(
    forward: Callable[..., np.ndarray],
    operands: tuple[Array, ...],
    shape: Sequence[int],
    *pullbacks: Callable[..., Array],
    kept: Sequence[int] = (),
    dtype: np.dtype | None = None,
) -> Array:
    """`forward`, a function of NumPy arrays that gives a new one of `shape`, of framework arrays.

    There is a pullback for each operand. It maps the gradient of the result, followed by the arrays
    `kept` (places in `operands`, or `RESULT`), to that operand's gradient, without conjugating.
    The result has `dtype`, by default that of the first operand.
    """
    own = frameworks.of(operands[0])
    if own is None or len(operands) > 2 or frameworks.of(operands[-1]) is not own:
        operands = arrays.unify(*operands)
        own = frameworks.of(operands[0])
    if not own.is_tracked(operands):
        return own.from_result(own.compute(forward, operands))

    result = tuple(shape), arrays.dtype_of(operands[0]) if dtype is None else dtype
    call = frameworks.Call(partial(_in_tuple, forward), [result], partial(_each, pullbacks), kept)
    return own.run(call, operands, arrays.as_array)[0]


def _in_tuple(forward: Callable[..., np.ndarray], *operands: np.ndarray) -> tuple[np.ndarray]:
    return (forward(*operands),)


def _each(
    pullbacks: Sequence[Callable[..., Array]],
    gradients: Sequence[Array],
    needed: Sequence[bool],
    *kept: Array,
) -> list[Any]:
    pairs = zip(pullbacks, needed, strict=True)
    return [rule(gradients[0], *kept) if need else None for rule, need in pairs]


def at_rest(*operands: Array) -> Any:
    """The one framework of `operands`, if they are on the host and no transformation follows them.

    Its `compute` then gives them to a kernel that has no gradient rule.
    """
    own = frameworks.of(operands[0])
    if own is None or frameworks.of(operands[-1]) is not own or own.is_tracked(operands):
        return None
    return own if own.device_of(operands[0]) is None else None


def run(call: frameworks.Call, operands: Sequence[Array]) -> tuple[Array, ...]:
    """The results of `call`, for a primitive with several, or with gradients that share work."""
    operands = arrays.unify(*operands)
    own = frameworks.of(operands[0])
    if own.is_tracked(operands):
        return own.run(call, operands, arrays.as_array)
    return tuple(map(own.from_result, own.compute(call.forward, operands)))
