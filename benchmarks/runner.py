"""Prepares the cases, and takes the libraries through them, each in a process of its own.

A shared machine's speed drifts from second to second, so the libraries take turns on each case,
for several rounds, and the round with the lowest median counts.
"""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from math import inf
from typing import Any

from benchmarks.cases import Case, sample_cases
from benchmarks.inputs import Input
from benchmarks.libraries import SUBJECT
from benchmarks.operations import OPERATIONS
from benchmarks.processes import Worker, WorkerDiedError
from benchmarks.results import Measurement, Results
from benchmarks.store import Store

ROUNDS = 3
CONTENDING_FACTOR = 1.7  # a peer this close to the fastest after one round stays in the race
CHEAP_SECONDS = 0.005


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr)


def prepare(store: Store, inputs: Sequence[Input], operations: Sequence[str]) -> list[Case]:
    """The cases, grouped by input, with their patterns and references in the store."""
    cases = []
    for source in inputs:
        wanted = [name for name in operations if OPERATIONS[name].runs_on(source.name)]
        if not wanted:
            continue
        progress(f"preparing {source.name}")
        store.add_pattern(source)
        pattern = store.pattern(source.name)
        for operation in wanted:
            for case in sample_cases(operation, source, pattern):
                store.add_reference(case, pattern)
                cases.append(case)
    return cases


def race(libraries: Sequence[str], cases: Sequence[Case], store: Store, results: Results) -> None:
    """Records each library on each case that it offers, with a new worker after each crash."""
    workers: dict[str, Worker] = {}
    try:
        for done, case in enumerate(cases):
            if not done or case.input != cases[done - 1].input:
                progress(f"{case.input}, {len(cases) - done} cases to go")
            for library in libraries:
                if library not in workers and library not in results.absent:
                    try:
                        workers[library] = Worker("benchmarks.worker", library, store.folder)
                        results.versions[library] = workers[library].greeting["version"]
                    except WorkerDiedError as error:
                        results.absent[library] = str(error)
            _race_case(case, workers, results)
    finally:
        for worker in workers.values():
            worker.close()


def _race_case(case: Case, workers: dict[str, Worker], results: Results) -> None:
    def ask(library: str, request: Any) -> Any:
        try:
            return workers[library].ask(request)
        except WorkerDiedError as error:
            workers.pop(library).close()
            results.record(case, library, Measurement(failures=[f"crashed, {error}"]))
            return None

    def best_peer() -> float:
        return (results.fastest_peer(case) or (inf,))[0]

    for library, worker in list(workers.items()):
        if case.operation in worker.greeting["operations"]:
            # Peers are cut short only by other peers, so the fastest is always timed in full.
            rival = inf if library == SUBJECT else best_peer()
            if reply := ask(library, ["measure", asdict(case), rival]):
                results.record(case, library, Measurement(**reply))
    for turn in range(1, ROUNDS):
        for library in list(workers):
            times = results.of(case, library).times
            for form, time in times.items():
                # One unlucky round must not put a peer out, where another is cheap.
                doubtful = turn == 1 and time < CHEAP_SECONDS and time == min(times.values())
                contending = library == SUBJECT or time <= CONTENDING_FACTOR * best_peer()
                if library in workers and (contending or doubtful):
                    times[form] = min(time, ask(library, ["again", form]) or time)
