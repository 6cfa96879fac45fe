"""The process in which one library runs: `python -m benchmarks.worker LIBRARY FOLDER`.

It writes a JSON line about the library, then answers each JSON line of its input with another.
"""

import json
import os
import sys
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from benchmarks import libraries
from benchmarks.cases import Case
from benchmarks.measure import Meter
from benchmarks.store import Store


def take_output() -> TextIO:
    """Standard output, for replies alone: whatever a library prints now goes to standard error."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return replies


def main(name: str, folder: str) -> None:
    replies = take_output()
    library = libraries.load(name)
    print(json.dumps({"version": library.version, "operations": list(library.forms)}), file=replies)
    store, meter = Store(Path(folder)), Meter(library)
    pattern = lru_cache(maxsize=1)(store.pattern)
    for line in sys.stdin:
        request = json.loads(line)
        if "again" in request:
            print(json.dumps(meter.timers[request["again"]]()), file=replies)
            continue
        case = Case(**request["case"])
        operands = case.operands(pattern(case.input))
        measurement = meter.measure(case, operands, store.reference(case), request["rival"])
        print(json.dumps(asdict(measurement)), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
