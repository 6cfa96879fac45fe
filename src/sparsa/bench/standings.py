"""The times of a race, for people to read."""

from collections.abc import Iterator, Mapping

from rich import box
from rich.table import Table

from sparsa.bench.libraries import SUBJECT
from sparsa.bench.race import Times
from sparsa.bench.timing import duration


def table(times: Mapping[str, Times]) -> Table:
    """A row for each library, and last the fastest peer's time over sparsa's."""
    result = Table("", box=box.SIMPLE, show_footer=len(times) > 1, pad_edge=False)
    result.columns[0].footer = "speed-up"
    for name, ours in times[SUBJECT].items():
        others = [row[name] for library, row in times.items() if library != SUBJECT]
        best = min((time for time in others if isinstance(time, float)), default=None)
        footer = f"{best / ours:.2f}x" if best and isinstance(ours, float) else "-"
        result.add_column(name, footer, justify="right")
    for library, row in times.items():
        cells = ("failed" if isinstance(time, str) else duration(time) for time in row.values())
        result.add_row(library, *(cell.replace("\N{MICRO SIGN}", "u") for cell in cells))
    return result


def failures(times: Mapping[str, Times]) -> Iterator[str]:
    """A line for each cause of failure in each library."""
    for library, row in times.items():
        for cause in dict.fromkeys(time for time in row.values() if isinstance(time, str)):
            names = ", ".join(name for name in row if row[name] == cause)
            yield f"{library} failed on {names}: {cause}"
