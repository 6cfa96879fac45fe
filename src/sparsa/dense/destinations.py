"""Where a dense result goes: into the array that the user gave as `out=`, or in a memory order."""

import numpy as np

from sparsa.dense.arrays import Array


def can_receive(out: object, shape: tuple[int, ...], *operands: Array) -> bool:
    """Whether a kernel can write its result of `shape` straight into `out`.

    The `operands` all have the library and the dtype of the result.
    """
    return (
        type(out) is np.ndarray is type(operands[0])
        and (out.shape, out.dtype) == (shape, operands[0].dtype)
        and out.flags.carray
        and not any(np.may_share_memory(out, x) for x in operands)
    )


def in_order(x: Array, order: str | None) -> Array:
    """`x` in the memory `order` "C" or "F", if it is NumPy's. Other libraries offer no choice."""
    if order in ("C", "c", "F", "f") and isinstance(x, np.ndarray):
        return np.asarray(x, order=order)  # type: ignore[call-overload]
    return x
