"""Race the CUDA back end against torch.sparse and CuPy and print a Markdown report.

The exit status is 1 if a peer fails, or its result differs from sparsa's.
"""

import argparse
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.gpu.cases import TARGETS, cases
from benchmarks.markdown import factor, table
from sparsa.bench.timing import duration
from sparsa.dense import devices

BANDWIDTH = 3e12  # bytes per second, of an H100
BUDGET_SECONDS = 0.005  # for each of a formulation's rounds


def seconds(call: Callable[[], Any], count: int) -> float:
    """The mean time of `count` calls in a row, by CUDA events."""
    if devices.EMULATED:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start
    first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    first.record()
    for _ in range(count):
        call()
    last.record()
    last.synchronize()
    return first.elapsed_time(last) / 1000 / count


def median_seconds(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The formulations take turns, so that a slow spell of the host slows them all."""
    counts = {name: int(BUDGET_SECONDS / seconds(call, 1)) + 1 for name, call in calls.items()}
    turns = [{name: seconds(calls[name], n) for name, n in counts.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in calls}


def with_peak(call: Callable[[], Any]) -> tuple[Any, int | None]:
    """The result, and the most device memory that the call held at once."""
    if devices.EMULATED:
        return call(), None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return call(), torch.cuda.max_memory_allocated() - before


def fault_of(call: Callable[[], Any], result: torch.Tensor) -> str | None:
    """Why `call` cannot be raced, if it cannot. One such peer must not cost the whole report."""
    try:
        found = torch.from_dlpack(call())
    except (RuntimeError, MemoryError) as error:
        return f"fails: {error}"
    tolerance = 3e-2 if result.dtype is torch.bfloat16 else 1e-3
    same = found.shape == result.shape and torch.allclose(found, result, tolerance, 1e-5)
    return None if same else "differs"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--toy", action="store_true", help="tiny inputs, to try the script")
    parser.add_argument("--match", default="", help="a regular expression for the cases to run")
    options = parser.parse_args()
    toy = options.toy
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    device = devices.cuda("devices").as_device("cuda", "benchmarks.gpu")
    rows, ratios, status = [], {}, 0
    for case in cases(device, toy):
        if not re.search(options.match, f"{case.operation} {case.label}"):
            continue
        result, peak = with_peak(case.calls["sparsa"])
        calls = {}
        for name, call in case.calls.items():
            if fault := fault_of(call, result):
                print(f"{case.operation} {case.label}: {name} {fault}", file=sys.stderr)
                status = 1
            else:
                calls[name] = call
        times = median_seconds(calls, 1 if toy else 9)
        own = times.pop("sparsa")
        if times:
            peer = min(times, key=times.__getitem__)
            moved = case.inputs + result.nbytes + 4 * len(result) * case.indexed
            ratios.setdefault(case.operation, []).append(ratio := times[peer] / own)
            speed = f"{moved / own / 1e9:,.0f} GB/s ({moved / own / BANDWIDTH:.0%})"
            race = duration(own), peer, duration(times[peer]), factor(ratio)
            rows.append([case.operation, case.label, *race, speed, factor(peak and peak / moved)])
            print(*rows[-1], sep=", ", file=sys.stderr)

    hardware = (
        "Triton's interpreter, whose times mean nothing"
        if devices.EMULATED
        else torch.cuda.get_device_name()
    )
    print(f"On {hardware}, with PyTorch {torch.__version__}. Moved: inputs plus output, each once,")
    print("beside 3 TB/s. Memory: the first call's peak over inputs plus output.\n")
    header = "Operation", "Case", "sparsa", "Fastest peer", "Its time", "Ratio", "Moved", "Memory"
    print(table(header, sorted(rows, key=lambda row: [*ratios].index(row[0]))), end="\n\n")
    summary = [
        [name, *map(factor, (TARGETS.get(name), statistics.geometric_mean(found), min(found)))]
        for name, found in ratios.items()
    ]
    print(table(["Operation", "Target", "Geometric mean", "Worst"], summary))
    return status


if __name__ == "__main__":
    sys.exit(main())
