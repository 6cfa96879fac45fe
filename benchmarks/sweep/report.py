"""The sweep's Markdown report."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.markdown import duration, factor, table
from benchmarks.report import FLOOR
from benchmarks.sweep.calls import AREA_OF, CALLS
from benchmarks.sweep.cases import Case, ladder
from benchmarks.sweep.run import Run
from benchmarks.sweep.structures import GENERATED

MOST_EXCESS = 3
WEIGHED_FROM = 100_000  # bytes; below this, Python's own objects are most of the memory

LEGEND = """\
Ratio: the fastest peer's time over sparsa's. Excess, where no peer has the operation: sparsa's time
over that of moving its bytes at the memory's bandwidth, plus a peer's least call. First: SciPy's
time over sparsa's on a fresh pattern. Memory: the peak over the size of operands and result."""

GROUPINGS: dict[str, Callable[[Case], str]] = {
    "Area": lambda case: AREA_OF[case.code],
    "Interface": lambda case: case.interface,
    "Entries": lambda case: f"{case.size:>12,}" if case.size else "real",
    "Structure": lambda case: case.structure if case.structure in GENERATED else "real",
    "dtype": lambda case: case.dtype,
    "Dense operands": lambda case: case.order,
    "Threads": lambda case: str(case.threads or "all"),
    "Compiled for": lambda case: case.cpu,
}


def gap(run: Run, case: Case) -> float:
    """How far the case is from the least that is asked of it; above 1, it falls short."""
    ratio, excess = run.ratio(case), run.excess(case)
    return FLOOR / ratio if ratio else excess / MOST_EXCESS if excess else float("inf")


def _code(text: str) -> str:
    return f"`{text}`".replace("|", r"\|")


def cases_table(run: Run, cases: Iterable[Case]) -> str:
    def cells(case: Case) -> tuple[str, ...]:
        x = run.outcomes[case]
        return (
            *(_code(case.code), case.conditions, duration(x.time)),
            *(x.peer.partition(":")[0] or "-", factor(run.ratio(case)), factor(run.excess(case))),
            factor(x.peer_first / x.first if x.first and x.peer_first else None),
            factor(x.peak / x.held if x.held > WEIGHED_FROM else None),
        )

    header = ("Call", "Conditions", "Time", "Peer", "Ratio", "Excess", "First", "Memory")
    return table(header, map(cells, cases))


def _summary(run: Run, title: str, group_of: Callable[[Case], str]) -> str:
    groups = defaultdict(list)
    for case in run.outcomes:
        groups[group_of(case)].append(case)

    def cells(name: str, cases: Sequence[Case]) -> tuple[str, ...]:
        ratios, excesses = ([*filter(None, map(f, cases))] for f in (run.ratio, run.excess))
        return (
            *(name.strip(), str(len(ratios)), factor(geometric_mean(ratios) if ratios else None)),
            *(str(sum(x < FLOOR for x in ratios)), factor(min(ratios, default=None))),
            *(str(len(excesses)), factor(median(excesses) if excesses else None)),
            str(sum(x > MOST_EXCESS for x in excesses)),
        )

    header = (title, "With a peer", "Mean ratio", f"Under {FLOOR}", "Worst")
    header += ("With none", "Median excess", f"Over {MOST_EXCESS}")
    return table(header, (cells(*group) for group in sorted(groups.items())))


class _Growth(NamedTuple):
    """The factors by which time, peak memory and bytes to move grow at ten times the entries."""

    code: str
    time: float
    peak: float
    moved: float

    @property
    def surplus(self) -> float:
        return max(self.time, self.peak) / max(self.moved, 10)


def _growths(run: Run) -> Iterator[_Growth]:
    for code, seed in dict.fromkeys((case.code, case.seed) for case in run.outcomes):
        small, large = (run.outcomes.get(case) for case in ladder(CALLS[code], seed)[1:])
        if small and large and small is not large and small.time and large.time:
            moved = max(large.moved, WEIGHED_FROM) / max(small.moved, WEIGHED_FROM)
            peak = max(large.peak, WEIGHED_FROM) / max(small.peak, WEIGHED_FROM)
            yield _Growth(code, large.time / small.time, peak, moved)


def _growth(run: Run, shown: int) -> Iterator[str]:
    if growths := sorted(_growths(run), key=lambda x: -x.surplus):
        time = factor(median(x.time for x in growths))
        peak = factor(median(x.peak for x in growths))
        yield f"At ten times the entries, the median time grows {time}x and peak memory {peak}x."
        rows = [(_code(code), *map(factor, factors)) for code, *factors in growths[:shown]]
        yield table(("Grows the most", "Time", "Peak memory", "Bytes to move"), rows)


def failures(run: Run) -> list[str]:
    return [
        f"- FAILED: {_code(case.code)} on {case.conditions}: {outcome.failure}"
        for case, outcome in run.outcomes.items()
        if outcome.failure
    ]


def remarks(run: Run) -> list[str]:
    return [
        f"- {_code(case.code)} on {case.conditions}: {remark}"
        for case, outcome in run.outcomes.items()
        for remark in outcome.remarks
    ]


def render(run: Run, worst: int | None, summary: bool) -> str:
    """Every case in the order of the tables, or only the `worst` few."""
    timed = [case for case, outcome in run.outcomes.items() if outcome.time]
    if worst is None:
        shown = sorted(timed, key=lambda case: list(CALLS).index(case.code))
    else:
        shown = sorted(timed, key=lambda case: -gap(run, case))[:worst]
    blocks = [cases_table(run, shown)]
    if summary:
        versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
        checked = sum(outcome.checked for outcome in run.outcomes.values())
        blocks += [LEGEND, f"Hardware: {run.hardware}; {run.bandwidth / 1e9:.0f} GB/s. {versions}."]
        blocks += [f"{checked} of {len(timed)} results were compared with NumPy's or a peer's."]
        blocks += [_summary(run, *grouping) for grouping in GROUPINGS.items()]
        blocks += _growth(run, worst or 10)
    return "\n\n".join(blocks)
