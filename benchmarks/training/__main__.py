"""Race training steps, forward and backward, against PyTorch, and print a Markdown report.

Real graphs are read from $SPARSA_DATA. The run stops if two formulations disagree.
"""

import argparse
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks import duel, machine, runner
from benchmarks.libraries import SUBJECT
from benchmarks.markdown import duration, factor, table
from benchmarks.processes import Worker
from benchmarks.store import Store
from benchmarks.training import cases

# Relative to the largest projection. Rounding can put a term on the other side of a ReLU's kink.
TOLERANCE = 1e-3
BY_HAND = "by hand"

LEGEND = f"""\
Times are medians of forward plus backward in float32, dense layers included. Ratio: the time of
PyTorch's fastest formulation over sparsa's. "{BY_HAND}" is an `autograd.Function` that keeps the
transposed matrix; its backward is not PyTorch's, so it has a ratio of its own. Memory: the most
that a step allocates, for sparsa and for that fastest formulation; masks and graphs, dense ones
included, are made beforehand and left out. A dash marks a formulation that is too slow to run."""


@dataclass
class Race:
    input: str
    nnz: int
    times: dict[str, float]
    peaks: tuple[int, int] = (0, 0)

    @property
    def best(self) -> str:
        return min(self.times.keys() - {SUBJECT, BY_HAND}, key=self.times.__getitem__)

    def ratio(self, label: str | None = None) -> float:
        return self.times[label or self.best] / self.times[SUBJECT]


def _race(step: str, name: str, nnz: int, ours: Worker, theirs: Worker) -> Race:
    race = Race(name, nnz, duel.race([step, name], ours, theirs, TOLERANCE, [BY_HAND]))
    race.peaks = ours.ask(["memory", SUBJECT]), theirs.ask(["memory", race.best])
    return race


def _cases_table(races: list[Race]) -> str:
    labels = list(dict.fromkeys(label for race in races for label in race.times))
    rows = [
        (
            race.input,
            f"{race.nnz:,}",
            *(duration(race.times.get(label)) for label in labels),
            factor(race.ratio()),
            *(f"{peak / 1e6:,.1f} MB" for peak in race.peaks),
        )
        for race in races
    ]
    return table(("Input", "Entries", *labels, "Ratio", "Memory", "PyTorch's memory"), rows)


def _summary(results: dict[str, list[Race]]) -> str:
    rows = []
    for step, races in results.items():
        for label in [None] * (step != "crossover") + [BY_HAND] * (BY_HAND in races[0].times):
            ratios = sorted((race.ratio(label), race.input) for race in races)
            mean = factor(geometric_mean(ratio for ratio, _ in ratios))
            title, target = (f"{step}, against {label}", "-") if label else (step, cases.TARGET)
            rows.append((title, str(target), mean, f"{factor(ratios[0][0])} ({ratios[0][1]})"))
    return table(("Step", "Target", "Geometric mean", "Worst case"), rows)


def main() -> None:
    catalogue = cases.catalogue()
    names = list(dict.fromkeys(source.name for group in catalogue.values() for source in group))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=catalogue, default=list(catalogue))
    parser.add_argument("--inputs", nargs="+", choices=names, default=names)
    options = parser.parse_args()

    results: dict[str, list[Race]] = {}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        store = Store(Path(scratch))
        ours, theirs = (
            stack.enter_context(closing(Worker(f"{__package__}.worker", name, store.folder)))
            for name in (SUBJECT, "torch")
        )
        for step in options.steps:
            for source in (source for source in catalogue[step] if source.name in options.inputs):
                runner.progress(f"{step} on {source.name}")
                store.add_pattern(source)
                race = _race(step, source.name, store.pattern(source.name).nnz, ours, theirs)
                results.setdefault(step, []).append(race)
    runner.progress("")

    blocks = [f"## {step}\n\n{_cases_table(races)}" for step, races in results.items()]
    blocks += ["## Summary", LEGEND]
    blocks += [f"Hardware: {machine.describe()}. PyTorch {theirs.greeting['version']}."]
    blocks += [_summary(results)]
    if "crossover" in results:
        points = [(r.nnz / cases.LENGTH**2, r.ratio("dense")) for r in results["crossover"]]
        blocks += [duel.crossover("Dense attention", points)]
    print("\n\n".join(blocks))


if __name__ == "__main__":
    main()
