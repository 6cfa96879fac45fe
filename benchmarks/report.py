"""The Markdown report: a table of cases per operation, then the summary."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.cases import Case
from benchmarks.libraries import BASELINE, SUBJECT
from benchmarks.markdown import duration, factor, table
from benchmarks.operations import OPERATIONS
from benchmarks.results import Results

# No case may fall under this ratio.
FLOOR = 0.9

LEGEND = """\
Ratio: the fastest peer's median time over sparsa's. First: a call on a fresh pattern, with its
kernels compiled; the first ratio is SciPy's time (transposition included) over sparsa's. Memory:
the most that a first call allocates, output included, over the size of inputs plus output,
files aside. An asterisk marks an input held out of tuning."""

CASE_HEADER = (
    *("Case", "Entries", "sparsa", "Fastest peer", "Its time", "Ratio"),
    *("First", "SciPy first", "First ratio", "Memory"),
)
SUMMARY_HEADER = (
    *("Operation", "Cases", "Target", "Geometric mean", "Held out", "Worst case"),
    *(f"Under {FLOOR}", "Worst first ratio", "Worst memory"),
)


@dataclass(frozen=True)
class Row:
    case: Case
    ratio: float | None
    first_ratio: float | None
    memory: float | None
    cells: tuple[str, ...]


def _ratio(theirs: float | None, ours: float | None) -> float | None:
    return theirs / ours if theirs and ours else None


def row_of(case: Case, results: Results) -> Row:
    ours, baseline = results.of(case, SUBJECT), results.of(case, BASELINE)
    time = min(ours.times.values(), default=None)
    peer_time, peer = results.fastest_peer(case) or (None, "-")
    ratio, first_ratio = _ratio(peer_time, time), _ratio(baseline.first_call, ours.first_call)
    cells = (
        case.label + (" *" if case.held_out else ""),
        f"{case.nnz:,}",
        "FAILED" if ours.failures else duration(time),
        peer,
        duration(peer_time),
        factor(ratio),
        duration(ours.first_call),
        duration(baseline.first_call),
        factor(first_ratio),
        factor(ours.memory),
    )
    return Row(case, ratio, first_ratio, ours.memory, cells)


def _mean(rows: Iterable[Row]) -> str:
    ratios = [row.ratio for row in rows if row.ratio]
    return factor(geometric_mean(ratios) if ratios else None)


def _worst(
    rows: Sequence[Row], figure: Callable[[Row], float | None], highest: bool = False
) -> str:
    figures = sorted((value, row.case.label) for row in rows if (value := figure(row)))
    if not figures:
        return "-"
    value, label = figures[-1 if highest else 0]
    return f"{factor(value)} ({label})"


def _summary(operation: str, rows: Sequence[Row]) -> tuple[str, ...]:
    ratios = [row.ratio for row in rows if row.ratio]
    return (
        operation,
        str(len(rows)) if len(ratios) == len(rows) else f"{len(ratios)} of {len(rows)}",
        str(OPERATIONS[operation].target or "-"),
        _mean(rows),
        _mean(row for row in rows if row.case.held_out),
        _worst(rows, lambda row: row.ratio),
        str(sum(ratio < FLOOR for ratio in ratios)),
        _worst(rows, lambda row: row.first_ratio),
        _worst(rows, lambda row: row.memory, highest=True),
    )


def render(results: Results, summary_only: bool = False) -> str:
    cases = results.cases
    groups = {
        operation: rows
        for operation in OPERATIONS
        if (rows := [row_of(case, results) for case in cases if case.operation == operation])
    }
    failures = [
        f"- {library} on {case.key}: {failure}"
        for case in cases
        for library, measurement in results.measurements.get(case.key, {}).items()
        for failure in measurement.failures
    ]
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    blocks = []
    if not summary_only:
        for operation, rows in groups.items():
            blocks += [f"## {operation}", table(CASE_HEADER, (row.cells for row in rows))]
    if failures:
        blocks += ["## Failures", "\n".join(failures)]
    blocks += ["## Summary", LEGEND, f"Hardware: {results.hardware}.", f"Libraries: {versions}."]
    blocks += [f"{name} did not run ({reason})." for name, reason in results.absent.items()]
    blocks += [
        *results.notes,
        table(SUMMARY_HEADER, (_summary(*group) for group in groups.items())),
    ]
    return "\n\n".join(blocks)
