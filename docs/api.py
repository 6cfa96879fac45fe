"""Writes api.md from the docstrings: `make docs`. Their examples are left out."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import sparsa

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# API reference

`make docs` writes this page from the docstrings. `help(sparsa.coo)` and the like add examples.

[SparseTensor](#sparsetensor) · [Pattern](#pattern) · [sparsa](#sparsa) · [sparsa.nn](#sparsann) ·
[sparsa.torch](#sparsatorch) · [sparsa.dask](#sparsadask)"""

# The other members of these classes serve sparsa's own operations.
TENSOR_INTERNALS = {"of", "of_storage", "parts", "rebind", "storage"}
PATTERN_MEMBERS = "shape", "ndim", "nnz", "coords", "indptr", "indices", "nbytes", "mT"


class Spelled(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def signature(thing: Any) -> str:
    """The parameters, without annotations; nothing where they are a base class's from PyTorch."""
    function = vars(thing).get("__init__") if inspect.isclass(thing) else thing
    if not callable(function):
        return ""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and repr(default).startswith("<"):
            default = Spelled(getattr(default, "__name__", "..."))
        if parameter.name not in ("self", "cls"):
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def prose(thing: Any) -> Iterator[str]:
    """The docstring in Markdown. The items of its numpydoc sections become a list."""
    text, *sections = re.split(r"(?m)^(\w+)\n-+\n", inspect.getdoc(thing) or "")
    if not text:
        raise ValueError(f"{thing} has no docstring")
    yield text.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title != "Examples":
            items = re.findall(r"(?m)^(\S.*)((?:\n {4}.*)*)", body)
            yield "\n".join(item(title, *found) for found in items)


def item(section: str, head: str, description: str) -> str:
    name, _, kind = head.partition(" : ")
    line = f"`{name}`" if section == "Parameters" else f"{section} `{name}`"
    notes = " ".join([*([f"{kind}."] if kind else []), *description.split()])
    return textwrap.fill(f"- {line}: {notes}".removesuffix(": "), 100, subsequent_indent="  ")


def entry(name: str, thing: Any) -> str:
    text = "\n\n".join(prose(thing))
    return f"**`{name}{signature(thing)}`**\\\n{text}"


def members(kind: type, names: Any) -> Iterator[str]:
    """A class and its members. Methods that only call a function share one line."""
    yield f"## {kind.__name__}"
    yield entry(kind.__name__, kind)
    found = {name: getattr(kind, name) for name in names}
    calls = [name for name, x in found.items() if x.__doc__ == f"See `sparsa.{name}`."]
    yield from (entry(f".{name}", x) for name, x in found.items() if name not in calls)
    if calls:
        listed = ", ".join(f"`{name}`" for name in sorted(calls))
        yield textwrap.fill(f"These methods call the function of their name: {listed}.", 100)


def contents(module: ModuleType) -> Iterator[str]:
    yield f"## {module.__name__}"
    for name in module.__all__:
        thing = getattr(module, name)
        if thing not in (sparsa.SparseTensor, sparsa.Pattern):
            yield entry(name, thing)
            for key, member in vars(thing).items():
                if isinstance(member, classmethod):
                    yield entry(f"{name}.{key}", member.__func__)


def reference() -> str:
    """The text of the page."""
    public = [name for name in vars(sparsa.SparseTensor) if not name.startswith("_")]
    blocks = [HEAD]
    blocks += members(sparsa.SparseTensor, [x for x in public if x not in TENSOR_INTERNALS])
    blocks += members(sparsa.Pattern, PATTERN_MEMBERS)
    for module in (sparsa, sparsa.nn, sparsa.torch, sparsa.dask):
        blocks += contents(module)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
