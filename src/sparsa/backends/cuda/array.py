"""`OnDevice`: an array on a GPU that acts as NumPy's does.

Above the primitives, work on indices is written once, for NumPy. On these arrays the same code
runs on the device: NumPy hands its functions over, and host operands are sent across.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from sparsa.dense import devices, dtypes
from sparsa.torch import adapter


class OnDevice(np.lib.mixins.NDArrayOperatorsMixin):
    """A read-only array over a PyTorch tensor. A result without axes comes back as a NumPy scalar.

    `np.asarray` and `tolist` copy it to the host, and `torch.from_dlpack` to a tensor of its own.
    """

    __slots__ = ("device", "tensor")

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor, self.device = tensor, tensor.device

    shape = property(lambda self: tuple(self.tensor.shape))
    dtype = property(lambda self: adapter.NUMPY[self.tensor.dtype])
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.numel())
    nbytes = property(lambda self: self.tensor.nbytes)
    itemsize = property(lambda self: self.tensor.itemsize)
    T = property(lambda self: OnDevice(self.tensor.permute(*reversed(range(self.ndim)))))

    def __len__(self) -> int:
        return len(self.tensor)

    def __repr__(self) -> str:
        return f"OnDevice({self.tensor})"

    def __reduce__(self) -> tuple[Any, ...]:
        return OnDevice, (self.tensor,)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(adapter.to_numpy(self.tensor), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.tensor.clone().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __int__(self) -> int:
        return int(self.tensor)

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
            return OnDevice(adapter.indexed(self.tensor, parts))
        return _result(self.tensor[tuple(_index(part, self.device) for part in parts)])

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def item(self, position: int = 0) -> Any:
        return self.tensor.reshape(-1)[int(position)].item()

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> Any:
        if np.dtype(dtype).kind == "O":
            return np.asarray(self, object)
        return OnDevice(self.tensor.to(adapter.NATIVE[np.dtype(dtype)], copy=copy))

    def copy(self) -> "OnDevice":
        return OnDevice(adapter.copy(self.tensor))

    def contiguous(self) -> "OnDevice":
        return OnDevice(self.tensor.contiguous())

    def reshape(self, *shape: Any) -> "OnDevice":
        return OnDevice(self.tensor.reshape(*shape))

    def ravel(self) -> "OnDevice":
        return self.reshape(-1)

    def nonzero(self) -> Any:
        return np.nonzero(self)

    def sum(self, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
        exact = None if dtype is None else adapter.NATIVE[np.dtype(dtype)]
        return _result(self.tensor.sum(axis, keepdims, dtype=exact))

    def max(self, initial: Any = None) -> Any:
        return self._extreme(torch.max, np.maximum, initial)

    def min(self, initial: Any = None) -> Any:
        return self._extreme(torch.min, np.minimum, initial)

    def _extreme(self, function: Callable[..., Any], ufunc: np.ufunc, initial: Any) -> Any:
        if initial is None:
            return _result(function(self.tensor))
        return ufunc(_result(function(self.tensor)), initial) if self.size else initial

    def argmax(self) -> Any:
        return np.argmax(self)

    def argmin(self) -> Any:
        return np.argmin(self)

    def all(self) -> Any:
        return np.all(self)

    def any(self) -> Any:
        return np.any(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # The `out` of `x += y` is passed over: Python binds `x` to the new array.
        if method != "__call__" or options.keys() - {"out"}:
            return NotImplemented
        if ufunc is np.divmod:
            return np.floor_divide(*inputs), np.remainder(*inputs)
        if ufunc is np.absolute and self.dtype.kind in "bu":
            return self
        if any(isinstance(x, np.ndarray) and x.dtype == object for x in inputs):
            # Positions beyond 2**63 are Python's integers, which only the host has.
            return ufunc(*map(np.asarray, inputs))
        kinds = [type(x) if type(x) in (int, float, complex) else np.result_type(x) for x in inputs]
        *loop, _ = ufunc.resolve_dtypes((*kinds, None))
        if ufunc in _COMPARISONS and self.dtype.kind in "iu" and int in map(type, inputs):
            # NumPy compares with any integer exactly, where PyTorch would wrap it.
            shift = 2**63 if self.dtype == np.uint64 else 0
            operands = [
                _orderable(x.tensor).long()
                if x is self
                else to_tensor(_clamped(x - shift), self.device, dtypes.INT64)
                for x in inputs
            ]
        else:
            operands = [to_tensor(x, self.device, k) for x, k in zip(inputs, loop, strict=True)]
            if ufunc in _COMPARISONS and loop[0] == loop[1]:
                operands = [*map(_orderable, operands)]
        return _result(adapter.apply(ufunc.__name__, *operands))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.result_type:
            return function(*(x.dtype if isinstance(x, OnDevice) else x for x in args))
        if function not in _FUNCTIONS:
            return NotImplemented
        return _result(_FUNCTIONS[function](*(_operand(x, self.device) for x in args), **kwargs))


devices.PLAIN.add(OnDevice)
devices.ON_DEVICE.add(OnDevice)


def to_tensor(x: Any, device: torch.device, dtype: np.dtype | None = None) -> torch.Tensor:
    """`x`, an array on the host or on `device`, or a number, as a tensor there."""
    if isinstance(x, OnDevice):
        if x.device != device:
            raise ValueError(f"sparsa: one operand is on {x.device}, and another on {device}")
        return x.tensor if dtype is None else adapter.astype(x.tensor, dtype)
    array = np.asarray(x, dtype)
    if array.ndim:
        return adapter.from_numpy(array).to(device)
    return adapter.filled((), array, device)


def to_device(x: Any, device: torch.device) -> OnDevice:
    """`x`, an array on the host or on any device, on `device`."""
    return OnDevice(x.tensor.to(device) if isinstance(x, OnDevice) else to_tensor(x, device))


def arange(stop: int, dtype: np.dtype, device: torch.device) -> OnDevice:
    """`np.arange` on `device`."""
    return OnDevice(torch.arange(stop, dtype=adapter.NATIVE[dtype], device=device))


def _clamped(x: int) -> int:
    return min(max(x, -dtypes.INT64_MAX - 1), dtypes.INT64_MAX)


def _index(part: Any, device: torch.device) -> Any:
    return to_tensor(part, device) if isinstance(part, OnDevice | np.ndarray) else part


def _operand(x: Any, device: torch.device) -> Any:
    if isinstance(x, list | tuple):
        return type(x)(_index(part, device) for part in x)
    return x.item() if isinstance(x, np.generic) else _index(x, device)


def _result(x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple(map(_result, x))
    return OnDevice(x) if x.ndim else adapter.to_numpy(x)[()]


def _searchsorted(x: torch.Tensor, wanted: torch.Tensor, side: str = "left") -> torch.Tensor:
    dtype = torch.result_type(x, wanted)
    return torch.searchsorted(x.to(dtype).contiguous(), wanted.to(dtype).contiguous(), side=side)


def _stack(parts: Sequence[torch.Tensor], axis: int = 0) -> torch.Tensor:
    return adapter.xp.concat([x.unsqueeze(axis) for x in parts], axis=axis)


def _orderable(x: torch.Tensor) -> torch.Tensor:
    """Numbers in the same order, of a dtype that PyTorch can compare and sort."""
    if x.dtype is torch.uint64:
        return x.view(torch.int64) ^ -(2**63)
    if x.dtype in (torch.uint16, torch.uint32):
        return x.long()
    return x.view(torch.uint8) if x.dtype is torch.bool else x


def _sorted(x: torch.Tensor, axis: int) -> torch.Tensor:
    ordered = _orderable(x).sort(axis).values
    return (ordered ^ -(2**63)).view(x.dtype) if x.dtype is torch.uint64 else ordered.to(x.dtype)


def _argsort(x: torch.Tensor, stable: bool) -> torch.Tensor:
    if x.is_complex():
        raise TypeError("sort: PyTorch has no order for complex numbers")
    return _orderable(x).argsort(stable=stable)


def _isin(x: Any, tests: Any, invert: bool, kind: Any) -> torch.Tensor:
    dtype = dtypes.promoted(adapter.NUMPY[x.dtype], adapter.NUMPY[tests.dtype])
    x, tests = (adapter.astype(z, dtype) for z in (x, tests))
    if dtype.kind == "c":  # which PyTorch cannot sort
        members = torch.zeros_like(x, dtype=torch.bool)
        return functools.reduce(torch.logical_or, (x == z for z in tests.ravel()), members) ^ invert
    return torch.isin(_orderable(x), _orderable(tests), invert=invert)


_COMPARISONS = frozenset(
    {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.all: adapter.xp.all,
    np.any: adapter.xp.any,
    np.argmax: lambda x: _orderable(x).argmax(),
    np.argmin: lambda x: _orderable(x).argmin(),
    np.argsort: _argsort,
    np.broadcast_to: torch.broadcast_to,
    np.clip: lambda x, low, high: x.long().clamp(low, high),
    np.concatenate: adapter.xp.concat,
    np.count_nonzero: torch.count_nonzero,
    np.cumsum: lambda x, axis=0: x.cumsum(axis),
    np.cumulative_sum: adapter.xp.cumulative_sum,
    np.flatnonzero: lambda x: x.reshape(-1).nonzero()[:, 0],
    np.isin: _isin,
    np.moveaxis: torch.moveaxis,
    np.nonzero: lambda x: x.nonzero(as_tuple=True),
    np.partition: lambda x, _, axis=-1: _sorted(x, axis),
    np.repeat: torch.repeat_interleave,
    np.reshape: torch.reshape,
    np.searchsorted: _searchsorted,
    np.stack: _stack,
    np.transpose: torch.permute,
    np.where: lambda *operands: adapter.apply("where", *operands),
}
