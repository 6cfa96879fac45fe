"""The process in which one library runs: `python -m benchmarks.programs.worker LIBRARY FOLDER`."""

import pickle
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from benchmarks import duel, libraries, timing
from benchmarks.check import fingerprint
from benchmarks.processes import serve, take_output
from benchmarks.programs import Stopwatch, Version

COMPARED = 1_000  # rows of a result


def _seconds(version: Version, given: Any) -> float:
    version(given, watch := Stopwatch())
    return watch.seconds


def _projection(result: Any) -> list[float]:
    if sp.issparse(result) and not sp.csr_array(result, copy=True).has_canonical_format:
        raise ValueError("the result is not sorted")
    rows = fingerprint(result).projection
    return list(rows[:: len(rows) // COMPARED + 1].tolist())


def main(name: str, folder: str) -> None:
    replies, timers = take_output(), {}

    def prepare(program: str, source: str) -> dict[str, Any]:
        given = pickle.loads(Path(folder, f"{program} {source}").read_bytes())
        versions = import_module(f"{__package__}.{program}").versions(name)
        versions = {name if name == libraries.SUBJECT else k: x for k, x in versions.items()}
        timers.update({label: partial(_seconds, x, given) for label, x in versions.items()})
        return {label: [_projection(x(given, Stopwatch()))] for label, x in versions.items()}

    serve(
        replies,
        {"version": libraries.load(name).version},
        prepare=prepare,
        time=lambda label, rival: timing.median_time(timers[label], rival, duel.BUDGET_SECONDS),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
