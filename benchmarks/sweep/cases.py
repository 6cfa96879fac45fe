"""The conditions that each call is timed under: a few fixed ones, and a sample of all the rest."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from itertools import product
from typing import Any

from benchmarks.sweep.call import FLOATS, Call, names_in

SMALL, MEDIUM, LARGE = 100, 100_000, 1_000_000
# What a sampled case draws from. Repeats make the dear choices rarer.
SIZES = (*[100, 3_000, 50_000, 500_000] * 9, 5_000_000, 5_000_000, 20_000_000)
ORDERS = ("C", "C", "F", "strided")
WIDTHS = (3, 7, 16, 33, 100)
THREADS = (0, 0, 0, 1)
CPUS = (*["host"] * 5, "avx2")


@dataclass(frozen=True)
class Case:
    code: str
    structure: str  # generated, or the name of a real matrix
    size: int  # 0 for a real matrix
    dtype: str
    interface: str
    order: str = "C"  # of dense operands
    width: int = 16
    threads: int = 0  # 0 for all
    cpu: str = "host"
    seed: int = 0

    @property
    def conditions(self) -> str:
        """In words, less the seed and whatever is at its default."""
        words = [self.structure, f"{self.size:,}" if self.size else "", self.dtype, self.interface]
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name != "seed" and field.default not in (MISSING, value):
                words.append(f"{field.name}={value}")
        return " ".join(filter(None, words))


def _allows(call: Call, case: Case, real: Sequence[str]) -> bool:
    return (
        ("real" if case.structure in real else case.structure) in call.on
        and case.size <= call.max_entries
        and case.dtype in call.dtypes
        and case.interface in call.interfaces
        and (case.interface != "dispatch" or "xp" in names_in(call.code))
        and (case.interface not in ("backward", "jit") or case.dtype in FLOATS)
    )


def _plain(call: Call, size: int, seed: int) -> Case:
    return Case(call.code, call.on[0], size, call.dtypes[0], call.interfaces[0], seed=seed)


def ladder(call: Call, seed: int) -> list[Case]:
    """The plainest conditions at three sizes, of which the last is ten times the second."""
    top = min(LARGE, call.max_entries)
    return [_plain(call, size, seed) for size in (SMALL, max(top // 10, SMALL), top)]


def sampled(call: Call, seed: int, real: Sequence[str]) -> Iterator[Case]:
    """An endless draw, which depends on no other call."""
    rng = random.Random(f"{call.code} {seed}")
    while True:
        structure, size = rng.choice(call.on), rng.choice(SIZES)
        if structure == "real" and real:
            structure, size = rng.choice(real), 0
        choices = (call.dtypes, call.interfaces, ORDERS, WIDTHS, THREADS, CPUS)
        case = Case(call.code, structure, size, *map(rng.choice, choices), seed=seed)
        if case.interface == "jit":
            case = replace(case, threads=0)  # XLA's pool cannot be resized
        if structure != "real" and _allows(call, case, real):
            yield case


def crossed(
    call: Call, seed: int, real: Sequence[str], chosen: Mapping[str, Sequence[Any]]
) -> list[Case]:
    """Each combination of the `chosen` fields that the call allows, and otherwise the plainest."""
    plain = _plain(call, min(MEDIUM, call.max_entries), seed)
    cases = (replace(plain, **dict(zip(chosen, x, strict=True))) for x in product(*chosen.values()))
    cases = (replace(case, size=0) if case.structure in real else case for case in cases)
    return [case for case in dict.fromkeys(cases) if _allows(call, case, real)]
