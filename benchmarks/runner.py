"""Prepares the cases, and takes the libraries through them, each in a process of its own.

A shared machine's speed drifts from second to second, so the libraries take turns on each case,
for several rounds, and the round with the lowest median counts. A process is suspended between its
turns, because idle thread pools spin.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

from benchmarks.cases import Case, sample_cases
from benchmarks.inputs import Input
from benchmarks.libraries import SUBJECT
from benchmarks.operations import OPERATIONS
from benchmarks.results import Measurement, Results
from benchmarks.store import Store

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 3
CONTENDING_FACTOR = 1.7  # a peer this close to the fastest after one round stays in the race
CHEAP_SECONDS = 0.005
TIMEOUT_SECONDS = 120  # a turn that takes this long has hung


class WorkerDiedError(Exception):
    pass


class Worker:
    def __init__(
        self,
        library: str,
        store: Store,
        module: str = "benchmarks.worker",
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        # Made here, because a killed worker cannot remove its own files.
        self.scratch = tempfile.TemporaryDirectory()
        self.process = psutil.Popen(
            [sys.executable, "-m", module, library, store.folder.resolve()],
            cwd=ROOT,
            env={**os.environ, **(environment or {}), "TMPDIR": self.scratch.name},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
        )
        self.greeting = self._receive()

    def ask(self, request: Any) -> Any:
        # A dead worker is reported by `_receive`.
        with suppress(BrokenPipeError, psutil.NoSuchProcess):
            self.process.resume()
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
        return self._receive()

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.communicate()
        self.log.close()
        self.scratch.cleanup()

    def _receive(self) -> Any:
        watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        if line:
            self.process.suspend()
            return json.loads(line)
        status = self.process.wait()
        self.log.seek(0)
        last_words = self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkerDiedError(f"exit status {status}: {last_words}")


def process_time(code: str) -> float:
    """The seconds that a new Python process takes to run `code`."""
    start = perf_counter()
    subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
    return perf_counter() - start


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
                        workers[library] = Worker(library, store)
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
            if reply := ask(library, {"case": asdict(case), "rival": rival}):
                results.record(case, library, Measurement(**reply))
    for turn in range(1, ROUNDS):
        for library in list(workers):
            times = results.of(case, library).times
            for form, time in times.items():
                # One unlucky round must not put a peer out, where another is cheap.
                doubtful = turn == 1 and time < CHEAP_SECONDS and time == min(times.values())
                contending = library == SUBJECT or time <= CONTENDING_FACTOR * best_peer()
                if library in workers and (contending or doubtful):
                    times[form] = min(time, ask(library, {"again": form}) or time)
