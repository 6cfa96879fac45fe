"""Reading and writing the operands of attention, for both of its methods."""

import triton
import triton.language as tl

from sparsa.backends.cuda.softmax import INFINITY


@triton.jit
def _rows(
    x: tl.tensor, i: tl.tensor, on: tl.tensor, width: tl.tensor, LANES: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The addresses of the rows `i` of `x`, along the last axis, and which of them exist."""
    lanes = tl.arange(0, LANES)
    return x + i * width + lanes, on & (lanes < width)


@triton.jit
def read(
    x: tl.tensor,
    i: tl.tensor,
    on: tl.tensor,
    width: tl.tensor,
    LANES: tl.constexpr,
    EXACT: tl.constexpr,
) -> tl.tensor:
    addresses, inside = _rows(x, i, on, width, LANES)
    return tl.load(addresses, inside, 0).to(EXACT)


@triton.jit
def write(
    x: tl.tensor,
    i: tl.tensor,
    on: tl.tensor,
    width: tl.tensor,
    LANES: tl.constexpr,
    value: tl.tensor,
) -> None:
    addresses, inside = _rows(x, i[:, None], on[:, None], width, LANES)
    tl.store(addresses, value.to(x.dtype.element_ty), inside)


@triton.jit
def biased(logits: tl.tensor, bias: tl.tensor, at: tl.tensor, on: tl.tensor) -> tl.tensor:
    """Minus infinity where not `on`, and wherever the bias is."""
    if bias is not None:
        added = tl.load(bias + at, on, 0)
        logits, on = logits + added, on & (added != -INFINITY)
    return tl.where(on, logits, -INFINITY)
