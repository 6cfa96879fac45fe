"""Takes the libraries through a case: first each result is checked, and then they are timed.

A shared machine's speed drifts from second to second, so the libraries take turns for several
rounds, and the round with the lowest median counts.
"""

import os
from argparse import Namespace
from dataclasses import dataclass, field
from math import inf
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import ROOT, suites
from benchmarks.check import Digest, difference
from benchmarks.process import Worker, WorkerDiedError
from benchmarks.table import FIRST_CALL, FRAMEWORKS, Case, Row, names_in

SPARSA, BASELINE, REFERENCE = "sparsa", "baseline", "reference"
DIFFERS = "THE RESULT DIFFERS"
CONTENDING_FACTOR = 1.7  # a peer this close to the fastest after one round stays in the race
CHEAP_SECONDS = 0.005  # one unlucky round does not put a peer out, where another costs this little
# A formulation is not repeated when its checked call is both this long and this far behind.
HOPELESS_SECONDS, HOPELESS_FACTOR = 0.02, 10
JUDGED_ENTRIES = 3_000  # of a scalable input; a larger one has no room for a dense reference
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt,+lzcnt",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


@dataclass(eq=False)
class Trial:
    """One formulation on one case: how its first call went, and its best time so far."""

    library: str
    label: str
    apart: bool = False
    seconds: float = 0  # of that first call
    digests: list[Digest | None] = field(default_factory=list)
    entries: int = 0
    held: int = 0  # the bytes of its operands and results
    error: str = ""
    unsuitable: bool = False
    time: float = inf

    @property
    def is_peer(self) -> bool:
        return self.library not in (SPARSA, BASELINE) and not self.apart


@dataclass
class Outcome:
    """Times are in seconds and sizes in bytes. What was not measured is 0."""

    suite: str
    case: Case
    entries: int = 0
    time: float = 0
    baseline_time: float = 0
    peer: str = ""
    peer_time: float = 0
    apart_times: dict[str, float] = field(default_factory=dict)
    first: float = 0
    scipy_first: float = 0
    held: int = 0
    peak: int = 0
    peer_peak: int = 0
    checked: bool = False
    failed: bool = False
    problems: list[str] = field(default_factory=list)


class Race:
    """The workers of one suite. Each starts when it is first needed, and again after a crash."""

    def __init__(self, name: str, options: Namespace, versions: dict[str, str]) -> None:
        self.name, self.suite, self.options = name, suites.load(name), options
        self.versions = versions  # by library, or why it could not be loaded
        self.absent: set[str] = set()
        self.workers: dict[tuple[str, str], Worker] = {}
        # The first call of a formulation may load or compile code, so it proves nothing.
        self.warm: set[tuple[str, str, str]] = set()

    def close(self) -> None:
        while self.workers:
            self.workers.popitem()[1].close()

    def _start(self, library: str, case: Case, **variables: str) -> None:
        checkout = self.options.baseline if library == BASELINE else ROOT
        paths = filter(None, [str(checkout / "src"), os.environ.get("PYTHONPATH")])
        variables |= {"PYTHONPATH": os.pathsep.join(paths)} | (AVX2 if case.cpu == "avx2" else {})
        adapter = SPARSA if library == BASELINE else library
        self.workers[library, case.cpu] = Worker(adapter, self.name, self.options.cache, variables)
        try:
            self.versions[library] = self._ask(library, case, "version")
        except WorkerDiedError as error:
            self.versions[library] = f"did not run ({error})"
            self.absent.add(library)

    def _ask(self, library: str, case: Case, *request: Any) -> Any:
        try:
            return self.workers[library, case.cpu].ask(*request)
        except WorkerDiedError:
            self.workers.pop((library, case.cpu)).close()
            raise

    def _trials(self, library: str, case: Case, **variables: str) -> list[Trial]:
        if (library, case.cpu) not in self.workers and library not in self.absent:
            self._start(library, case, **variables)
        if library in self.absent:
            required = library in (SPARSA, BASELINE, REFERENCE)
            return [Trial(library, case.row, error=self.versions[library])] * required
        try:
            trials = self._ask(library, case, "prepare", case, self.options.cold)
        except WorkerDiedError as error:
            return [Trial(library, case.row, error=f"crashed, {error}")]
        for trial in trials:
            trial.library = library
        return trials

    def _measure(self, trial: Trial, case: Case, method: str, *arguments: Any) -> Any:
        """The worker's answer about a formulation, or 0 once that worker has crashed."""
        if (trial.library, case.cpu) in self.workers:
            try:
                return self._ask(trial.library, case, method, trial.label, *arguments)
            except WorkerDiedError as error:
                trial.error = f"crashed, {error}"
        return 0

    def run(self, case: Case) -> Outcome | None:
        """None for a case that cannot be posed."""
        if self.options.cold:
            with TemporaryDirectory() as empty:
                trials = self._trials(SPARSA, case, SPARSA_CACHE_DIR=empty)
                self.close()
        else:
            trials = self._trials(SPARSA, case)
        if (ours := trials[0]).unsuitable:
            return None
        row, outcome = self.suite.row(case), Outcome(self.name, case, ours.entries, held=ours.held)
        if self.options.cold:
            outcome.time = ours.seconds
        elif not ours.error:
            for library in self._rivals(row, case):
                trials += self._trials(library, case)[: 1 if library == BASELINE else None]
            self._check(trials, row, outcome)
            if not ours.error:
                self._time([trial for trial in trials if not trial.error], row, outcome)
        for trial in (trial for trial in trials if trial.error):
            outcome.problems.append(f"{trial.library}: {trial.label}: {trial.error}")
            outcome.failed |= trial.library == SPARSA
            outcome.failed |= DIFFERS in trial.error and not self.suite.tentative
        return outcome

    def _rivals(self, row: Row, case: Case) -> list[str]:
        framework = FRAMEWORKS.get(case.interface)
        peers = [x for x in self.options.peers if (x == framework if framework else x != "jax")]
        return [BASELINE] * bool(self.options.baseline) + [x for x in peers if row.forms(x)]

    def _check(self, trials: list[Trial], row: Row, outcome: Outcome) -> None:
        """Give an error to each trial that differs from the reference, or failing that sparsa."""
        case, suite, expected = outcome.case, self.suite, trials[0]
        if row.forms(REFERENCE) and (suite.exact or 0 < case.size <= JUDGED_ENTRIES):
            (reference,) = self._trials(REFERENCE, case)
            if not reference.error:
                expected = reference
            elif suite.exact:
                trials[0].error = f"its reference failed, {reference.error}"
        tolerance = suite.tolerances.get(case.dtype, suite.tolerance)
        for trial in (trial for trial in trials if trial is not expected):
            for pair in filter(all, zip(trial.digests, expected.digests, strict=False)):
                if fault := difference(*pair, tolerance, case.dtype if suite.exact else None):
                    trial.error = f"{DIFFERS} from {expected.library}: {fault}"
                else:
                    outcome.checked = True

    def _time(self, trials: list[Trial], row: Row, outcome: Outcome) -> None:
        case, ours = outcome.case, trials[0]
        first_calls = [trial for trial in trials if trial.label == FIRST_CALL]
        trials = [trial for trial in trials if trial not in first_calls]
        # Under `jit` the patterns are part of the compiled function.
        fresh = row.fresh and case.interface != "jit"
        self._take_turns(trials, case, fresh)

        trials = sorted((trial for trial in trials if trial.time < inf), key=lambda x: x.time)
        outcome.time = ours.time if ours in trials else 0
        outcome.baseline_time = next((x.time for x in trials if x.library == BASELINE), 0)
        outcome.apart_times = {trial.label: trial.time for trial in trials if trial.apart}
        if peer := next((trial for trial in trials if trial.is_peer), None):
            outcome.peer, outcome.peer_time = peer.library, peer.time
        if "watch" in names_in(row.code):
            return
        outcome.peak = self._measure(ours, case, "weigh")
        if peer and row.staged:
            outcome.peer_peak = self._measure(peer, case, "weigh")
        if case.interface == "numpy" and (not fresh or self.suite.exact):
            first_calls += [trial for trial in trials if trial.library == "scipy"]
        if first_calls:
            outcome.first = self._first_call(ours, case, fresh)
            outcome.scipy_first = self._first_call(first_calls[0], case, fresh)

    def _first_call(self, trial: Trial, case: Case, fresh: bool) -> float:
        timed = fresh and trial.time < inf
        return trial.time if timed else self._measure(trial, case, "time", True)

    def _take_turns(self, trials: list[Trial], case: Case, fresh: bool) -> None:
        rounds = min(self.suite.rounds, 1) if self.options.toy else self.suite.rounds
        for trial in [] if rounds else trials:
            trial.time = trial.seconds
        for turn in range(rounds):
            # Every other round runs backwards, so that no library always follows the same one.
            for trial in trials[:: -1 if turn % 2 else 1]:
                # Peers are cut short only by other peers, so the fastest is always timed in full.
                best = min((x.time for x in trials if x.is_peer), default=inf)
                rival, key = (
                    best if trial.is_peer else inf,
                    (trial.library, trial.label, case.dtype),
                )
                hopeless = trial.seconds > max(HOPELESS_SECONDS, HOPELESS_FACTOR * rival)
                doubtful = turn == 1 and trial.time < CHEAP_SECONDS
                if not turn and hopeless and key in self.warm:
                    trial.time = trial.seconds
                elif not turn or doubtful or trial.time <= CONTENDING_FACTOR * rival:
                    time = self._measure(trial, case, "time", fresh, inf if turn else rival)
                    trial.time = min(trial.time, time or inf)
                self.warm.add(key)
