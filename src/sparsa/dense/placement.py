"""Moving arrays between libraries and devices."""

from collections.abc import Sequence
from typing import Any

from sparsa.dense import arrays, devices, frameworks
from sparsa.dense.arrays import Array


def in_one_library(operands: Sequence[Any], operation: str) -> Sequence[Any]:
    """`operands`, with the plain arrays among them moved into the framework of the others.

    Without a framework among them, the result is `operands` itself.
    """
    if frameworks.common(operands, operation) is None:
        return operands
    arrays.require_one_device(operands, operation)
    # Single numbers stay as they are, so that they widen no dtype.
    moved = arrays.unify(*(None if arrays.is_number(x) else x for x in operands))
    if devices.ON_DEVICE and (on_gpu := next(filter(arrays.device_of, operands), None)) is not None:
        # PyTorch's single numbers on the host follow the others to the GPU.
        moved = tuple(arrays.asarray_like(x, on_gpu) for x in moved)
    return [x if new is None else new for x, new in zip(operands, moved, strict=True)]


def on_device_of(values: Array, indices: Sequence[Array]) -> Sequence[Array]:
    """The plain arrays `indices`, on the device that holds `values`."""
    if not devices.ON_DEVICE:
        return indices
    return [arrays.to_device(x, arrays.device_of(values)) for x in indices]


def on_named_device(values: Array, device: Any) -> Array:
    """`values` on a `device` that a user named. NumPy's become PyTorch's on the way to a GPU."""
    if str(device) == "cpu":
        return values if arrays.device_of(values) is None else values.cpu()
    if isinstance(device, str) and not device.startswith("cuda"):  # known without PyTorch
        raise ValueError(f"to_device: there is no back end for {device!r}; use 'cpu' or 'cuda'")
    device = devices.cuda("devices").as_device(device, "to_device")
    framework = frameworks.of(values)
    if framework is None:
        values = frameworks.named("torch").from_numpy(values)
    elif framework.NAME != "PyTorch":
        raise TypeError(f"to_device: {framework.NAME} values cannot go to a GPU; use PyTorch's")
    return arrays.as_array(values.to(device), "to_device")
