"""Starting a Triton kernel, and the shape of the tile that each of its programs works on.

A kernel's integers are annotated `tl.tensor`. With `int`, Triton would cut them to 32 bits, and
would not learn that a stride is 1, which is what lets it load whole vectors.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = 2048  # elements: 16 for each thread of four warps, which leaves registers to spare
WIDEST = 128  # elements of a dense row that one program covers

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = {
    torch.float32: tl.float32,
    torch.float64: tl.float64,
    **{getattr(torch, name): getattr(tl, name) for name in _INTEGERS},
}


# Triton compiles anew for an integer that is 1 or a multiple of 16. With these that gains nothing.
launched = triton.jit(
    do_not_specialize=[
        "count",
        "cycle",
        "full",
        "keys",
        "nnz",
        "other_count",
        "own_count",
        "queries",
        "spill_count",
    ]
)


def launch(kernel: Any, programs: int, **arguments: Any) -> None:
    """Run `kernel` on the current stream. Booleans are passed as bytes."""
    for name, x in arguments.items():
        arguments[name] = as_numbers(x) if isinstance(x, Tensor) else x
    if programs:
        _start(kernel, programs, arguments)


def _start(kernel: Any, programs: int, arguments: dict[str, Any]) -> None:
    kernel[(programs,)](**arguments)


def as_numbers(x: Tensor) -> Tensor:
    """`x`, with booleans as 0 and 1."""
    return x.view(torch.uint8) if x.dtype is torch.bool else x


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The type that a kernel computes real values of `dtype` in."""
    if dtype.is_floating_point:
        return torch.promote_types(dtype, torch.float32)
    return dtype if dtype is torch.uint64 else torch.int64


def lanes(length: int, most: int = WIDEST) -> int:
    """The power of two, up to `most`, that covers `length`."""
    return min(triton.next_power_of_2(max(length, 1)), most)


def tile(count: int, nnz: int, width: int, together: bool = True) -> tuple[int, int]:
    """How many of `count` rows a program takes, and how many entries of each at a time.

    Entries that are read `together` coalesce, but those past the end of a short row are wasted.
    """
    depth = lanes(nnz // (2 * count or 1), max(1, min(32, TILE // 4 // width))) if together else 1
    # Narrow tiles are kept small, so that a small matrix still makes many programs.
    return max(1, min(TILE // width, 256) // depth), depth


@triton.jit
def converted(x: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    """`x.to(TYPE)`. Half precision converts only to and from float32."""
    if x.dtype.is_fp16() or x.dtype.is_bf16() or TYPE.is_fp16() or TYPE.is_bf16():
        x = x.to(tl.float32)
    return x.to(TYPE)
