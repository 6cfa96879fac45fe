"""Tables and figures as Markdown text. A missing figure is a dash."""

from collections.abc import Iterable, Sequence

from sparsa.bench.timing import duration as duration


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def factor(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
