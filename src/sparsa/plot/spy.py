"""`spy`, which draws with matplotlib."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsa.core.axes import Shape, as_integer
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.host import extras
from sparsa.ops.convert import asarray
from sparsa.ops.operands import on_host
from sparsa.plot import binning, captions
from sparsa.plot.binning import Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Sizes are in inches. Margins are fixed, since matplotlib's layout takes longer than the drawing.
ROOM = 5.2, 7.0  # the largest height and width of all panels together
LEFT, RIGHT, TOP, BOTTOM, GAP, LABEL, BAR = 0.7, 0.35, 0.55, 0.45, 0.15, 0.25, 1.0
LEAST_WIDTH = 5.0  # of the figure, so that its title fits
LARGEST_CELL = 0.4
FEWEST_CELLS = 64  # along the longer side


def spy(a: Any, *, ax: "Axes | None" = None, panels: int = 16) -> "Axes":
    """Plot the positions of the stored entries, with matplotlib.

    Entries are counted in cells of equal size, and a darker cell holds more of them. A cell with
    any entry is visible, however large the shape. This needs the extra `plot`.

    Parameters
    ----------
    a : SparseTensor, Pattern or array_like
        What to plot, of shape `(..., m, n)` or `(n,)`. The picture spans the last two sparse axes,
        with a panel for each batch. Stored zeros count as entries.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on, with all batches overlaid. The default is a new pyplot figure.
    panels : int, default 16
        The most batches to draw. If there are more, the first ones that hold entries are drawn.

    Returns
    -------
    matplotlib.axes.Axes
        The first panel. Its `figure` holds the others, and can be saved with `savefig`.

    Examples
    --------
    >>> import sparsa
    >>> from matplotlib import pyplot
    >>> ax = sparsa.spy(sparsa.eye(1000))
    >>> ax.figure.get_suptitle().endswith("1,000 entries")
    True
    >>> pyplot.close(ax.figure)
    """
    with extras.needed("plot", "spy"):
        from matplotlib import pyplot
    if as_integer(panels, "panels", "spy") < 1:
        raise ValueError(f"spy: panels is {panels}, but it must be at least 1")
    if isinstance(a, Pattern):
        a = SparseTensor._from_parts(a, np.broadcast_to(True, a.nnz))
    a = on_host(asarray(a), "spy")
    if ax is None:
        return _draw_figure(pyplot, a, panels)
    room = binning.fitted(binning.aspect_of(a), ax.bbox.height, ax.bbox.width)
    # The caller's layout and colour bar may yet shrink the axes.
    grid = _binned(a, 0.7 * room[0], 0.7 * room[1], (), a.nnz)
    _draw(ax, a, grid, int(grid.counts.max()))
    ax.set_box_aspect(binning.aspect_of(a))
    return ax


def _draw_figure(pyplot: Any, a: SparseTensor, panels: int) -> "Axes":
    """Draw a new figure, with its panels in the arrangement that makes them largest."""
    batches, aspect = binning.batches_of(a, panels), binning.aspect_of(a)
    count, label = len(batches) or 1, LABEL * any(batches)

    largest = max(LARGEST_CELL * max(binning.plane_of(a)), 2.0)

    def panel_size(across: int) -> tuple[float, float]:
        room = ROOM[0] / math.ceil(count / across), ROOM[1] / across
        return binning.fitted(aspect, min(room[0], largest), min(room[1], largest))

    across = max(range(count, 0, -1), key=panel_size)
    down, (height, width) = math.ceil(count / across), panel_size(across)
    dpi = pyplot.rcParams["figure.dpi"]
    room = height * dpi, width * dpi
    grids = [_binned(a, *room, batch, a.nnz // count) for batch in batches or [()]]
    most = max(int(grid.counts.max()) for grid in grids)

    tall, wide = down * (height + label + GAP) - GAP, across * (width + GAP) - GAP
    total = LEFT + wide + (BAR if most > 1 else RIGHT)
    left = LEFT + max(LEAST_WIDTH - total, 0) / 2
    size = np.array([max(total, LEAST_WIDTH), BOTTOM + tall + TOP])
    figure = pyplot.figure(figsize=size, layout="none")

    def axes_at(*inches: float) -> "Axes":
        return figure.add_axes(tuple(np.array(inches) / np.tile(size, 2)))

    for k, grid in enumerate(grids):
        row, column = divmod(k, across)
        bottom = BOTTOM + (down - 1 - row) * (height + label + GAP)
        ax = axes_at(left + column * (width + GAP), bottom, width, height)
        image = _draw(ax, a, grid, most, ticks=(not column, k + across >= count))
        if label:
            index = ", ".join(map(str, batches[k]))
            text = f"[{index}]  {captions.entries(int(grid.counts.sum()))}"
            ax.set_title(text, fontsize="small" if across < 4 else "x-small", y=1, pad=4)
    if most > 1:
        bar = axes_at(left + wide + GAP, BOTTOM, 0.14, tall - label)
        _draw_scale(bar, image, grids[0], most, tall)
    title = captions.headline(a)
    if batches and len(batches) < math.prod(a._storage.pattern.shape[:-2]):
        title += f"\nthe first {len(batches)} batches that hold any"
    figure.suptitle(title, y=1 - TOP / 2 / size[1], va="center", fontsize="medium")
    return figure.axes[0]


def _binned(a: SparseTensor, height: float, width: float, batch: Shape, nnz: int) -> Grid:
    """Bin for a panel of `height` by `width` pixels.

    A cell spans at least two pixels, so that none is lost. Few entries get larger cells.
    """
    side = max(height, width)
    cells_per_pixel = min(max(FEWEST_CELLS, 2 * math.sqrt(nnz)) / side, 0.5)
    if a.sparse_ndim < 2 or max(binning.plane_of(a)) <= side / 2:  # stripes, or no binning
        cells_per_pixel = 0.5
    return binning.binned(a, cells_per_pixel * height, cells_per_pixel * width, batch)


def _draw(
    ax: "Axes", a: SparseTensor, grid: Grid, most: int, ticks: tuple[bool, bool] = (True, True)
) -> Any:
    """Draw one panel and return its image. `most` is the count that gets the darkest colour."""
    from matplotlib import colors, ticker

    palette = colors.LinearSegmentedColormap.from_list("spy", np.divide(binning.PALETTE, 255))
    bottom, right = (n * cell - 0.5 for n, cell in zip(grid.counts.shape, grid.cell, strict=True))
    image = ax.imshow(
        np.ma.masked_equal(grid.counts, 0),
        palette.with_extremes(bad="white"),
        colors.LogNorm(1, most) if most > 1 else colors.Normalize(0, 1.3),
        aspect="auto",
        interpolation="nearest",
        origin="upper",
        extent=(-0.5, right, bottom, -0.5),
    )
    rows, columns = (max(length, 1) - 0.5 for length in grid.plane)
    ax.set(ylim=(rows, -0.5), xlim=(-0.5, columns))
    ax.grid(False)
    # Outside the picture, where the frame cannot hide the first and last cells.
    ax.spines[:].set(position=("outward", 1), color="0.6", linewidth=0.6)
    ax.tick_params(labelsize="small", color="0.6")
    wanted = ticks[0] and a.ndim > 1, ticks[1]
    for axis, length, shown in zip((ax.yaxis, ax.xaxis), grid.plane, wanted, strict=True):
        locator = ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        axis.set_major_locator(locator if shown and length else ticker.NullLocator())
        short = 10_000 <= length < captions.HUGE
        axis.set_major_formatter(ticker.EngFormatter(sep="") if short else "{x:.4g}")
    return image


def _draw_scale(ax: "Axes", image: Any, grid: Grid, most: int, inches: float) -> None:
    """Draw the colour bar, which is `inches` tall."""
    from matplotlib import ticker

    steps = np.unique(np.geomspace(1, most, max(2, min(5, int(2 * inches)))).round())
    ticks = [*(float(f"{step:.2g}") for step in steps[:-1]), most]
    bar = ax.figure.colorbar(image, ax, ticks=ticks, format="{x:,.0f}")
    bar.set_label(captions.scale(grid) if inches > 2 else "per cell", fontsize="small")
    ax.yaxis.set_minor_locator(ticker.NullLocator())
    ax.spines[:].set_visible(False)
    ax.tick_params(labelsize="small", color="0.6")
