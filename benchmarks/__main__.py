"""Race sparsa against its peers and print a Markdown report.

Real inputs are read from $SPARSA_DATA/matrices and $SPARSA_DATA/tensors.
The exit status is 1 if sparsa fails a case.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import chart, machine, report, runner
from benchmarks.inputs import GENERATED, Input, real_inputs
from benchmarks.libraries import PEERS, SUBJECT
from benchmarks.operations import GROUPS, OPERATIONS
from benchmarks.results import Results, merged
from benchmarks.store import Store

LIBRARIES = (SUBJECT, *PEERS)


def _names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",")
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return [name for name in known if name in names]

    return parse


def _saved(text: str) -> Results:
    try:
        return Results.load(Path(text))
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise argparse.ArgumentTypeError(f"{text} is not a saved run ({error})") from error


def _parse(inputs: Sequence[Input]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    selections: dict[str, Collection[str]] = {
        "--ops": [*GROUPS, *OPERATIONS],
        "--inputs": [source.name for source in inputs],
        "--libraries": LIBRARIES,
    }
    for flag, known in selections.items():
        parser.add_argument(flag, type=_names_among(known), metavar="A,B", help=", ".join(known))
    parser.add_argument("--tuning", action="store_true", help="leave out the held-out inputs")
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        help="keep inputs and references here; empty it when their definitions or seed change",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every measurement")
    parser.add_argument(
        "--peers-from",
        type=_saved,
        metavar="FILE",
        help="reuse the peers' times saved by --json, and run only sparsa or --libraries",
    )
    parser.add_argument(
        "--report",
        type=_saved,
        nargs="+",
        metavar="FILE",
        help="measure nothing, and report on these saved runs; the last run of a case counts",
    )
    parser.add_argument("--summary", action="store_true", help="leave out the tables of cases")
    parser.add_argument("--chart", type=Path, metavar="IMAGE", help="also draw the ratios")
    return parser.parse_args()


def _run(options: argparse.Namespace, catalogue: Sequence[Input]) -> Results:
    inputs = [
        source
        for source in catalogue
        if (not options.inputs or source.name in options.inputs)
        and not (options.tuning and source.held_out)
    ]
    chosen = {name for word in options.ops or GROUPS for name in GROUPS.get(word, [word])}
    libraries = options.libraries or ([SUBJECT] if options.peers_from else LIBRARIES)

    results = Results(machine.describe())
    if earlier := options.peers_from:
        results = replace(earlier.peers(), hardware=results.hardware)
        results.notes = [f"**Peers' times are reused from an earlier run**, on {earlier.hardware}."]
    if len(catalogue) == len(GENERATED):
        results.notes.append("Real inputs were skipped: none found in `$SPARSA_DATA`.")

    with tempfile.TemporaryDirectory() as scratch:
        store = Store(options.cache or Path(scratch))
        results.cases = runner.prepare(store, inputs, [op for op in OPERATIONS if op in chosen])
        # An earlier time of a library that runs again must not cut its new timing short.
        results.forget(results.cases, libraries)
        runner.race(libraries, results.cases, store, results)
    runner.progress("")
    return results


def main() -> int:
    catalogue = [*real_inputs(), *GENERATED]
    options = _parse(catalogue)
    results = merged(options.report) if options.report else _run(options, catalogue)
    if options.json:
        results.save(options.json)
    if options.chart:
        chart.draw(results, options.chart)
    print(report.render(results, options.summary))
    failed = any(results.of(case, SUBJECT).failures for case in results.cases)
    return int(failed or SUBJECT in results.absent)


if __name__ == "__main__":
    sys.exit(main())
