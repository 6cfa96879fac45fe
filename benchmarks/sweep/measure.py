"""Takes sparsa and its peers through a case, each in a process of its own."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import machine, runner, timing
from benchmarks.libraries import SUBJECT
from benchmarks.processes import Worker, WorkerDiedError
from benchmarks.store import Store
from benchmarks.sweep.calls import CALLS
from benchmarks.sweep.cases import Case
from benchmarks.sweep.digest import agree

WORKER = f"{__package__}.worker"
PEERS = {"torch": ["torch"], "backward": ["torch"], "jit": ["jax"]}  # by interface
USUAL_PEERS = ["scipy", "torch"]
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt,+lzcnt",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
ROUNDS = 2
HOPELESS_SECONDS, HOPELESS_FACTOR = 0.02, 4  # a peer this slow on its checked call is not repeated
COPIED_BYTES = 1 << 28
JUDGED_ENTRIES = 3_000  # up to here, a result is also compared with dense NumPy's
DIFFERS = "ITS RESULT DIFFERS"


@dataclass
class Outcome:
    """Times are in seconds, and sizes in bytes."""

    time: float | None = None
    first: float | None = None  # on a fresh pattern, for a call that is timed in a loop
    peer: str = ""
    peer_time: float | None = None
    peer_first: float | None = None  # SciPy's
    moved: int = 0
    held: int = 0  # by operands and result
    peak: int = 0
    checked: bool = False
    failure: str = ""
    remarks: list[str] = field(default_factory=list)  # why a peer's spelling did not count


def bandwidth() -> float:
    """Bytes read plus written in a second, when all cores copy between large arrays."""
    cores = machine.cores() or 1
    sources, targets = np.ones((2, cores, COPIED_BYTES // cores), np.uint8)
    with ThreadPoolExecutor(cores) as pool:
        copies = (lambda: [*pool.map(np.copyto, targets, sources)] for _ in range(5))
        return 2 * sources.nbytes / min(timing.time_calls(copy, ()) for copy in copies)


class Bench:
    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        self.workers: dict[tuple[str, str], Worker] = {}
        self.versions: dict[str, str] = {}

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def _ask(self, library: str, case: Case, *request: Any) -> Any:
        key = library, case.cpu
        if key not in self.workers:
            environment = AVX2 if case.cpu == "avx2" else {}
            self.workers[key] = Worker(WORKER, library, self.store.folder, environment)
            self.versions[library] = self.workers[key].greeting["version"]
        try:
            return self.workers[key].ask(request)
        except WorkerDiedError:
            self.workers.pop(key).close()
            raise

    def _trials(self, library: str, case: Case, checked: bool = True) -> dict[str, Any]:
        try:
            return dict(self._ask(library, case, "prepare", asdict(case), checked))
        except WorkerDiedError as error:
            return {case.code: {"error": f"crashed, {error}", "unsuitable": False}}

    def warm(self, case: Case) -> Outcome | None:
        """Run sparsa until all that a timing needs is compiled. None for an unsuitable case."""
        (ours,) = self._trials(SUBJECT, case, checked=False).values()
        if not ours["error"]:
            self._ask(SUBJECT, case, "time", case.code, False)
        return None if ours["unsuitable"] else Outcome(failure=ours["error"])

    def cold(self, case: Case) -> Outcome | None:
        """Building the operands and the first call, in a new process with no compiled code."""
        with tempfile.TemporaryDirectory() as empty:
            environment = {"SPARSA_CACHE_DIR": empty}
            with closing(Worker(WORKER, SUBJECT, self.store.folder, environment)) as worker:
                (ours,) = worker.ask(["prepare", asdict(case), False]).values()
        return None if ours["unsuitable"] else Outcome(ours["seconds"], failure=ours["error"])

    def measure(self, case: Case, with_peers: bool = True) -> Outcome | None:
        (ours,) = self._trials(SUBJECT, case).values()
        if ours["error"]:
            return None if ours["unsuitable"] else Outcome(failure=ours["error"])
        outcome, call = Outcome(), CALLS[case.code]
        # Under `jit` the patterns are part of the compiled function.
        fresh = call.fresh and case.interface != "jit"
        self._check(case, ours, outcome)
        times = {(SUBJECT, case.code): inf}
        racing = self._contenders(case, ours, outcome, fresh) if with_peers else {}
        times |= racing
        for turn in range(ROUNDS):
            best = min([times[key] for key in racing], default=inf)
            for (library, label), time in times.items():
                close = turn and time < min(runner.CONTENDING_FACTOR * best, 10 * HOPELESS_SECONDS)
                if library == SUBJECT or close:
                    again = self._ask(library, case, "time", label, fresh)
                    times[library, label] = min(time, again)
        outcome.time = times.pop((SUBJECT, case.code))
        if times:
            outcome.peer_time, fastest = min((time, key) for key, time in times.items())
            outcome.peer = ": ".join(fastest)
        if not call.fresh and case.interface == "numpy":
            outcome.first = self._ask(SUBJECT, case, "time", case.code, True)
            if scipy := sorted((time, key[1]) for key, time in times.items() if key[0] == "scipy"):
                outcome.peer_first = self._ask("scipy", case, "time", scipy[0][1], True)
        vars(outcome).update(self._ask(SUBJECT, case, "weigh", case.code))
        return outcome

    def _check(self, case: Case, ours: dict[str, Any], outcome: Outcome) -> None:
        if case.size and case.size <= JUDGED_ENTRIES:
            for theirs in self._trials("dense", case).values():
                if not theirs["error"] and (verdict := _agree(ours, theirs, case)) is not None:
                    outcome.checked = True
                    outcome.failure = "" if verdict else "its result is not NumPy's"

    def _contenders(
        self, case: Case, ours: dict[str, Any], outcome: Outcome, fresh: bool
    ) -> dict[tuple[str, str], float]:
        """A first time for each peer's spelling that gives sparsa's result."""
        times: dict[tuple[str, str], float] = {}
        for library in PEERS.get(case.interface, USUAL_PEERS):
            if not CALLS[case.code].spellings(library):
                continue
            for label, theirs in self._trials(library, case).items():
                verdict = False if theirs["error"] else _agree(ours, theirs, case)
                if verdict is False:
                    reason = theirs["error"] or DIFFERS
                    outcome.remarks.append(f"{library}: {label}: {reason}")
                    continue
                outcome.checked |= bool(verdict)
                best = min(times.values(), default=inf)
                hopeless = theirs["seconds"] > max(HOPELESS_SECONDS, HOPELESS_FACTOR * best)
                once = hopeless or (theirs["seconds"] > 1 and library != "jax")
                times[library, label] = (
                    theirs["seconds"]
                    if once
                    else self._ask(library, case, "time", label, fresh, best)
                )
        return times


def _agree(ours: dict[str, Any], theirs: dict[str, Any], case: Case) -> bool | None:
    """None where the results cannot be compared."""
    pairs = zip(ours["digests"] or (), theirs["digests"] or (), strict=False)
    verdicts = [agree(x, y, case.dtype) for x, y in pairs if x and y]
    return all(verdicts) if verdicts else None
