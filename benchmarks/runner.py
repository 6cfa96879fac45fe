"""Prepares the cases, and takes each library through them in a process of its own."""

import json
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import IO, Any

from benchmarks.cases import Case, sample_cases
from benchmarks.inputs import Input
from benchmarks.libraries import SUBJECT
from benchmarks.results import Measurement, Results
from benchmarks.store import Store

ROOT = Path(__file__).resolve().parent.parent


class WorkerDiedError(Exception):
    pass


class Worker:
    def __init__(self, library: str, store: Store, log: IO[bytes]) -> None:
        self.log = log
        self.process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker", library, store.folder.resolve()],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
        )

    def send(self, request: Any) -> None:
        assert self.process.stdin
        # A dead worker is reported by `receive`.
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(request).encode() + b"\n")

    def receive(self) -> Any:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        status = self.process.wait()
        self.log.seek(0)
        last_words = self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkerDiedError(f"exit status {status}: {last_words}")


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr)


def prepare(store: Store, inputs: Sequence[Input], operations: Sequence[str]) -> list[Case]:
    """The cases, grouped by input, with their patterns and references in the store."""
    cases = []
    for source in inputs:
        progress(f"preparing {source.name}")
        store.add_pattern(source)
        pattern = store.pattern(source.name)
        for operation in operations:
            for case in sample_cases(operation, source, pattern):
                store.add_reference(case, pattern)
                cases.append(case)
    return cases


def race(library: str, cases: Sequence[Case], store: Store, results: Results) -> None:
    """Records `library` on each case that it offers, with a new worker after each crash."""
    pending = deque(cases)
    while pending and library not in results.absent:
        with tempfile.TemporaryFile() as log:
            worker = Worker(library, store, log)
            with worker.process:
                _drive(worker, library, pending, results)


def _drive(worker: Worker, library: str, pending: deque[Case], results: Results) -> None:
    try:
        greeting = worker.receive()
    except WorkerDiedError as error:
        results.absent[library] = str(error)
        return
    results.versions[library] = greeting["version"]
    shown = None
    while pending:
        case = pending.popleft()
        if case.operation not in greeting["operations"]:
            continue
        if case.input != shown:
            shown = case.input
            progress(f"{library}: {case.input}, {len(pending) + 1} cases to go")
        # Peers are cut short only by other peers, so the fastest is always timed in full.
        fastest = None if library == SUBJECT else results.fastest_peer(case)
        worker.send({"case": asdict(case), "rival": fastest[0] if fastest else inf})
        try:
            results.record(case, library, Measurement(**worker.receive()))
        except WorkerDiedError as error:
            results.record(case, library, Measurement(failures=[f"crashed, {error}"]))
            return
