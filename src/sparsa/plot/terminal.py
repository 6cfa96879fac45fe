"""A tensor's structure in shaded characters."""

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.panel import Panel
from rich.text import Text

from sparsa.core.tensor import SparseTensor
from sparsa.plot import binning, captions

SHADES = " \N{LIGHT SHADE}\N{MEDIUM SHADE}\N{DARK SHADE}\N{FULL BLOCK}"
ASCII_SHADES = " .+*#"
TALL = 2  # a character's height over its width
LEAST_LINES = 20  # a picture that scrolls is better than one too coarse to read


class Sketch:
    """A picture for `rich` to print, as large as the terminal allows, with batches overlaid."""

    def __init__(self, a: SparseTensor) -> None:
        self.a = a

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        a, room = self.a, (TALL * max(console.height - 5, LEAST_LINES), options.max_width - 2)
        height, width = binning.fitted(binning.aspect_of(a), *room)
        lines, width = max(1, int(height / TALL)) if a.ndim > 1 else 1, max(1, int(width))
        grid = binning.binned(a, lines, width)
        shades, times = (ASCII_SHADES, " x ") if options.ascii_only else (SHADES, captions.TIMES)
        levels = np.nan_to_num(1 + np.round(grid.shades() * (len(shades) - 2))).astype(int)
        # If there are few cells, each takes several characters. But a tiny matrix stays small.
        down, across = lines // levels.shape[0], width // levels.shape[1]
        if max(grid.plane) * TALL <= min(lines * TALL, width) and grid.cell == (1, 1):
            down, across = 1, TALL
        picture = np.array([*shades])[levels.repeat(down, 0).repeat(across, 1)]
        yield Text(", ".join(filter(None, [captions.headline(a, times), captions.overlay(a)])))
        yield Panel(Text("\n".join(map("".join, picture)), no_wrap=True), expand=False, padding=0)
        if (most := grid.counts.max()) > 1:
            yield Text(f"1 {shades[1:]} {most:,} {captions.scale(grid, times)}")
