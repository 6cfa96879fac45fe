"""Race sparsa against its peers and print a Markdown report.

Real matrices are read from $SPARSA_DATA/matrices. The exit status is 1 if sparsa fails a case.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from benchmarks import machine, report, runner
from benchmarks.inputs import GENERATED, Input, real_inputs
from benchmarks.libraries import PEERS, SUBJECT
from benchmarks.operations import OPERATIONS
from benchmarks.results import Results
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


def _parse(inputs: Sequence[Input]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    selections: dict[str, Collection[str]] = {
        "--ops": OPERATIONS,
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
        help="keep inputs and references here; empty it when their definitions change",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every measurement")
    parser.add_argument(
        "--peers-from",
        type=Path,
        metavar="FILE",
        help="reuse the peers' times saved by --json, and run only sparsa or --libraries",
    )
    options = parser.parse_args()
    if options.peers_from and not options.peers_from.is_file():
        parser.error(f"argument --peers-from: no file {options.peers_from}")
    return options


def main() -> int:
    real = real_inputs()
    catalogue = [*real, *GENERATED]
    options = _parse(catalogue)
    inputs = [
        source
        for source in catalogue
        if (not options.inputs or source.name in options.inputs)
        and not (options.tuning and source.held_out)
    ]
    libraries = options.libraries or ([SUBJECT] if options.peers_from else LIBRARIES)

    notes = [] if real else ["Real matrices were skipped: none found in `$SPARSA_DATA/matrices`."]
    results = Results(machine.describe())
    if options.peers_from:
        results = Results.load_peers(options.peers_from)
        notes.append(f"**Peers' times are reused from an earlier run**, on {results.hardware}.")
        results.hardware = machine.describe()

    with tempfile.TemporaryDirectory() as scratch:
        store = Store(options.cache or Path(scratch))
        cases = runner.prepare(store, inputs, options.ops or list(OPERATIONS))
        # An earlier time of a library that runs again must not cut its new timing short.
        results.forget(cases, libraries)
        runner.race(libraries, cases, store, results)
    runner.progress("")

    print(report.render(cases, results, notes))
    if options.json:
        results.save(options.json)
    failed = SUBJECT in results.absent or any(results.of(case, SUBJECT).failures for case in cases)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
