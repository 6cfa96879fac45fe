"""The adapter through which PyTorch's tensors are values. `sparsa.dense` calls its functions."""

import numbers
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import array_api_compat.torch
import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from sparsa.dense import arrays, devices, dtypes
from sparsa.dense.frameworks import lacking
from sparsa.primitives.declaration import Call
from sparsa.torch import private, threads
from sparsa.torch.memory import bounds as bounds
from sparsa.torch.memory import parameter_of as parameter_of
from sparsa.torch.memory import write_protected as write_protected
from sparsa.torch.recomputation import refuse_recomputation
from sparsa.torch.recomputation import seed_for as seed_for
from sparsa.torch.tracers import (
    in_memory,
    recorded,
    require_eager,
    require_real_results,
    transformed,
)

NAME = "PyTorch"
xp = array_api_compat.torch

NATIVE = {dtype: getattr(torch, dtype.name) for dtype in dtypes.SUPPORTED}
NUMPY = {native: np.dtype(dtype.name) for dtype, native in NATIVE.items()}
_UNKNOWN_CODES = "Q" + dtypes.bfloat16.char  # of NumPy's dtypes, to `torch.from_numpy`
_TAKE_NUMBERS = {"multiply", "divide", "less", "less_equal", "greater", "greater_equal"}
_FULL = {torch.float32, torch.float64}
# Ufuncs that PyTorch has under another name. Its `equal` and `mod` mean something else.
_RENAMED = {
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
    if type(x.numel()) is not int:  # its lengths are symbols, or traced tensors
        raise recorded("a tracer such as torch.jit.trace, make_fx or torch.export", operation)
    if x.is_cpu and x.layout is torch.strided and x.dtype in NUMPY and not devices.EMULATED:
        return
    if x.layout != torch.strided:
        raise TypeError(f"{operation}: values must be a dense tensor, not {x.layout}")
    if device_of(x) is not None:
        devices.cuda("array")
    elif not x.is_cpu:
        raise ValueError(f"{operation}: there is no back end for tensors on {x.device}")
    if x.dtype not in NUMPY:
        raise TypeError(f"{operation}: dtype {x.dtype} is not supported")


def is_dense(x: torch.Tensor) -> bool:
    return x.layout is torch.strided


def held(dtype: np.dtype) -> np.dtype:
    """What an array that is asked to have `dtype` gets."""
    return dtype


def device_of(x: torch.Tensor) -> torch.device | None:
    """The GPU that holds `x`, if one does."""
    if not (x.is_cuda or (devices.EMULATED and x.is_cpu)):
        return None
    require_real_results(x)
    return x.device


def full(shape: tuple[int, ...], value: object, dtype: np.dtype, like: Any) -> torch.Tensor:
    if (device := device_of(like)) is None:
        return from_numpy(np.full(shape, value, dtype))
    return filled(shape, np.full((), value, dtype), device)


def filled(shape: tuple[int, ...], value: np.ndarray, device: torch.device) -> torch.Tensor:
    """A tensor of the 0-d `value`, made on `device`: a copy would wait for the GPU."""
    bits = value.view(f"i{value.itemsize}") if value.dtype.kind == "u" else value
    made = torch.full(shape, bits.item(), dtype=NATIVE[bits.dtype], device=device)
    return made.view(NATIVE[value.dtype])


def uniform(like: torch.Tensor, rng: Any, operation: str) -> torch.Tensor:
    """Numbers from 0 up to 1 in the shape of `like`, from a seed, a generator or the global one."""
    if isinstance(rng, numbers.Integral):
        rng = torch.Generator(like.device).manual_seed(int(rng))
    elif rng is not None and rng is not torch.default_generator:
        refuse_recomputation(operation)
    return torch.rand(like.shape, generator=rng, dtype=torch.float32, device=like.device)


def detached(x: torch.Tensor) -> torch.Tensor:
    return x.detach()


def indexed(x: torch.Tensor, key: Sequence[Any]) -> torch.Tensor:
    # PyTorch has no negative steps: such a slice runs forwards along the flipped axis.
    parts = []
    for axis, part in enumerate(key):
        if not isinstance(part, slice):
            # The backward pass reads it, and the caller may write into a key meanwhile.
            part = asarray_like(part.astype(np.int64, copy=x.requires_grad), x)
        elif (picked := range(x.shape[axis])[part]).step < 0:
            x, last = x.flip(axis), x.shape[axis] - 1
            part = slice(last - picked.start, last - picked.stop, -picked.step)
        parts.append(part)
    return x[tuple(parts)]


def astype(x: torch.Tensor, dtype: np.dtype) -> torch.Tensor:
    return x if x.dtype is NATIVE[dtype] else x.to(NATIVE[dtype])


def copy(x: torch.Tensor) -> torch.Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def is_row_major(x: torch.Tensor) -> bool:
    return x.is_contiguous()


def strides(x: torch.Tensor) -> tuple[int, ...]:
    return x.stride()


def is_traced(x: torch.Tensor) -> bool:
    return False


def has_numbers(x: torch.Tensor) -> bool:
    return bounds(x)[0] != 0 and not private.any_transform()


def to_numpy(x: torch.Tensor, operation: str = "sparsa") -> np.ndarray:
    """The same memory, without the gradient, to keep. PyTorch then refuses to resize `x`."""
    require_eager((x,), operation)
    x = in_memory(x, operation)
    if x.dtype is torch.bfloat16:
        return x.detach().view(torch.int16).numpy(force=True).view(dtypes.bfloat16)
    array = x.numpy(force=True)
    return dtypes.with_plain_booleans(array)


def to_plain(x: torch.Tensor, operation: str = "sparsa") -> Any:
    """The same memory as a read-only plain array, on the host or a GPU.

    `x` can still be resized, which frees that memory, so the array must not outlive the operation.
    """
    require_eager((x,), operation)
    return _borrow(x, operation)


class _Loan:
    """A tensor as `np.from_dlpack` wants it. `Tensor.__dlpack__` takes three times as long."""

    __slots__ = ("tensor",)
    tensor: torch.Tensor

    def __dlpack__(
        self, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        return to_dlpack(self.tensor)


def _borrow(x: torch.Tensor, operation: str = "sparsa") -> Any:
    x, dtype = in_memory(x, operation), x.dtype
    if x.is_neg() or (dtype.is_complex and x.is_conj()):
        x = in_memory(x.resolve_conj().resolve_neg(), operation)
    if x.is_cuda or devices.EMULATED:
        return devices.cuda("array").OnDevice(x.detach() if x.requires_grad else x)
    if dtype is torch.bfloat16:
        return _borrow(x.view(torch.int16), operation).view(dtypes.bfloat16)
    loan = _Loan()
    loan.tensor = x
    array = np.from_dlpack(loan)
    return dtypes.with_plain_booleans(array) if dtype is torch.bool else array


def asarray_like(x: Any, like: torch.Tensor) -> torch.Tensor:
    """The plain array `x` as a tensor on the device of `like`."""
    if (device := device_of(like)) is None and type(x) is np.ndarray:
        return from_numpy(x)
    return devices.cuda("array").to_tensor(x, device or like.device)


def from_numpy(x: np.ndarray) -> torch.Tensor:
    """The same memory, where PyTorch can take it as it is."""
    if not x.flags.writeable or min(x.strides, default=0) < 0:
        x = x.copy()
    return from_result(dtypes.with_plain_booleans(np.asarray(x)))


def from_result(x: Any) -> torch.Tensor:
    """The same memory as a new plain array."""
    if type(x) is not np.ndarray:
        # PyTorch would refuse to change a view in place, once it had left a `Function`.
        return x.tensor if private.base_of(x.tensor) is x.tensor else x.tensor.detach()
    if (code := x.dtype.char) not in _UNKNOWN_CODES:
        return torch.from_numpy(x)
    if code == "Q":
        return torch.from_numpy(x.view(np.uint64))
    return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)


def promoted(x: np.dtype, y: np.dtype) -> np.dtype:
    try:
        return NUMPY[torch.promote_types(NATIVE[x], NATIVE[y])]
    except RuntimeError:
        raise lacking(NAME, f"promotion of {x} with {y}") from None


def product_dtype(x: torch.Tensor) -> np.dtype:
    """What a matrix product casts `x` to: under autocast, half precision."""
    dtype, kind = NUMPY[x.dtype], "cuda" if x.is_cuda else "cpu"
    if torch.is_autocast_enabled(kind) and dtypes.accumulator(dtype) == dtypes.FLOAT32:
        return NUMPY[torch.get_autocast_dtype(kind)]
    return dtype


def apply(name: str, *operands: Any, **options: Any) -> Any:
    """The function that NumPy or `scipy.special` has under `name`, of tensors and numbers."""
    function, first = _function(name), operands[0]
    # PyTorch's own way with a number gives the same here, and spares a tensor.
    if name not in _ADAPTED and not (name in _TAKE_NUMBERS and getattr(first, "dtype", 0) in _FULL):
        like = first if isinstance(first, torch.Tensor) else next(filter(torch.is_tensor, operands))
        operands = tuple([x if isinstance(x, torch.Tensor) else _number(x, like) for x in operands])
    try:
        return function(*operands, **options)
    except RuntimeError as error:
        if any(
            words in str(error) for words in ("not implemented for", "not support", "only support")
        ):
            raise TypeError(f"{name}: {error}") from error
        raise


def activation(name: str, x: torch.Tensor, *limits: Any) -> torch.Tensor | None:
    """The method `name` of real numbers, unless it would refuse the `limits` or promote by them."""
    floating, present = x.is_floating_point(), [bound for bound in limits if bound is not None]
    if not (floating or NUMPY[x.dtype].kind == "i") or (limits and not present):
        return None
    for bound in present:
        kinds, info = ((int, float), torch.finfo) if floating else ((int,), torch.iinfo)
        if type(bound) not in kinds or not abs(bound) <= info(x.dtype).max:
            return None
    return getattr(x, name)(*limits)


@cache
def _function(name: str) -> Callable[..., Any]:
    module = torch if hasattr(np, name) else torch.special
    function = _ADAPTED.get(name) or getattr(module, _RENAMED.get(name, name), None)
    if function is None:
        raise lacking(NAME, f"function for {name}")
    return function


def _number(x: Any, like: torch.Tensor) -> torch.Tensor:
    """A Python number as a tensor that promotes with `like` as the number would."""
    dtype = torch.result_type(like, x)
    # A half-precision tensor is computed in single precision, where the number is rounded less.
    dtype = torch.float32 if like.ndim and NUMPY.get(dtype) in dtypes.HALF else dtype
    return torch.full((), x, dtype=dtype, device=like.device)


def _round(x: torch.Tensor, decimals: int = 0) -> torch.Tensor:
    return (
        x.clone()
        if decimals >= 0 and NUMPY[x.dtype].kind in "biu"
        else xp.round(x, decimals=decimals)
    )


def _isclose(x: Any, y: Any, rtol: Any, atol: Any, equal_nan: bool) -> torch.Tensor:
    close = (x == y) | ((abs(x - y) <= atol + rtol * abs(y)) & (abs(y) != torch.inf))
    return close | ((x != x) & (y != y)) if equal_nan else close


# Functions whose namesakes take other arguments or answer otherwise. They take numbers as they are.
_ADAPTED: dict[str, Callable[..., Any]] = {
    "frexp": lambda x: tuple(torch.frexp(x)),
    "isclose": _isclose,
    "round": _round,
    "sign": xp.sign,
    "where": lambda condition, x, y: torch.where(torch.as_tensor(condition).bool(), x, y),
}


def is_tracked(operands: Sequence[torch.Tensor]) -> bool:
    """Whether a function of `operands` must be recorded for differentiation."""
    if torch.is_grad_enabled():
        for x in operands:
            if x.requires_grad:
                return True
    return has_tangent(operands)


def has_tangent(operands: Sequence[torch.Tensor]) -> bool:
    """Whether forward mode follows any of `operands`."""
    return private.in_forward_mode() and any(
        forward_ad.unpack_dual(x).tangent is not None for x in operands
    )


def compute(function: Callable[..., Any], operands: Sequence[torch.Tensor]) -> Any:
    """`function` of the operands as plain arrays, which it neither keeps nor returns."""
    require_eager(operands, "sparsa")
    threads.lend()
    try:
        return function(*map(_borrow, operands))
    finally:
        threads.take_back()


def run(call: Call, operands: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """The results of `call`, recorded for autograd."""
    derivative = call.declaration.derivative
    if not (derivative and derivative.forward) and has_tangent(operands):
        return call.compose(*operands)
    try:
        return (_Primitive if derivative else _Composed).apply(call, *operands)
    except RuntimeError as error:
        if "functorch transforms" in str(error):
            raise transformed("sparsa") from None
        raise


class _Primitive(torch.autograd.Function):
    """Any primitive or fusion, with the rules of its declaration."""

    @staticmethod
    def forward(ctx: Any, call: Call, *operands: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = tuple(map(from_result, compute(call.run, operands)))
        kept = call.kept(operands, results)
        ctx.call, ctx.shapes = call, [x.shape for x in kept]
        ctx.save_for_backward(*kept)
        if private.in_forward_mode():
            ctx.save_for_forward(*operands, *results)
        return results

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor) -> Any:
        saved, count = ctx.saved_tensors, len(tangents)
        return ctx.call.forward(tangents, saved[:count], saved[count:])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # PyTorch's gradient is the conjugate of the transpose.
        conjugates = tuple([g.conj() if g.is_complex() else g for g in map(_dense, gradients)])
        kept, needed = _saved(ctx), ctx.needs_input_grad[1:]
        if is_tracked(conjugates + kept) or device_of(conjugates[0]) is not None:
            results = ctx.call.reverse(needed, conjugates, kept)
        else:
            on_plain = partial(_reverse_on_plain, ctx.call, needed, len(gradients))
            results = compute(on_plain, conjugates + kept)
        return None, *[
            g.conj_physical() if g is not None and g.is_complex() else g for g in results
        ]


class _Composed(_Primitive):
    """A fusion without rules. Its backward pass recomputes it by its composition."""

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        needed, records = ctx.needs_input_grad[1:], torch.is_grad_enabled()
        with torch.enable_grad():
            # Views, so that one operand's gradient takes in no path through another.
            operands = [x.view_as(x) for x in _saved(ctx)]
            pairs = zip(ctx.call.compose(*operands), map(_dense, gradients), strict=True)
        results, gradients = zip(*[(y, g) for y, g in pairs if y.requires_grad], strict=True)
        wanted = [x for x, need in zip(operands, needed, strict=True) if need]
        slopes = iter(
            torch.autograd.grad(results, wanted, gradients, True, records, allow_unused=True)
        )
        return None, *[next(slopes) if need else None for need in needed]


def _saved(ctx: Any) -> tuple[torch.Tensor, ...]:
    kept = ctx.saved_tensors
    if [x.shape for x in kept] != ctx.shapes:
        raise RuntimeError("an operand of sparsa was resized between forward and backward")
    return kept


def _dense(g: torch.Tensor) -> torch.Tensor:
    """`gather` and `embedding` can be asked for a sparse gradient, of a result that is dense."""
    return arrays.as_array(g if g.layout is torch.strided else g.to_dense(), "backward")


@np.errstate(all="ignore")
def _reverse_on_plain(call: Call, needed: Any, count: int, *plain: np.ndarray) -> list[Any]:
    """A reverse rule that is not differentiated in turn, without a conversion at each step."""
    results = call.reverse(needed, plain[:count], plain[count:])
    for k, x in enumerate(results):
        if x is not None:
            # PyTorch adds into a gradient whose memory it takes for that gradient's own.
            for g in plain[:count]:
                x = x.copy() if np.may_share_memory(x, g) else x
            results[k] = from_result(x if x.flags.carray else x.copy())
    return results
