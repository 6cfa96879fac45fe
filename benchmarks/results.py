"""What a run records, and its JSON file."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.libraries import PEERS


@dataclass
class Measurement:
    """One library on one case. Times are in seconds."""

    # The time of each formulation that gave the right result.
    times: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    first_call: float | None = None
    # What a first call allocates at its peak, over the size of its inputs plus its output.
    memory: float | None = None


@dataclass
class Results:
    hardware: str
    versions: dict[str, str] = field(default_factory=dict)
    # Why a library could not be loaded.
    absent: dict[str, str] = field(default_factory=dict)
    # By the key of the case, then by library.
    measurements: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    # The cases that ran, and remarks for the report.
    cases: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def of(self, case: Case, library: str) -> Measurement:
        return self.measurements.get(case.key, {}).get(library, Measurement())

    def record(self, case: Case, library: str, measurement: Measurement) -> None:
        self.measurements.setdefault(case.key, {})[library] = measurement

    def forget(self, cases: Iterable[Case], libraries: Iterable[str]) -> None:
        for case, library in product(cases, libraries):
            self.measurements.get(case.key, {}).pop(library, None)

    def fastest_peer(self, case: Case) -> tuple[float, str] | None:
        """Its time and its name."""
        times = ((time, peer) for peer in PEERS for time in self.of(case, peer).times.values())
        return min(times, default=None)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        results = cls(**(saved := json.loads(path.read_text())))
        results.cases = [Case(**fields) for fields in saved["cases"]]
        results.measurements = {
            key: {name: Measurement(**fields) for name, fields in row.items()}
            for key, row in saved["measurements"].items()
        }
        return results

    def peers(self) -> "Results":
        """The peers' part of the run."""
        versions = {name: text for name, text in self.versions.items() if name in PEERS}
        measurements = {
            key: {name: measurement for name, measurement in row.items() if name in PEERS}
            for key, row in self.measurements.items()
        }
        return Results(self.hardware, versions, measurements=measurements)


def _distinct(texts: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))


def merged(runs: Sequence[Results]) -> Results:
    """The runs as one. A case that ran more than once comes whole from the last of them."""
    result = Results("; ".join(_distinct(run.hardware for run in runs)))
    for name in _distinct(name for run in runs for name in run.versions):
        result.versions[name] = " and ".join(_distinct(run.versions.get(name) for run in runs))
    result.notes = _distinct(note for run in runs for note in run.notes)
    result.cases = list({case.key: case for run in runs for case in run.cases}.values())
    for run in runs:
        result.absent |= run.absent
        result.measurements |= {case.key: run.measurements.get(case.key, {}) for case in run.cases}
    return result
