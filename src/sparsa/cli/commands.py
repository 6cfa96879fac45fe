"""What each command does. A docstring here is the command's help.

`rich` is imported only when something is drawn, since that can take as long as a whole command.
"""

import json
import math
from pathlib import Path
from typing import Any

import sparsa
from sparsa.bench.libraries import PEERS, SUBJECT, is_installed
from sparsa.cli import structure
from sparsa.cli.progress import bar
from sparsa.core.tensor import SparseTensor
from sparsa.io.atomic import replacing
from sparsa.io.formats import format_of
from sparsa.plot import captions

IMAGES = (".png", ".svg", ".pdf")
IMAGE_DPI = 200  # twice matplotlib's default, for sharp text


def info(path: Path, as_json: bool) -> None:
    """print the shape, dtype, entries, density, memory, symmetry and row lengths"""
    a = _load(path)
    with bar("Examining"):
        symmetry, rows = structure.symmetry(a), structure.row_lengths(a)
    if as_json:
        report = {
            "shape": a.shape,
            "dense_shape": a.dense_shape,
            "dtype": str(a.dtype),
            "fill_value": _for_json(a.fill_value.item()),
            "nnz": a.nnz,
            "density": a.density,
            "nbytes": a.nbytes,
            "symmetry": symmetry,
            "row_lengths": rows,
        }
        print(json.dumps(report))
        return
    facts = captions.facts(a) | {"symmetry": symmetry or "not square"}
    if rows:
        facts["empty rows"] = f"{rows.pop('empty'):,}"
        facts["row lengths"] = ", ".join(f"{name} {_rounded(x)}" for name, x in rows.items())
    for name, text in facts.items():
        print(f"{name:<13}{text}")


def convert(path: Path, output: Path) -> None:
    """write the tensor in another format, if that can hold it"""
    format_of(output, "save")  # refuse a bad name before the long read
    a = _load(path)
    with bar("Writing") as progress:
        sparsa.save(output, a, progress=progress)


def spy(path: Path, output: Path | None) -> None:
    """draw where the entries are, in the terminal or as an image"""
    if output is None:
        from sparsa.plot.terminal import Sketch

        _show(Sketch(_load(path)))
        return
    if (suffix := output.suffix.lower()) not in IMAGES:
        raise ValueError(f"spy: {output}: the name must end in one of {', '.join(IMAGES)}")
    figure: Any = sparsa.spy(_load(path)).figure
    with replacing(output) as file:
        figure.savefig(file, format=suffix[1:], dpi=IMAGE_DPI)


def bench(path: Path, width: int, peers: list[str] | None) -> None:
    """time sparsa's products on this matrix, beside whichever peers are installed"""
    from sparsa.bench import race, standings

    if width < 1:
        raise ValueError(f"bench: --width is {width}, but it must be at least 1")
    if missing := [name for name in peers or () if not is_installed(name)]:
        raise ValueError(f"bench: {missing[0]} is not installed")
    chosen = [name for name in PEERS if (is_installed(name) if peers is None else name in peers)]
    a = race.as_matrix(_load(path))
    with bar("Timing") as progress:
        times = race.race(a, [SUBJECT, *chosen], width, progress)
    print(f"a is {captions.size(a.shape, ' x ')} {a.dtype} with {captions.entries(a.nnz)}")
    print(f"v is a vector, x has {width} columns, and b is a.T as a matrix of its own")
    _show(standings.table(times))
    if "a @ b" not in times[SUBJECT]:
        print(f"a @ b is left out: it has over {race.MOST_TERMS:,} terms")
    for line in standings.failures(times):
        print(line)
    if any(isinstance(time, str) for time in times[SUBJECT].values()):
        raise ValueError("bench: sparsa failed, as listed above")


def _show(renderable: Any) -> None:
    """Render with `rich`, but write with `print`, so that a closed pipe raises as usual."""
    from rich.console import Console

    console = Console()
    with console.capture() as drawn:
        console.print(renderable)
    print(drawn.get(), end="")


def _load(path: Path) -> SparseTensor:
    with bar("Reading") as progress:
        return sparsa.load(path, progress=progress)


def _for_json(number: Any) -> Any:
    """JSON has no complex numbers, NaN or infinity, so those are strings."""
    if not number.imag and math.isfinite(number.real):
        return number.real
    return str(number)


def _rounded(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
