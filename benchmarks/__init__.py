"""Races sparsa against other sparse libraries: `python -m benchmarks --help`.

`suites/` holds the table of cases, in the types of `table.py`, and `libraries/` an adapter for each
library. `race.py` takes the libraries through a case in turns, each in a process of `worker.py`.
To race a new operation, add a `Row` to a suite. A new peer is an adapter and a field of `Row`.
"""

from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Loaded by its path, so that a worker which imports the sparsa of another checkout is still timed
# by the same loop as its rivals.
_spec = spec_from_file_location("timing", ROOT / "src/sparsa/bench/timing.py")
timing = module_from_spec(_spec)
_spec.loader.exec_module(timing)
