"""What a run records, and its JSON file."""

import json
from collections.abc import Iterable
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
    def load_peers(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text())
        versions = {name: text for name, text in saved["versions"].items() if name in PEERS}
        measurements = {
            key: {name: Measurement(**fields) for name, fields in row.items() if name in PEERS}
            for key, row in saved["measurements"].items()
        }
        return cls(saved["hardware"], versions, measurements=measurements)
