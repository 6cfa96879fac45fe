"""Imports point one way, through the table of layers in docs/architecture.md."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "sparsa"
# Their methods reach the operations through the package, when they are called.
DEFERRED = {("core/tensor.py", "__init__.py"), ("core/pattern.py", "__init__.py")}


def layers():
    """Each file or folder in the table, with its depth."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = page.partition("| Layer |")[2].partition("\n\n")[0]
    cells = re.findall(r"(?m)^\| (`.*?) \|", table)
    return {part: depth for depth, cell in enumerate(cells) for part in re.findall("`(.+?)`", cell)}


def file_of(name):
    """The file of a module or of a name in one, from the package's folder."""
    path = Path(*name.split(".")[1:])
    found = (path / "__init__.py", Path(f"{path}.py"))
    file = next((file.as_posix() for file in found if (PACKAGE / file).is_file()), None)
    return file or file_of(name.rpartition(".")[0])


def imports():
    """Each file that imports one of sparsa's, with that one. Imports in functions count."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (start + alias.name for alias in node.names):
                    if name.partition(".")[0] == "sparsa":
                        yield path.relative_to(PACKAGE).as_posix(), file_of(name)


LAYERS = layers()
IMPORTS = set(imports()) - DEFERRED


def part_of(file):
    """The file or folder at the top of the package that holds `file`."""
    return "".join(file.partition("/")[:2])


def test_the_layers_are_the_parts_of_the_package():
    files = (path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))
    assert set(LAYERS) == set(map(part_of, files))


def test_a_part_imports_only_from_itself_and_from_lower_layers():
    def allowed(source, target):
        return source == target or LAYERS[source] < LAYERS[target]

    assert IMPORTS
    assert [pair for pair in sorted(IMPORTS) if not allowed(*map(part_of, pair))] == []


def test_no_files_import_each_other_in_a_circle():
    graph = graphlib.TopologicalSorter()
    for source, target in IMPORTS:
        graph.add(source, target)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def lines_with(pattern, *folders):
    """The lines of code in these folders that match, docstrings and comments aside."""
    for path in (path for folder in folders for path in (PACKAGE / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Attribute | ast.Name) and re.fullmatch(
                pattern, ast.unparse(node)
            ):
                yield f"{path.relative_to(PACKAGE).as_posix()}:{node.lineno}"


def test_operations_name_no_array_type_framework_or_device():
    names = r"np\.ndarray|frameworks|devices|torch|jax"
    assert [*lines_with(names, "dense")]
    assert [*lines_with(names, "ops", "nn")] == []


def test_one_file_reads_the_flags_of_lazy_views():
    lines = lines_with(r".*\.(transposed|conjugated)", "")
    assert {line.partition(":")[0] for line in lines if not line.startswith("bench/")} == {
        "core/lazy.py"
    }
