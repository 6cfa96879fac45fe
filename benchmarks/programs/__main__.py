"""Race whole programs against the best versions written with peers, and print a Markdown report.

Real inputs are read from $SPARSA_DATA. The run stops if two versions disagree.
"""

import argparse
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

from benchmarks import duel, machine, runner
from benchmarks.libraries import PEERS, SUBJECT
from benchmarks.markdown import duration, factor, table
from benchmarks.processes import Worker
from benchmarks.programs import PROGRAMS
from benchmarks.store import Store

TOLERANCE = 1e-4  # iterations magnify the differences in rounding


def _race(
    program: str, source: str, peers: list[str], worker: Callable[[str], Worker]
) -> tuple[float, float, str]:
    """sparsa's time, the fastest peer's, and its name. Each pair of times is from one race."""
    results = []
    for peer in peers:
        times = duel.race([program, source], worker(SUBJECT), worker(peer), TOLERANCE)
        ours = times.pop(SUBJECT)
        results += [(ours, time, f"{peer}: {label}") for label, time in times.items()]
    return min(results, key=lambda result: result[1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    parser.add_argument("--inputs", nargs="+", help="only these, as the report names them")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the inputs here")
    options = parser.parse_args()

    rows, ratios = [], {}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        store = Store(options.cache or Path(scratch))
        store.folder.mkdir(parents=True, exist_ok=True)

        @cache
        def worker(name: str) -> Worker:
            return stack.enter_context(closing(Worker(f"{__package__}.worker", name, store.folder)))

        for program in options.programs:
            module = import_module(f"{__package__}.{program}")
            peers = [peer for peer in module.PEERS if peer in options.peers]
            for source, build in module.INPUTS.items():
                if not peers or source not in (options.inputs or [source]):
                    continue
                runner.progress(f"{program} on {source}")
                if not (path := store.folder / f"{program} {source}").exists():
                    path.write_bytes(pickle.dumps(build()))
                ours, theirs, peer = _race(program, source, peers, worker)
                ratios.setdefault(program, []).append((theirs / ours, source))
                rows.append(
                    (program, source, duration(ours), peer, duration(theirs), factor(theirs / ours))
                )
    runner.progress("")
    if not rows:
        sys.exit("None of these programs has such an input and such a peer")

    summary = [
        (program, factor(geometric_mean(x for x, _ in found)), "{:.2f} ({})".format(*min(found)))
        for program, found in ratios.items()
    ]
    print(table(("Program", "Input", "sparsa", "Fastest peer", "Its time", "Ratio"), rows))
    print(f"\nHardware: {machine.describe()}.\n")
    print(table(("Program", "Geometric mean", "Worst case"), summary))


if __name__ == "__main__":
    main()
