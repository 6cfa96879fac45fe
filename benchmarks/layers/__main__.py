"""Race layers, forward and backward, against PyTorch and spconv, and print a Markdown report.

The room scan is read from $SPARSA_DATA. The run stops if two formulations disagree.
"""

import argparse
import sys
from contextlib import closing
from itertools import pairwise
from math import inf, log
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import machine, runner
from benchmarks.check import TOLERANCES
from benchmarks.layers.cases import PEERS, TABLES, TARGET
from benchmarks.libraries import SUBJECT
from benchmarks.markdown import duration, factor, table
from benchmarks.store import Store

LEGEND = """\
Times are medians of forward plus backward in float32, with the gradients of the input and of every
parameter. Ratio: the time of the peer's fastest formulation over sparsa's. On several threads,
spconv 2.3.8 gives wrong numbers that differ from run to run, so it is checked on one; the faster of
its two times counts all the same."""

Times = dict[str, float]


def _race(name: str, row: int, ours: runner.Worker, theirs: runner.Worker) -> Times:
    (found,) = ours.ask({"table": name, "row": row}).values()
    peers = theirs.ask({"table": name, "row": row})
    for label, expected in peers.items():
        for x, y in zip(found, expected, strict=bool(expected)):
            error = np.abs(np.subtract(x, y)).max() / np.abs(y).max()
            if not error <= TOLERANCES["float32"]:
                sys.exit(f"{TABLES[name][row]}: sparsa and {label!r} differ by {error:.1e}")
    times = dict.fromkeys([SUBJECT, *peers], inf)
    for turn in range(runner.ROUNDS):
        for label, time in times.items():
            best = min(times[peer] for peer in peers)
            if label == SUBJECT or not turn or time <= runner.CONTENDING_FACTOR * best:
                worker, rival = (ours, inf) if label == SUBJECT else (theirs, best)
                times[label] = min(time, worker.ask({"time": label, "rival": rival}))
    return times


def _ratio(times: Times, prefix: str = "") -> float:
    rivals = (t for label, t in times.items() if label != SUBJECT and label.startswith(prefix))
    return min(rivals) / times[SUBJECT]


def _crossover(races: list[Times]) -> str:
    densities = [case.density for case in TABLES["crossover"]]
    points = [(d, _ratio(times, "dense")) for d, times in zip(densities, races, strict=True)]
    if points[0][1] <= 1:
        return f"The dense layer already wins at a density of {densities[0]:.0%}."
    for (low, before), (high, after) in pairwise(points):
        if after <= 1:
            density = low * (high / low) ** (log(before) / log(before / after))
            return f"The dense layer wins from a density of about {density:.0%} (interpolated)."
    return f"The dense layer does not win up to a density of {densities[-1]:.0%}."


def _report(name: str, races: list[Times]) -> str:
    labels, ratios = list(races[0]), [*map(_ratio, races)]
    rows = [
        (str(case), *(duration(times.get(label)) for label in labels), factor(ratio))
        for case, times, ratio in zip(TABLES[name], races, ratios, strict=True)
    ]
    summary = f"Geometric mean {factor(geometric_mean(ratios))}, worst {factor(min(ratios))}."
    summary += f" The target is {TARGET}." * (name == "linear")
    conclusion = _crossover(races) if name == "crossover" else summary
    return f"{table(('Case', *labels, 'Ratio'), rows)}\n\n{conclusion}"


def _worker(library: str) -> runner.Worker:
    # Workers make their own operands, so nothing is stored.
    return runner.Worker(library, Store(Path()), f"{__package__}.worker")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layers", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    print(f"{LEGEND}\n\nHardware: {machine.describe()}.")
    with closing(_worker(SUBJECT)) as ours:
        for name in options.tables:
            try:
                theirs = _worker(PEERS[name])
            except runner.WorkerDiedError as error:
                print(f"\n## {name}\n\n{PEERS[name]} did not run ({error}).")
                continue
            with closing(theirs):
                races = [_race(name, row, ours, theirs) for row in range(len(TABLES[name]))]
            print(f"\n## {name}\n\nAgainst {PEERS[name]} {theirs.greeting['version']}.\n")
            print(_report(name, races), flush=True)


if __name__ == "__main__":
    main()
