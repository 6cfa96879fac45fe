"""Race sparsa against its peers, and print a Markdown report.

Real inputs are read from $SPARSA_DATA. The exit status is 1 if sparsa fails a case, or if a result
differs where the libraries must agree.
"""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from contextlib import closing
from dataclasses import asdict, fields
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import inputs, report, suites
from benchmarks.race import Outcome, Race
from benchmarks.table import PEERS, Case


def _condition(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    types = {field.name: field.type for field in fields(Case)}
    if name not in types or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIELD=X with one of {', '.join(types)}")
    return name, types[name](value)


def _checkout(text: str) -> Path:
    if not Path(text, "src", "sparsa").is_dir():
        raise argparse.ArgumentTypeError(f"{text} has no src/sparsa")
    return Path(text).resolve()


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, names = parser.add_argument, ["sweep", *suites.MODULES]
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(names)} (default: the first four)")
    add("--match", type=re.compile, default="", metavar="REGEX", help="only these operations")
    add(
        "--where", type=_condition, nargs="+", default=[], metavar="FIELD=X", help="only such cases"
    )
    add("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="NAME", help=", ".join(PEERS))
    add("--baseline", type=_checkout, metavar="PATH", help="also race this checkout's sparsa")
    add("--seed", type=int, default=0, help="of generated inputs and of the sweep's sample")
    add("--samples", type=int, default=3, help="sampled cases for each call of the sweep")
    add("--tuning", action="store_true", help="leave out the held-out inputs")
    add("--toy", action="store_true", help="try each operation once, on its smallest input")
    add("--cold", action="store_true", help="time sparsa's first calls, with nothing compiled")
    add("--cache", type=Path, metavar="DIR", help="keep the inputs here for later runs")
    add("--json", type=Path, metavar="FILE", help="save every measurement")
    add("--report", type=Path, nargs="+", metavar="FILE", help="only report on these saved runs")
    add("--summary", action="store_true", help="leave out the tables of cases")
    add("--remarks", action="store_true", help="say why a peer did not count in the sweep")
    add("--chart", type=Path, metavar="IMAGE", help="also draw the ratios")
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - set(names):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(names)}")
    wanted = set(options.suites or suites.DEFAULT)
    options.suites = [x for x in suites.MODULES if {x, x.partition("-")[0]} & wanted]
    options.where = {
        name: [x for key, x in options.where if key == name] for name, _ in options.where
    }
    options.peers = [peer for peer in PEERS if peer in options.peers]
    return options


def plan(name: str, options: argparse.Namespace) -> list[Case]:
    """The chosen cases of a suite, row by row."""

    def is_chosen(case: Case) -> bool:
        allowed = all(getattr(case, field) in values for field, values in options.where.items())
        return allowed and not (options.tuning and case.input in inputs.HELD_OUT)

    suite, limit = suites.load(name), 1 if options.toy or options.cold else None
    rows = (row for row in suite.rows if options.match.search(row.title))
    cases = (islice(filter(is_chosen, suite.cases(row, options)), limit) for row in rows)
    return list(dict.fromkeys(case for group in cases for case in group))


def _progress(text: str, logged: bool = False) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text[:79]}", end="", file=sys.stderr, flush=True)
    elif logged:
        print(text, file=sys.stderr)


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    vectors = " with AVX-512" if "avx512f" in cpuinfo else " with AVX2" * ("avx2" in cpuinfo)
    cores = len(os.sched_getaffinity(0)) if cpuinfo else os.cpu_count()
    return (
        f"Hardware: {cores} cores of {model[1] if model else platform.machine()}{vectors}, "
        f"{platform.system()}, Python {platform.python_version()}, NumPy {np.__version__}."
    )


def _run(options: argparse.Namespace) -> tuple[list[str], list[Outcome]]:
    versions: dict[str, str] = {}
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch:
        options.cache = Path(options.cache or scratch).resolve()
        options.cache.mkdir(parents=True, exist_ok=True)
        for name in options.suites:
            cases, done = plan(name, options), {}
            with closing(Race(name, options, versions)) as race:
                # Workers keep one pattern at a time.
                for case in sorted(cases, key=lambda case: (case.input, case.size)):
                    left = len(cases) - len(done)
                    _progress(f"{name}, {left} cases to go: {case.row}", logged=left % 50 == 0)
                    done[case] = race.run(case)
            outcomes += filter(None, map(done.get, cases))
    _progress("")
    libraries = "; ".join(f"{name} {version}" for name, version in versions.items())
    notes = [_hardware(), f"Libraries: {libraries}. Seed: {options.seed}."]
    notes += ["Real inputs were skipped: there are none in `$SPARSA_DATA`."] * (not inputs.REAL)
    notes += ["This was a trial run, whose times mean little."] * options.toy
    return notes, outcomes


def _load(paths: list[Path]) -> tuple[list[str], list[Outcome]]:
    """Saved runs as one. A case that ran more than once comes from the last of them."""
    runs = [json.loads(path.read_text()) for path in paths]
    outcomes = [Outcome(**x | {"case": Case(**x["case"])}) for run in runs for x in run["outcomes"]]
    notes = dict.fromkeys(note for run in runs for note in run["notes"])
    return [*notes], [*{(x.suite, x.case): x for x in outcomes}.values()]


def main() -> int:
    options = parse(sys.argv[1:])
    notes, outcomes = _load(options.report) if options.report else _run(options)
    if not outcomes:
        sys.exit("No case meets these conditions")
    if options.json:
        options.json.write_text(json.dumps({"notes": notes, "outcomes": [*map(asdict, outcomes)]}))
    paragraphs = report.render(outcomes, options.summary, options.remarks)
    print(*paragraphs, "## Conditions", report.LEGEND, *notes, sep="\n\n")
    if options.chart:
        import_module("benchmarks.chart").draw(outcomes, options.chart)
    return int(any(x.failed for x in outcomes))


if __name__ == "__main__":
    sys.exit(main())
