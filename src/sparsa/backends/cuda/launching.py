"""Starting Triton kernels, and starting the same ones again at little cost.

A kernel's integers are annotated `tl.tensor`. With `int`, Triton would cut them to 32 bits, and
would not learn that a stride is 1, which is what lets it load whole vectors.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from torch import Tensor

KEPT = 64  # recordings for each layout, which has one for each shape of operand that it meets
ALIGNMENT = 16  # bytes: Triton compiles anew for an address that is a multiple of this

# Triton compiles anew for an integer that is 1 or a multiple of 16. With these that gains nothing.
launched = triton.jit(
    do_not_specialize=[
        "count",
        "cycle",
        "full",
        "keys",
        "long_count",
        "nnz",
        "other_count",
        "own_count",
        "queries",
        "spill_count",
        "tiles",
    ]
)


def launch(kernel: Any, programs: int, **arguments: Any) -> Any:
    """Run `kernel` on the current stream, and give it compiled. Booleans are passed as bytes."""
    for name, x in arguments.items():
        arguments[name] = as_numbers(x) if isinstance(x, Tensor) else x
    return _start(kernel, programs, arguments) if programs else None


def _start(kernel: Any, programs: int, arguments: dict[str, Any]) -> Any:
    return kernel[(programs,)](**arguments)


def as_numbers(x: Tensor) -> Tensor:
    """`x`, with booleans as 0 and 1."""
    return x.view(torch.uint8) if x.dtype is torch.bool else x


def recorded(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(recording, rows, *arguments)`, worked out once for operands that lie alike.

    Choosing tiles and binding arguments takes longer than a product of ten million entries. So
    `function` is given tensors without data, of which it may only take views from their start.
    It allocates and launches through `recording`, and returns one or a tuple of its allocations.
    """

    @functools.wraps(function)
    def replay(rows: Any, *arguments: Any) -> Any:
        key, operands = [function, rows.device], []
        for x in arguments:
            if isinstance(x, Tensor):
                operands.append(x)
                x = x.dtype, x.shape, x.stride(), x.data_ptr() % ALIGNMENT
            key.append(x)
        known = rows.groups.plans.setdefault(recorded, {})
        recording = known.get(tuple(key))
        if recording is None:
            if len(known) >= KEPT:
                known.clear()
            recording = known[tuple(key)] = Recording(function, rows, arguments)
        return recording.play(operands)

    return replay


class Recording:
    """The allocations and launches of a function. Its tensors are numbered, operands first."""

    def __init__(self, function: Callable[..., Any], rows: Any, arguments: Sequence[Any]) -> None:
        self.device = rows.device
        self._tensors: list[Tensor] = []
        self._launches: list[_Launch] = []
        stand_ins = [self._operand(x) if isinstance(x, Tensor) else x for x in arguments]
        operands = len(self._tensors)
        result = function(self, rows, *stand_ins)
        self._allocations = [(x.shape, x.dtype) for x in self._tensors[operands:]]
        self._results = [*map(self._number, result if isinstance(result, tuple) else [result])]

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """A new tensor for each call."""
        self._tensors.append(torch.empty(shape, dtype=dtype, device="meta"))
        return self._tensors[-1]

    def launch(self, kernel: Any, programs: int, **arguments: Any) -> None:
        """As the function `launch`. A tensor with data is the same in each call."""
        passed = {
            name: self._number(x)
            for name, x in arguments.items()
            if isinstance(x, Tensor) and x.is_meta
        }
        self._launches.append(_Launch(kernel, programs, arguments, passed))

    def play(self, tensors: list[Tensor]) -> Any:
        """The result for these operands."""
        for shape, dtype in self._allocations:
            tensors.append(torch.empty(shape, dtype=dtype, device=self.device))
        for start in self._launches:
            start(tensors, self.device.index)
        results = self._results
        return tensors[results[0]] if len(results) == 1 else tuple([tensors[k] for k in results])

    def _operand(self, x: Tensor) -> Tensor:
        self._tensors.append(torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta"))
        return self._tensors[-1]

    def _number(self, view: Tensor) -> int:
        for number, x in enumerate(self._tensors):
            same = x.untyped_storage() is view.untyped_storage() and x.dtype is view.dtype
            if same and not view.storage_offset():
                return number
        raise AssertionError("a recorded function computed a tensor, or cut the start off one")


class _Launch:
    """A launch in which each argument in `passed` is the tensor of that number."""

    def __init__(
        self, kernel: Any, programs: int, arguments: dict[str, Any], passed: dict[str, int]
    ) -> None:
        self.kernel, self.programs, self.passed = kernel, programs, passed
        self.arguments = arguments
        ordered = map(arguments.__getitem__, kernel.arg_names)
        self.numbers = [x.data_ptr() if isinstance(x, Tensor) else x for x in ordered]
        self.places = [(kernel.arg_names.index(name), k) for name, k in passed.items()]
        self.compiled: Any = None

    def __call__(self, tensors: list[Tensor], device: int) -> None:
        if (compiled := self.compiled) is None:
            arguments = self.arguments | {name: tensors[k] for name, k in self.passed.items()}
            # The interpreter compiles nothing, so it comes this way every time.
            self.compiled = launch(self.kernel, self.programs, **arguments)
            return
        numbers = self.numbers.copy()
        for place, k in self.places:
            numbers[place] = tensors[k].data_ptr()
        # As PyTorch's compiler starts a kernel: without Triton's hooks, which cost as much again.
        stream = triton.runtime.driver.active.get_current_stream(device)
        function, metadata = compiled.function, compiled.packed_metadata
        compiled.run(self.programs, 1, 1, stream, function, metadata, None, None, None, *numbers)
