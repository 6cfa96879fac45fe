"""Keeping `torch.compile` out of sparsa.

It would trace the NumPy code that works on indices as if that were PyTorch's. A call into sparsa
instead ends one graph and starts the next. `torch.compiler.disable` does that by wrapping a
function, which would tax every call; marking the code itself costs nothing.
"""

import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from sparsa.torch import private


def register(dynamo: ModuleType) -> None:
    """Make every function of sparsa, and all that it calls, run as written."""
    codes = [
        function.__code__
        for name, module in list(sys.modules.items())
        if name.startswith("sparsa.")
        for function in _functions(module, name)
        if function.__code__.co_filename == getattr(module, "__file__", None)
    ]
    private.hide_from_dynamo(dynamo, "sparsa", codes)


def _functions(owner: Any, module: str) -> Iterator[FunctionType]:
    for member in list(vars(owner).values()):
        member = member.fget if isinstance(member, property) else member
        if isinstance(member, FunctionType):
            yield member
        elif isinstance(member, type) and member.__module__ == module:
            yield from _functions(member, module)
