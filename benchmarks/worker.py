"""The process in which one library runs: `python -m benchmarks.worker LIBRARY FOLDER`."""

import sys
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from benchmarks import libraries
from benchmarks.cases import Case
from benchmarks.measure import Meter
from benchmarks.processes import serve, take_output
from benchmarks.store import Store


def main(name: str, folder: str) -> None:
    replies = take_output()
    library = libraries.load(name)
    store, meter = Store(Path(folder)), Meter(library)
    pattern = lru_cache(maxsize=1)(store.pattern)

    def measure(fields: dict[str, Any], rival: float) -> dict[str, Any]:
        case = Case(**fields)
        operands = case.operands(pattern(case.input))
        return asdict(meter.measure(case, operands, store.reference(case), rival))

    greeting = {"version": library.version, "operations": list(library.forms)}
    serve(replies, greeting, measure=measure, again=lambda form: meter.timers[form]())


if __name__ == "__main__":
    main(*sys.argv[1:])
