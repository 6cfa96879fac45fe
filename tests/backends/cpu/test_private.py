"""Numba's private names stand in one file, and those that it overrides still exist."""

import ast
import inspect
from pathlib import Path

from sparsa.backends.cpu.runtime import private

# What Numba's guide to extending it documents. Some of these also have a shorter name.
DOCUMENTED = ("numba.core.cgutils", "numba.core.extending", "numba.core.types")
INTERNAL = ("numba.core", "numba.cpython", "numba.np", "numba._", "llvmlite.binding.ffi")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_other_file_of_the_back_end_imports_a_private_name():
    home = Path(private.__file__)
    uses = {
        path.name
        for path in home.parents[1].rglob("*.py")
        for name in imported(path)
        if name.startswith(INTERNAL) and not name.startswith(DOCUMENTED)
    }
    assert uses == {home.name}


def test_every_method_overrides_one_that_numba_has():
    """If Numba renamed one, kernels would still be right, but would take longer to compile."""
    classes = [x for x in vars(private).values() if inspect.isclass(x)]
    methods = [
        (cls, name)
        for cls in classes
        if cls.__module__ == private.__name__
        for name, value in vars(cls).items()
        if inspect.isfunction(value)
    ]
    assert len(methods) > 10
    assert [(cls, name) for cls, name in methods if not hasattr(cls.__base__, name)] == []
