"""Time every public name against SciPy, PyTorch and JAX, or against the memory's bandwidth.

By default each call runs at three sizes and under a few sampled conditions. Naming any condition
runs the combinations named instead. The exit status is 1 if sparsa fails a case.
"""

import argparse
import re
import secrets
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks import machine, runner
from benchmarks.inputs import real_inputs
from benchmarks.markdown import duration, table
from benchmarks.processes import process_time
from benchmarks.sweep import cases, coverage, report, structures
from benchmarks.sweep.call import COMMAND, DTYPES, INTERFACES
from benchmarks.sweep.calls import AREA_OF, AREAS, CALLS
from benchmarks.sweep.cases import Case
from benchmarks.sweep.measure import DIFFERS, Bench, bandwidth
from benchmarks.sweep.run import Run

LEAST_CALL = "a * 2"
CONDITIONS = ("structure", "size", "dtype", "interface", "order", "width", "threads", "cpu")


def _parse(real: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    add("--area", nargs="+", choices=AREAS, default=AREAS)
    add("--match", default="", metavar="REGEX", help="only the calls that contain this")
    add("--structure", nargs="+", choices=[*structures.GENERATED, *real])
    add("--dtype", nargs="+", choices=DTYPES)
    add("--interface", nargs="+", choices=INTERFACES + COMMAND)
    add("--order", nargs="+", choices=sorted(set(cases.ORDERS)))
    add("--cpu", nargs="+", choices=sorted(set(cases.CPUS)))
    for name in ("size", "width", "threads"):
        add(f"--{name}", nargs="+", type=int)
    add("--samples", type=int, default=3, help="sampled cases for each call")
    add("--no-ladder", action="store_true", help="leave out the three fixed sizes")
    add("--seed", type=int, help="of the inputs and the sample; by default a new one")
    add("--tuning", action="store_true", help="leave out the held-out matrices")
    add("--alone", action="store_true", help="run no peer")
    add("--warm", action="store_true", help="only compile what the cases need, and show failures")
    add("--cold", action="store_true", help="time first calls, each with no compiled code")
    add("--cache", type=Path, metavar="DIR", help="keep the generated patterns here")
    add("--json", type=Path, metavar="FILE", help="save every measurement")
    add("--peers-from", type=Run.load, metavar="FILE", help="reuse the peers' saved times")
    add("--report", type=Run.load, metavar="FILE", help="measure nothing, and report on this")
    add("--worst", type=int, metavar="N", help="list only the N worst cases")
    add("--summary", action="store_true", help="add the means under each condition, and growth")
    add("--remarks", action="store_true", help="say why a peer's spelling did not count")
    return parser.parse_args()


def _is_chosen(code: str, options: argparse.Namespace) -> bool:
    return code in CALLS and AREA_OF[code] in options.area and bool(re.search(options.match, code))


def _plan(options: argparse.Namespace, real: list[str]) -> list[Case]:
    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    runner.progress(f"seed {seed}")
    named = {name: values for name in CONDITIONS if (values := getattr(options, name))}
    plan: list[Case] = []
    for call in (call for code, call in CALLS.items() if _is_chosen(code, options)):
        if named or options.cold:
            plan += cases.crossed(call, seed, real, named)
        else:
            plan += [] if options.no_ladder else cases.ladder(call, seed)
            plan += islice(cases.sampled(call, seed, real), options.samples)
    # Workers keep one pattern at a time.
    return sorted(dict.fromkeys(plan), key=lambda case: (case.structure, case.size))


def _least_call(bench: Bench, interface: str) -> float:
    if interface in COMMAND:
        return process_time("import scipy.io")
    outcome = bench.measure(Case(LEAST_CALL, "matrix", cases.SMALL, "float64", interface))
    assert outcome and outcome.peer_time, outcome
    return outcome.peer_time


def _sweep(options: argparse.Namespace, plan: list[Case], folder: Path) -> Run:
    earlier, timed = options.peers_from, not (options.warm or options.cold)
    run = replace(earlier, outcomes={}) if earlier else Run(machine.describe(), 0)
    run.bandwidth = run.bandwidth or (bandwidth() if timed else 0)
    with closing(Bench(folder)) as bench:
        for done, case in enumerate(plan):
            if sys.stderr.isatty() or (done and not done % 200):
                runner.progress(f"{len(plan) - done} cases to go: {case.code}")
            known = earlier and earlier.outcomes.get(case)
            if not timed:
                outcome = bench.warm(case) if options.warm else bench.cold(case)
            elif (outcome := bench.measure(case, not (options.alone or known))) and known:
                peers = {name: x for name, x in vars(known).items() if name.startswith("peer")}
                outcome = replace(outcome, **peers)
            if outcome:
                run.outcomes[case] = outcome
            if timed and case.interface not in run.least:
                run.least[case.interface] = _least_call(bench, case.interface)
        run.versions |= bench.versions
    runner.progress("")
    return run


def main() -> int:
    matrices = [source for source in real_inputs() if source.ndim == 2]
    options = _parse([source.name for source in matrices])
    if not (run := options.report):
        whole = options.area is AREAS and not options.match
        if whole and (missing := coverage.uncovered(CALLS)):
            sys.exit(f"No call in benchmarks/sweep/calls uses {', '.join(missing)}")
        real = [source.name for source in matrices if not (options.tuning and source.held_out)]
        if not (plan := _plan(options, real)):
            sys.exit("No call matches, or none of those allows the conditions named")
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.cache or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            run = _sweep(options, plan, folder)
    if options.json:
        run.save(options.json)
    run.outcomes = {case: x for case, x in run.outcomes.items() if _is_chosen(case.code, options)}
    if options.cold:
        times = sorted((x.time, case.code) for case, x in run.outcomes.items() if x.time)[::-1]
        print(table(("Call", "Cold"), [(code, duration(t)) for t, code in times[: options.worst]]))
    elif not options.warm:
        print(report.render(run, options.worst, options.summary))
    differing = [line for line in report.remarks(run) if options.remarks or DIFFERS in line]
    print("", *differing, *(failures := report.failures(run)), sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
