"""Where a write into a PyTorch tensor would show, and keeping users from writing into some."""

from collections.abc import Sequence
from typing import Any

import torch

from sparsa.torch import private

_ASSIGNMENTS = {"__setitem__", "__set__"} | {
    f"__i{name}__"
    for name in "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
}


def bounds(x: torch.Tensor) -> tuple[int, int]:
    """The addresses between which the storage of `x` lies. A traced tensor has none."""
    try:
        storage = x.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    except RuntimeError:  # which a sparse tensor raises too
        return 0, 0


def parameter_of(x: torch.Tensor) -> torch.Tensor | None:
    """The tensor that `x` is, or is a view of, if an optimiser would update that one."""
    base = private.base_of(x)
    trained = isinstance(base, torch.nn.Parameter) or (base.is_leaf and base.requires_grad)
    return base if trained else None


def write_protected(x: torch.Tensor) -> torch.Tensor:
    """`x`, with its gradient, as a tensor that refuses writes."""
    return x.as_subclass(ReadOnly)


class ReadOnly(torch.Tensor):
    """A tensor that refuses to be changed in place, as do its views. Other results are plain."""

    _detached_from: "ReadOnly | None" = None

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        first = args[0] if args else next(iter(kwargs.values()), None)
        if name == "requires_grad_":
            _release(first)
            return function(*args, **kwargs)
        in_place = name in _ASSIGNMENTS or (name.endswith("_") and not name.endswith("__"))
        if _any_read_only(kwargs.get("out")) or (
            (in_place or kwargs.get("inplace")) and _any_read_only(first)
        ):
            raise ValueError(
                f"{name}: these are the values of a view, such as a.T, and the write would not "
                "reach the tensor that it came from; assign to that tensor in one step, as in "
                "a[i, j] = v, or work on a copy()"
            )
        with private.without_subclasses():
            result = function(*args, **kwargs)
            if not isinstance(first, ReadOnly):
                return result
            if type(result) is tuple:
                return tuple(_guarded(x, first, name) for x in result)
            return _guarded(result, first, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.detach().clone().requires_grad_(self.requires_grad)


def _any_read_only(x: Any) -> bool:
    return any(isinstance(z, ReadOnly) for z in (x if isinstance(x, list | tuple) else [x]))


def _guarded(result: Any, source: ReadOnly, name: str) -> Any:
    """`result`, made read-only if it shows the memory of `source`."""
    if name == "numpy":
        result.flags.writeable = False
    elif type(result) is torch.Tensor and bounds(result) == bounds(source) != (0, 0):
        result = result.as_subclass(ReadOnly)
        result._detached_from = source if name == "detach" else None
    return result


def _release(x: Any) -> None:
    """Make `x` plain, since it is to be trained. `Parameter` wants `detach` to keep the type."""
    while isinstance(x, ReadOnly):
        source = vars(x).pop("_detached_from", None)
        x.__class__ = torch.Tensor  # type: ignore[assignment]
        x = source
