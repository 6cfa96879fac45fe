"""Every public function, method and class has a full numpydoc docstring and a real signature."""

import importlib
import inspect
import pkgutil
import re

import pytest

import sparsa

MODULES = sparsa, sparsa.nn, sparsa.torch, sparsa.dask


def public():
    for module in MODULES:
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)
    for kind in sparsa.SparseTensor, sparsa.Pattern:
        for name, member in inspect.getmembers(kind, callable):
            if not name.startswith("_"):
                yield f"{kind.__name__}.{name}", member


PUBLIC = dict(public())


def section(text, title):
    match = re.search(rf"(?ms)^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+\n|\Z)", text)
    return match[1] if match else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented_in_full(name):
    member = PUBLIC[name]
    text, signature = inspect.getdoc(member), inspect.signature(member)
    heads = re.findall(r"(?m)^(\S[^:\n]*)", section(text, "Parameters"))
    documented = set(re.findall(r"\w+", " ".join(heads)))
    assert documented == signature.parameters.keys() - {"self"}
    assert inspect.Parameter.VAR_KEYWORD not in [p.kind for p in signature.parameters.values()]
    assert ">>>" in section(text, "Examples")
    if not inspect.isclass(member):
        result = inspect.formatannotation(signature.return_annotation).strip("'")
        assert result not in ("Any", "inspect._empty") or "Array" in returned(member)
        assert bool(section(text, "Returns")) == (result != "None")


def returned(function):
    """The return type as it is written, where the alias `Array` can be told from `Any`."""
    return re.search(r"\) -> (.*):\n", inspect.getsource(function))[1]


def test_every_name_that_a_file_of_operations_lists_is_exported():
    files = pkgutil.walk_packages(sparsa.ops.__path__, "sparsa.ops.")
    modules = [importlib.import_module(file.name) for file in files]
    listed = {name for module in modules for name in vars(module).get("__all__", ())}
    assert "sum" in listed and listed <= set(sparsa.__all__)
