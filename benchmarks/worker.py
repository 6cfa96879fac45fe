"""The process in which one library runs: `python -m benchmarks.worker LIBRARY SUITE FOLDER`.

It reads pickled requests, each the name of a method of `Session` and its arguments.
"""

import os
import pickle
import resource
import sys
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from math import inf
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks import libraries, suites, timing
from benchmarks.check import digest
from benchmarks.entries import Anew, Dense, Entries, Triples, UnsuitableError
from benchmarks.operands import Operands
from benchmarks.race import Trial
from benchmarks.table import Case, Form, names_in

PEER_BYTES = 5 << 30  # a peer that makes an operand dense fails, and leaves the machine usable
CHECKED_OUTPUTS = 8


class Stopwatch:
    """The operand `watch`. An expression that names it is timed only in the calls passed to it."""

    def __init__(self, convert: Callable[[Any], Any], export: Callable[[Any], Any]) -> None:
        self.seconds, self.convert, self.export = 0.0, convert, export

    def time(self, call: Callable[..., Any], *operands: Any) -> Any:
        start = perf_counter()
        result = call(*operands)
        self.seconds += perf_counter() - start
        return result


def _nbytes(x: Any) -> int:
    if isinstance(x, list | Dense | Triples):
        return sum(map(_nbytes, x))
    return x.nbytes if isinstance(x, Entries | np.ndarray) else 0


class Session:
    """Holds the formulations of the latest case, ready to be timed."""

    def __init__(self, library: str, suite: str, folder: str) -> None:
        self.library, self.adapter = library, libraries.load(library)
        self.suite, self.folder = suites.load(suite), Path(folder)
        self.steps: dict[str, SimpleNamespace] = {}
        if self.suite.tentative and library != "sparsa":
            resource.setrlimit(resource.RLIMIT_DATA, (PEER_BYTES, PEER_BYTES))

    def version(self) -> str:
        return self.adapter.VERSION

    def prepare(self, case: Case, cold: bool = False) -> list[Trial]:
        """Call each formulation once. If `cold`, its time includes converting the operands."""
        self.case, self.row = case, self.suite.row(case)
        self.steps.clear()
        operands, trials = Operands(case, self.folder, self.suite.operands), []
        for form in self.row.forms(self.library):
            if form.max_nnz < inf and operands["a"].nnz > form.max_nnz:
                continue
            for format in [form.format] if form.format else self.adapter.FORMATS:
                label = form.apart or form.code + f" ({format})" * (len(self.adapter.FORMATS) > 1)
                trials.append(trial := Trial(self.library, label, bool(form.apart)))
                try:
                    self._try(trial, form, format, operands, cold)
                # A library may raise anything, and its other formulations still deserve their turn.
                except Exception as error:
                    trial.error = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
                    trial.unsuitable = isinstance(error, UnsuitableError)
        return trials

    def _try(self, trial: Trial, form: Form, format: str, operands: Operands, cold: bool) -> None:
        case, mentioned = self.case, names_in(form.code)
        convert = partial(self.adapter.convert, format=format, case=case)
        watch = Stopwatch(convert, partial(libraries.export, case=case))
        names = {**vars(self.adapter), **self.suite.names, "watch": watch}
        if case.interface == "dispatch" and self.library == "sparsa":
            names["xp"] = np
        neutral = {name: operands[name] for name in mentioned if name in self.suite.operands}

        def converted_from(operands: Any) -> list[Any]:
            """An operand that appears twice, as in `a @ a`, becomes one object."""
            converted: dict[int, Any] = {}
            for key, x in {id(x): x for x in operands}.items():
                x = x.make() if isinstance(x, Anew) else x
                converted[key] = converted_from(x) if type(x) is list else convert(x)
            return [converted[id(x)] for x in operands]

        build = partial(converted_from, neutral.values())
        for name in ("torch", "tensorflow"):  # their import is no part of a first call
            if name in form.code and find_spec(name):
                import_module(name)
        start, converted = perf_counter(), build()
        call = eval(f"lambda {', '.join(neutral)}: ({form.code})", names)
        if self.row.staged:
            call, converted = call(*converted), []
        if wrap := getattr(self.adapter, "wrap", None):
            call = wrap(call, converted, case)
        start = start if cold else perf_counter()
        result = call(*converted)
        trial.seconds = watch.seconds or perf_counter() - start
        results = result if isinstance(result, tuple | list) else [result]
        outputs = [libraries.export(x, case) for x in results[:CHECKED_OUTPUTS]]
        if form.checked and not self.row.random:
            trial.digests = [None if x is None else digest(x) for x in outputs]
        trial.entries = getattr(operands.built.get("a"), "nnz", 0)
        if not self.row.staged:  # which makes its dense operands itself
            trial.held = _nbytes([*{id(x): x for x in neutral.values()}.values()])
            trial.held += 0 if isinstance(result, Path) else _nbytes(outputs)
        watch = watch if "watch" in mentioned else None
        step = SimpleNamespace(call=call, build=build, converted=converted, watch=watch)
        self.steps[trial.label] = step

    def time(self, label: str, fresh: bool, rival: float = inf) -> float:
        """The median seconds of a call. One that is far slower than its `rival` is cut short."""
        step, budget, clock = self.steps[label], self.suite.budget, timing.CPU
        if self.case.interface == "cuda":
            clock = libraries.load("torch").CLOCK

        def watched() -> float:
            step.watch.seconds = 0
            step.call(*step.build())
            return step.watch.seconds

        if step.watch:
            return timing.median_time(watched, rival, budget)
        if fresh:
            return timing.time_on_fresh(step.call, step.build, rival, budget, clock)
        return timing.time_in_loop(step.call, step.converted, rival, budget, clock)

    def weigh(self, label: str) -> int:
        """The most bytes that a call on a fresh pattern allocates, its result included."""
        step = self.steps[label]
        # Under `jit` the patterns are part of the compiled function.
        reused = self.row.staged or self.case.interface == "jit"
        call = partial(step.call, *(step.converted if reused else step.build()))
        if self.library == "sparsa":
            self.adapter.sparsa.release_memory()
        if self.case.interface == "cuda":
            return libraries.load("torch").peak_on_device(call)
        if self.row.staged:
            return libraries.load("torch").peak_on_host(call)
        tracemalloc.start()
        call()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak


def main(library: str, suite: str, folder: str) -> None:
    # Standard output is for replies alone, so whatever a library prints goes to standard error.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.simplefilter("ignore")
    session = Session(library, suite, folder)
    while sys.stdin.buffer.peek():
        method, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(session, method)(*arguments), replies)
        replies.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
