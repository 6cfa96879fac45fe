"""A picture of a run: for each operation, the ratio of every case and their geometric mean."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks import report, suites
from benchmarks.race import Outcome

TITLES = {
    "spmv": "Sparse @ vector",
    "spmv_t": "Transposed @ vector",
    "spmm": "Sparse @ dense",
    "spmm_t": "Transposed @ dense",
    "spmm_batch": "Ragged batch @ dense",
    "dense_sparse": "Dense @ sparse",
    "sddmm": "Masked product (SDDMM)",
    "spgemm": "Sparse @ sparse",
    "topk": "Top-k product",
    "softmax": "Softmax",
    "add": "Add",
    "multiply": "Multiply",
    "transpose": "Transpose",
    "build": "Build from triples",
    "column_max": "Column max",
    "row_sum": "Row sum",
    "row_scale": "Scale rows",
    "row_gather": "Gather rows",
    "submatrix": "Submatrix",
    "nd_build": "3-D build",
    "nd_permute": "3-D transpose",
    "nd_add": "3-D add",
    "nd_reduce": "3-D sum, one axis",
    "nd_marginal": "3-D sum, two axes",
    "nd_slice": "3-D slice",
    "nd_reshape": "3-D reshape",
    "mttkrp": "MTTKRP",
}
WIN, LOSS, INK = "#3b7dbf", "#d1495b", "#222222"
TICKS = (0.5, 1, 2, 4, 8, 16, 32, 64)


def draw(outcomes: Sequence[Outcome], path: Path) -> None:
    ratios: dict[str, list[float]] = {operation: [] for operation in TITLES}
    for x in outcomes:
        if x.suite in suites.DEFAULT and x.case.row in TITLES and (ratio := report.ratio(x)):
            ratios[x.case.row].append(ratio)
    ratios = {operation: cases for operation, cases in ratios.items() if cases}

    figure = Figure((8, 1 + 0.24 * len(ratios)), layout="constrained")
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for line, cases in enumerate(ratios.values()):
        colours = [WIN if ratio >= 1 else LOSS for ratio in cases]
        heights = line + rng.uniform(-0.22, 0.22, len(cases))
        axes.scatter(cases, heights, 10, colours, alpha=0.6, linewidths=0)
        mean = geometric_mean(cases)
        axes.vlines(mean, line - 0.4, line + 0.4, INK, linewidth=2)
        axes.text(1.01, line, f"{mean:.1f}x", va="center", transform=axes.get_yaxis_transform())
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(ratios)), [TITLES[operation] for operation in ratios])
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    axes.set_xlabel("Speed over the fastest peer: a dot for each input, and their geometric mean")
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
