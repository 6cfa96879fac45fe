"""What a sweep records, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.sweep.cases import Case
from benchmarks.sweep.measure import Outcome


@dataclass
class Run:
    hardware: str
    bandwidth: float  # bytes a second
    versions: dict[str, str] = field(default_factory=dict)
    # By interface, the seconds that its peer takes to double a matrix of 100 entries.
    least: dict[str, float] = field(default_factory=dict)
    outcomes: dict[Case, Outcome] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        rows = [(asdict(case), asdict(outcome)) for case, outcome in self.outcomes.items()]
        path.write_text(json.dumps(vars(self) | {"outcomes": rows}) + "\n")

    @classmethod
    def load(cls, path: str) -> "Run":
        saved = json.loads(Path(path).read_text())
        outcomes = {Case(**case): Outcome(**outcome) for case, outcome in saved["outcomes"]}
        return cls(**saved | {"outcomes": outcomes})

    def ratio(self, case: Case) -> float | None:
        """The fastest peer's time over sparsa's."""
        outcome = self.outcomes[case]
        return outcome.peer_time / outcome.time if outcome.peer_time and outcome.time else None

    def excess(self, case: Case) -> float | None:
        """sparsa's time over that of a least call plus moving the bytes, where it has no peer."""
        outcome = self.outcomes[case]
        if outcome.peer_time or not outcome.time:
            return None
        return outcome.time / (self.least[case.interface] + outcome.moved / self.bandwidth)
