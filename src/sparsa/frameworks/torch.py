"""PyTorch tensors as values."""

from collections.abc import Callable
from typing import Any

import array_api_compat.torch
import numpy as np
import torch

from sparsa import dtypes
from sparsa.frameworks import Call, lacking

NAME = "PyTorch"
xp = array_api_compat.torch

_NATIVE = {dtype: getattr(torch, dtype.name) for dtype in dtypes.SUPPORTED}
_NUMPY = {native: np.dtype(dtype.name) for dtype, native in _NATIVE.items()}
# Ufuncs that PyTorch has under another name. Its `equal` and `mod` mean something else.
_RENAMED = {
    "cbrt": None,
    "conjugate": "conj_physical",
    "degrees": "rad2deg",
    "equal": "eq",
    "fabs": "abs",
    "invert": "bitwise_not",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "psi": "digamma",
    "radians": "deg2rad",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}


def check(x: torch.Tensor, operation: str) -> None:
    """Refuse a tensor that cannot be values."""
    if x.layout != torch.strided:
        raise TypeError(f"{operation}: values must be a dense tensor, not {x.layout}")
    if not x.is_cpu:
        raise ValueError(f"{operation}: there is no back end for tensors on {x.device}")
    if x.dtype not in _NUMPY:
        raise TypeError(f"{operation}: dtype {x.dtype} is not supported")


def dtype_of(x: torch.Tensor) -> np.dtype:
    return _NUMPY[x.dtype]


def native_dtype(dtype: np.dtype) -> torch.dtype:
    return _NATIVE[dtype]


def astype(x: torch.Tensor, dtype: np.dtype) -> torch.Tensor:
    return x.to(_NATIVE[dtype])


def copy(x: torch.Tensor) -> torch.Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def is_row_major(x: torch.Tensor) -> bool:
    return x.is_contiguous()


def is_traced(x: torch.Tensor) -> bool:
    return False


def to_numpy(x: torch.Tensor, operation: str = "") -> np.ndarray:
    """The same memory, without the gradient."""
    if x.dtype is torch.bfloat16:
        return x.detach().view(torch.int16).numpy().view(dtypes.bfloat16)
    return x.numpy(force=True)


def from_numpy(x: np.ndarray) -> torch.Tensor:
    """The same memory, where PyTorch can take it as it is."""
    if not x.flags.writeable or min(x.strides, default=0) < 0:
        x = x.copy()
    if x.dtype == dtypes.bfloat16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x.view(x.dtype.name))


def promoted(x: np.dtype, y: np.dtype) -> np.dtype:
    try:
        return _NUMPY[torch.promote_types(_NATIVE[x], _NATIVE[y])]
    except RuntimeError:
        raise lacking(NAME, f"promotion of {x} with {y}") from None


def product_dtype(dtype: np.dtype) -> np.dtype:
    """What a matrix product casts an operand of `dtype` to: under autocast, half precision."""
    if torch.is_autocast_enabled("cpu") and dtypes.accumulator(dtype) == dtypes.FLOAT32:
        return _NUMPY[torch.get_autocast_dtype("cpu")]
    return dtype


def apply(ufunc: np.ufunc, *operands: Any) -> Any:
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__) or ""
    function: Callable[..., Any] | None = getattr(torch.special, name, None)
    function = getattr(torch, name, function)
    if function is None:
        raise lacking(NAME, f"function for the ufunc {ufunc.__name__}")
    first = next(x for x in operands if isinstance(x, torch.Tensor))
    tensors = [
        x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=torch.result_type(first, x))
        for x in operands
    ]
    try:
        return function(*tensors)
    except RuntimeError as error:
        if "not implemented for" in str(error) or "not supported" in str(error):
            raise TypeError(f"{ufunc.__name__}: {error}") from error
        raise


def run(call: Call, operands: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    if torch.is_grad_enabled() and any(x.requires_grad for x in operands):
        return _Primitive.apply(call, *operands)
    return _forward(call, operands)


def _forward(call: Call, operands: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(map(from_numpy, call.forward(*map(to_numpy, operands))))


class _Primitive(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *operands: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = _forward(call, operands)
        ctx.pullback = call.pullback
        ctx.save_for_backward(*((operands + results)[k] for k in call.kept))
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # PyTorch's gradient is the conjugate of the transpose. For real tensors `conj` is free.
        conjugates = tuple(g.conj() for g in gradients)
        found = ctx.pullback(conjugates, ctx.needs_input_grad[1:], *ctx.saved_tensors)
        return None, *(None if g is None else g.conj_physical() for g in found)
