"""The Markdown report: for each suite a table of its cases, and then a summary."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from math import log
from statistics import geometric_mean, median

from benchmarks import timing
from benchmarks.inputs import HELD_OUT
from benchmarks.race import DIFFERS, Outcome
from benchmarks.suites.sweep import groups_of

LOSS = 0.9  # a ratio between this and 1 is within the noise
WEIGHED_BYTES = 1_000_000  # in the sweep; below this, Python's objects are most of the memory

LEGEND = """\
Ratio: the fastest peer's time over sparsa's. Old/new: the baseline's time over this checkout's.
First call: SciPy's time over sparsa's on a fresh pattern, with kernels compiled. Memory: the most
that such a call allocates, over the size of its inputs plus its output. Means are geometric."""

Figure = Callable[[Outcome], float | None]


def _over(x: float | None, y: float) -> float | None:
    return x / y if x and y else None


def ratio(x: Outcome) -> float | None:
    return _over(x.peer_time, x.time)


def _gain(x: Outcome) -> float | None:
    return _over(x.baseline_time, x.time)


def _first_call(x: Outcome) -> float | None:
    return _over(x.scipy_first, x.first)


def _memory(x: Outcome) -> float | None:
    return None if x.case.size and x.held < WEIGHED_BYTES else _over(x.peak, x.held)


def _bandwidth(x: Outcome) -> float | None:
    return _over(x.held / 1e9, x.time) if x.case.interface == "cuda" else None


def _apart(outcomes: Iterable[Outcome]) -> dict[str, Figure]:
    titles = sorted({title for x in outcomes for title in x.apart_times})
    return {f"Against {t}": lambda x, t=t: _over(x.apart_times.get(t), x.time) for t in titles}


def _number(value: float | None) -> str | None:
    return f"{value:,.2f}" if value else None


def _table(rows: Sequence[dict[str, object]]) -> str:
    """Leaves out the columns that are empty in every row."""
    header = [*dict.fromkeys(title for row in rows for title in row)]
    header = [title for title in header if any(row.get(title) for row in rows)]
    cells = ([str(row.get(title) or "-").replace("|", r"\|") for title in header] for row in rows)
    lines = [header, *cells]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _case(x: Outcome) -> dict[str, object]:
    return {
        "Operation": f"`{x.case.row}`",
        "Case": x.case.label + " (held out)" * (x.case.input in HELD_OUT),
        "Entries": x.entries and f"{x.entries:,}",
        "sparsa": timing.duration(x.time) if x.time else "FAILED",
        "Fastest peer": x.peer,
        "Its time": x.peer_time and timing.duration(x.peer_time),
        "Ratio": _number(ratio(x)),
        "Old/new": _number(_gain(x)),
        **{title: _number(figure(x)) for title, figure in _apart([x]).items()},
        "First call": _number(_first_call(x)),
        "Memory": _number(_memory(x)),
        "MB, and the peer's": x.peer_peak and f"{x.peak / 1e6:,.1f}, {x.peer_peak / 1e6:,.1f}",
        "GB/s": _number(_bandwidth(x)),
    }


def _summary(title: str, outcomes: Sequence[Outcome]) -> dict[str, object]:
    def mean(figure: Figure, average: Callable[..., float] = geometric_mean) -> str | None:
        values = [*filter(None, map(figure, outcomes))]
        return _number(average(values)) if values else None

    def extreme(figure: Figure, pick: Callable[..., Outcome] = min) -> str | None:
        x = pick(filter(figure, outcomes), key=figure, default=None)
        return x and f"{_number(figure(x))} ({x.case.label})"

    ratios = [*filter(None, map(ratio, outcomes))]
    return {
        "Operation": title,
        "Cases": len(outcomes),
        "With a peer": len(ratios) if len(ratios) < len(outcomes) else None,
        "Mean ratio": mean(ratio),
        "Held out": mean(lambda x: ratio(x) if x.case.input in HELD_OUT else None),
        "Worst case": extreme(ratio),
        f"Under {LOSS}": sum(x < LOSS for x in ratios),
        "Mean old/new": mean(_gain),
        "Worst old/new": extreme(_gain),
        **{title: mean(figure) for title, figure in _apart(outcomes).items()},
        "Mean first call": mean(_first_call),
        "Worst first call": mean(_first_call, min),
        "Median memory": mean(_memory, median),
        "Worst memory": mean(_memory, max),
        "Most GB/s": mean(_bandwidth, max),
    }


def crossover(points: Sequence[tuple[float, float]]) -> str:
    """Where the dense formulation starts to win, from the ratios at rising densities."""
    if points[0][1] <= 1:
        return f"dense already wins at a density of {points[0][0]:.0%}."
    for (low, before), (high, after) in pairwise(points):
        if after <= 1:
            density = low * (high / low) ** (log(before) / log(before / after))
            return f"dense wins from a density of about {density:.0%} (interpolated)."
    return f"dense does not win up to a density of {points[-1][0]:.0%}."


def _grouped(
    outcomes: Iterable[Outcome], titles: Callable[[Outcome], Iterable[str]]
) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for x in outcomes:
        for title in titles(x):
            groups[title].append(x)
    return groups


def render(outcomes: Sequence[Outcome], summary_only: bool, remarks: bool) -> Iterator[str]:
    """The paragraphs of the report."""
    for suite, members in _grouped(outcomes, lambda x: [x.suite.partition("-")[0]]).items():
        yield f"## {suite}"
        if not summary_only:
            yield _table([*map(_case, members)])
        rows = _grouped(members, lambda x: [f"`{x.case.row}`"])
        yield _table([_summary(*row) for row in rows.items()])
        if suite == "sweep":
            groups = _grouped(members, lambda x: groups_of(x.suite, x.case))
            yield _table([_summary(*group) for group in sorted(groups.items())])
        for title, row in rows.items():
            if points := sorted(
                (x.case.density, ratio(x)) for x in row if x.case.density and ratio(x)
            ):
                yield f"{title}: {crossover(points)}"
        checked = sum(x.checked for x in members)
        yield f"{checked} of {len(members)} results were compared with a reference or a rival's."
        # The sweep tries its peers under conditions that they do not support.
        if problems := [
            f"- {'FAILED: ' * x.failed}`{x.case.row}` on {x.case.label}: {problem}"
            for x in members
            for problem in x.problems
            if remarks
            or suite != "sweep"
            or x.failed
            or DIFFERS in problem
            or "baseline" in problem
        ]:
            yield "\n".join(problems)
