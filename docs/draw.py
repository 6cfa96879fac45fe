"""Draws the pictures of the tutorial: `python docs/draw.py docs/pictures`.

It runs the tutorial's examples first, so the pictures show the very tensors that the text makes.
"""

import doctest
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import sparsa
from sparsa import SparseTensor

DOCS = Path(__file__).parent
ROW_COLOURS = np.array(["#a6cee3", "#e5d8f0", "#fdd9a0", "#b9e2a5"])
PLAIN, FAINT = "white", "#999999"


def tutorial_variables() -> dict[str, Any]:
    text = re.sub(r"(?m)^```.*$", "", (DOCS / "tutorial.md").read_text(encoding="utf-8"))
    variables: dict[str, Any] = {}
    for example in doctest.DocTestParser().get_examples(text):
        exec(example.source, variables)
    return variables


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """A blank figure whose unit is one cell, with the origin at the top left."""
    figure = pyplot.figure(figsize=(0.36 * width, 0.36 * height))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    return figure, ax


def cells(ax: Axes, x: float, y: float, texts: Any, colours: Any, title: str = "") -> None:
    """A table of `texts` with its top left corner at (x, y). White cells get faint text."""
    texts = np.atleast_2d(texts)
    for (i, j), colour in np.ndenumerate(np.broadcast_to(colours, texts.shape)):
        ax.add_patch(Rectangle((x + j, y + i), 1, 1, facecolor=colour, edgecolor="#bbbbbb"))
        text = texts[i, j] if texts.dtype.kind == "U" else f"{texts[i, j]:g}"
        ink = FAINT if colour == PLAIN else "black"
        ax.text(x + j + 0.5, y + i + 0.55, text, ha="center", va="center", color=ink)
    ax.text(x, y - 0.25, title, family="monospace")


def stored(a: SparseTensor) -> np.ndarray:
    return a.with_values(np.ones(a.nnz, bool)).to_dense()


def by_row(a: SparseTensor) -> np.ndarray:
    """The colour of each position: that of its row if it is stored, and white if it is absent."""
    return np.where(stored(a), ROW_COLOURS[:, None], PLAIN)


def pattern_cells(ax: Axes, x: float, y: float, a: SparseTensor, title: str) -> None:
    cells(ax, x, y, np.where(stored(a), "\N{BULLET}", ""), by_row(a), title)


def draw_parts(a: SparseTensor) -> Figure:
    figure, ax = canvas(20.6, 5.3)
    cells(ax, 0.3, 1, a.to_dense(), by_row(a), "a")
    ax.text(6.3, 3, "=", ha="center", va="center", size=16)
    pattern_cells(ax, 7.3, 1, a, "a.pattern")
    ax.text(13.3, 3, "+", ha="center", va="center", size=16)
    cells(ax, 14.3, 1, a.values, ROW_COLOURS[a.coords[0]], "a.values")
    cells(ax, 14.3, 4, a.fill_value, PLAIN, "a.fill_value")
    return figure


def draw_forms(a: SparseTensor) -> Figure:
    figure, ax = canvas(21, 7.9)
    colours = ROW_COLOURS[a.coords[0]]
    cells(ax, 0.3, 2, a.to_dense(), by_row(a), "a")
    for x, form in (6.8, "COO"), (14.2, "CSR"):
        ax.text(x, 0.7, form, weight="bold", size=12)
        cells(ax, x, 6.6, a.values, colours, "values")
    cells(ax, 6.8, 2, a.coords[0], colours, "coords[0]: rows")
    cells(ax, 6.8, 4.3, a.coords[1], colours, "coords[1]: columns")
    cells(ax, 14.2, 2, a.indptr, [*ROW_COLOURS, "#eeeeee"], "indptr: row starts")
    cells(ax, 14.2, 4.3, a.indices, colours, "indices: columns")
    return figure


def draw_batch(batch: SparseTensor) -> Figure:
    figure, ax = canvas(18.6, 5.3)
    for k, matrix in enumerate(batch):
        title = f"batch[{k}]: nnz={matrix.nnz}"
        cells(ax, 0.3 + 6.5 * k, 1, matrix.to_dense(), by_row(matrix), title)
    return figure


def draw_dense_axis(image: SparseTensor) -> Figure:
    figure, ax = canvas(15.5, 7.3)
    matrix = image[..., 0]
    pattern_cells(ax, 0.3, 1, matrix, "image.pattern")
    colours = ROW_COLOURS[image.coords[0], None]
    cells(ax, 9, 1, image.values, colours, "image.values: (6, 3)")
    for p, (i, j) in enumerate(image.coords.T):
        ax.text(8.8, 1.55 + p, f"at ({i}, {j})", ha="right", va="center")
    return figure


def draw_pagerank(links: SparseTensor, rank: np.ndarray) -> Figure:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(7.4, 3.2), layout="constrained")
    sparsa.spy(links, ax=left).set(title="links", xlabel="to page", ylabel="from page")
    right.plot(rank, linewidth=0.8)
    right.set(title="rank", xlabel="page", ylim=0)
    right.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    variables = tutorial_variables()
    figures = {
        "parts": draw_parts(variables["a"]),
        "forms": draw_forms(variables["a"]),
        "batch": draw_batch(variables["batch"]),
        "dense-axis": draw_dense_axis(variables["image"]),
        "pagerank": draw_pagerank(variables["links"], variables["rank"]),
    }
    for name, figure in figures.items():
        figure.savefig(Path(sys.argv[1], f"{name}.png"), dpi=100)
