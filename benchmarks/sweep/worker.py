"""The process in which one library runs: `python -m benchmarks.sweep.worker LIBRARY FOLDER`."""

import resource
import sys
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.processes import serve, take_output
from benchmarks.sweep.call import function_of, names_in
from benchmarks.sweep.calls import AREA_OF, AREAS, CALLS
from benchmarks.sweep.cases import Case
from benchmarks.sweep.digest import Digest
from benchmarks.sweep.operands import OPERANDS, Given, UnsuitableError

BUDGET_SECONDS = 0.012
PEER_BYTES = 5 << 30  # a peer that makes an operand dense fails, and leaves the machine usable


@dataclass
class Trial:
    """How the first call of a spelling went."""

    seconds: float = 0
    digests: list[Digest | None] | None = None
    error: str = ""
    unsuitable: bool = False


class Session:
    """The spellings of the latest case, ready to be timed."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.library = import_module(f"{__package__}.libraries.{name}")
        self.steps: dict[str, tuple[Callable[..., Any], Callable[[], list[Any]], list[Any]]] = {}

    def prepare(self, fields: dict[str, Any], checked: bool = True) -> dict[str, Any]:
        """A `Trial` of each spelling. Unless `checked`, its time includes building the operands."""
        self.case = case = Case(**fields)
        self.steps.clear()
        given, trials = Given(case, self.folder), {}
        for code in CALLS[case.code].spellings(self.name):
            for format in self.library.FORMATS:
                label = f"{code} ({format})" if len(self.library.FORMATS) > 1 else code
                try:
                    trials[label] = self._try(label, code, format, given, checked)
                # A library may raise anything, and its other spellings still deserve their turn.
                except Exception as error:
                    text = f"{type(error).__name__}: {error}".strip().partition("\n")[0][:200]
                    trials[label] = Trial(error=text, unsuitable=type(error) is UnsuitableError)
        return {label: asdict(trial) for label, trial in trials.items()}

    def _try(self, label: str, code: str, format: str, given: Given, checked: bool) -> Trial:
        case, library = self.case, self.library
        names = vars(AREAS[AREA_OF[case.code]]) | library.NAMES
        names |= {"xp": np} if case.interface == "dispatch" and self.name == "sparsa" else {}
        wanted = [name for name in names_in(code) if name in OPERANDS]
        neutral = [given[name] for name in wanted]

        def build(given: list[Any] = neutral) -> list[Any]:
            return [
                build(x) if type(x) is list else library.convert(x, format, case) for x in given
            ]

        for name in ("torch", "tensorflow"):  # their import is no part of a first call
            if name in code and find_spec(name):
                import_module(name)
        start = perf_counter()
        operands = build()
        step = library.prepare(function_of(code, wanted, names), operands, case)
        start = perf_counter() if checked else start
        result = step(*operands)
        trial = Trial(perf_counter() - start)
        if checked and not CALLS[case.code].random:
            results = result if isinstance(result, tuple | list) else [result]
            trial.digests = [library.digest(x) for x in results[:8]]
        self.steps[label] = step, build, operands
        return trial

    def time(self, label: str, fresh: bool, rival: float = inf) -> float:
        """The seconds of one call. A spelling far slower than its `rival` is cut short."""
        step, build, operands = self.steps[label]
        if fresh:
            return timing.time_on_fresh(step, build, rival, BUDGET_SECONDS)
        return timing.time_in_loop(step, operands, rival, BUDGET_SECONDS)

    def weigh(self, label: str) -> dict[str, int]:
        """The bytes that a first call must move, and the most that it allocates through NumPy."""
        step, build, operands = self.steps[label]
        operands = operands if self.case.interface == "jit" else build()
        before = {id(part): int(part.nbytes) for part in self.library.parts(operands)}
        held = [*self.library.parts(operands)]  # so that their ids stay theirs
        self.library.sparsa.release_memory()
        tracemalloc.start()
        result = step(*operands)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        after = {id(part): int(part.nbytes) for part in self.library.parts(result)}
        del held
        # What the result shares with an operand is neither read nor written.
        read = sum(size for key, size in before.items() if key not in after)
        written = sum(size for key, size in after.items() if key not in before)
        moved = (read if CALLS[self.case.code].whole else written) + written
        if not before and not after and CALLS[self.case.code].whole:
            # From a file or Dask to another: the tensor is read and written on the way.
            entries = Given(self.case, self.folder)["a"]
            moved = 2 * (entries.values.nbytes + entries.coords[-1].nbytes)
        passes = 2 if self.case.interface == "backward" else 1
        return {"moved": passes * moved, "held": sum((before | after).values()), "peak": peak}


def main(name: str, folder: str) -> None:
    replies = take_output()
    warnings.simplefilter("ignore")
    if name != "sparsa":
        resource.setrlimit(resource.RLIMIT_DATA, (PEER_BYTES, PEER_BYTES))
    session = Session(name, Path(folder))
    version = getattr(sys.modules.get(name), "__version__", np.__version__)
    answers = {"prepare": session.prepare, "time": session.time, "weigh": session.weigh}
    serve(replies, {"version": version}, **answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
