"""A race between two worker processes, sparsa's and a peer's, with their formulations of a case."""

import sys
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from math import inf, log
from typing import Any

import numpy as np

from benchmarks import runner, timing
from benchmarks.libraries import SUBJECT
from benchmarks.processes import Worker

BUDGET_SECONDS = 0.075

Times = dict[str, float]


def time_step(step: Callable[[], object], rival: float) -> float:
    """A worker's answer to "time"."""
    return timing.median_time(lambda: timing.time_calls(step, ()), rival, BUDGET_SECONDS)


def race(
    case: Sequence[Any],
    ours: Worker,
    theirs: Worker,
    tolerance: float,
    apart: Collection[str] = (),
) -> Times:
    """The time of each formulation, once all agree. Those set `apart` cut no other's timing short.

    A worker answers "prepare" with projections of each formulation's results, or with none for one
    that is not to be checked.
    """
    (found,), peers = ours.ask(["prepare", *case]).values(), theirs.ask(["prepare", *case])
    for label, expected in peers.items():
        for x, y in zip(found, expected, strict=bool(expected)):
            if not (error := np.abs(np.subtract(x, y)).max() / np.abs(y).max()) <= tolerance:
                sys.exit(f"{case}: sparsa and {label!r} differ by {error:.1e}")
    times = dict.fromkeys([SUBJECT, *peers], inf)
    for turn in range(runner.ROUNDS):
        for label, time in times.items():
            best = min(times[peer] for peer in peers if peer not in apart)
            if label == SUBJECT or not turn or time <= runner.CONTENDING_FACTOR * best:
                worker, rival = (ours, inf) if label == SUBJECT else (theirs, best)
                times[label] = min(time, worker.ask(["time", label, rival]))
    return times


def crossover(dense: str, points: Sequence[tuple[float, float]]) -> str:
    """A sentence on where `dense` starts to win, from the ratios at rising densities."""
    if points[0][1] <= 1:
        return f"{dense} already wins at a density of {points[0][0]:.0%}."
    for (low, before), (high, after) in pairwise(points):
        if after <= 1:
            density = low * (high / low) ** (log(before) / log(before / after))
            return f"{dense} wins from a density of about {density:.0%} (interpolated)."
    return f"{dense} does not win up to a density of {points[-1][0]:.0%}."
