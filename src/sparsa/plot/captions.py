"""The words that go with a picture."""

import math

from sparsa.core.axes import Shape
from sparsa.core.tensor import SparseTensor
from sparsa.plot.binning import Grid

TIMES = " \N{MULTIPLICATION SIGN} "
HUGE = 10**12


def size(shape: Shape, times: str = TIMES) -> str:
    """A shape as text, such as `1,000 x 20`. Huge lengths are rounded."""
    return times.join(f"{n:,}" if n < HUGE else f"{n:.3g}" for n in shape) or "()"


def entries(count: int) -> str:
    """A count as text, such as `1,000 entries`."""
    return f"{count:,} {'entry' if count == 1 else 'entries'}"


def density(a: SparseTensor) -> str:
    """The density as a percentage or, if it is tiny, in scientific notation."""
    return f"{100 * a.density:.3g}%" if a.density >= 1e-6 or not a.nnz else f"{a.density:.2g}"


def headline(a: SparseTensor, times: str = TIMES) -> str:
    """The shape and the number of entries."""
    each = f" of {size(a.dense_shape, times)} values" if a.dense_shape else ""
    return f"{'length ' * (a.ndim == 1)}{size(a.shape, times)}: {entries(a.nnz)}{each}"


def overlay(a: SparseTensor) -> str:
    """The note for a picture that overlays several batches. It is empty if there is only one."""
    count = math.prod(a._storage.pattern.shape[:-2])
    return f"{count:,} batches overlaid" if count > 1 else ""


def scale(grid: Grid, times: str = TIMES) -> str:
    """What the shade of a cell stands for."""
    return f"entries per {size(grid.cell, times)} cell"


def facts(a: SparseTensor) -> dict[str, str]:
    """What is known of `a` without reading its entries."""
    from rich.filesize import decimal

    texts = {
        "shape": str(a.shape),
        "dense axes": str(a.dense_shape) if a.dense_shape else "",
        "dtype": str(a.dtype),
        "fill value": str(a.fill_value) if a.fill_value != 0 else "",
        "entries": f"{a.nnz:,}",
        "density": density(a),
        "memory": decimal(a.nbytes),
    }
    return {name: text for name, text in texts.items() if text}
