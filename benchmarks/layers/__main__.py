"""Race layers, forward and backward, against PyTorch and spconv, and print a Markdown report.

The room scan is read from $SPARSA_DATA. The run stops if two formulations disagree.
"""

import argparse
from contextlib import closing
from statistics import geometric_mean

from benchmarks import duel, machine
from benchmarks.check import TOLERANCES
from benchmarks.duel import Times
from benchmarks.layers.cases import PEERS, TABLES, TARGET
from benchmarks.libraries import SUBJECT
from benchmarks.markdown import duration, factor, table
from benchmarks.processes import Worker, WorkerDiedError

LEGEND = """\
Times are medians of forward plus backward in float32, with the gradients of the input and of every
parameter. Ratio: the time of the peer's fastest formulation over sparsa's. On several threads,
spconv 2.3.8 gives wrong numbers that differ from run to run, so it is checked on one; the faster of
its two times counts all the same."""


def _ratio(times: Times, prefix: str = "") -> float:
    rivals = (t for label, t in times.items() if label != SUBJECT and label.startswith(prefix))
    return min(rivals) / times[SUBJECT]


def _crossover(races: list[Times]) -> str:
    densities = [case.density for case in TABLES["crossover"]]
    points = [(d, _ratio(times, "dense")) for d, times in zip(densities, races, strict=True)]
    return duel.crossover("The dense layer", points)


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


def _worker(library: str) -> Worker:
    return Worker(f"{__package__}.worker", library)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layers", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    print(f"{LEGEND}\n\nHardware: {machine.describe()}.")
    with closing(_worker(SUBJECT)) as ours:
        for name in options.tables:
            try:
                theirs = _worker(PEERS[name])
            except WorkerDiedError as error:
                print(f"\n## {name}\n\n{PEERS[name]} did not run ({error}).")
                continue
            with closing(theirs):
                races = [
                    duel.race([name, row], ours, theirs, TOLERANCES["float32"])
                    for row in range(len(TABLES[name]))
                ]
            print(f"\n## {name}\n\nAgainst {PEERS[name]} {theirs.greeting['version']}.\n")
            print(_report(name, races), flush=True)


if __name__ == "__main__":
    main()
