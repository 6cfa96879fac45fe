"""The process in which one library runs: `python -m benchmarks.training.worker LIBRARY FOLDER`.

It answers each JSON line of its input with another.
"""

import json
import os
import sys
import tracemalloc
from collections.abc import Callable
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch

from benchmarks import timing
from benchmarks.check import fingerprint
from benchmarks.store import Store
from benchmarks.training.steps import STEPS, Step

BUDGET_SECONDS = 0.05


def _peak_bytes(step: Step, release_memory: Callable[[], object]) -> int:
    """The peak of NumPy's allocations plus that of PyTorch's, which need not coincide."""
    release_memory()
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        step()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return peak + max(accumulate(event.nbytes() for event in events))


def main(name: str, folder: str) -> None:
    # Whatever a library prints must stay out of the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    library, store = import_module(f"{__package__}.with_{name}"), Store(Path(folder))
    print(json.dumps({"version": torch.__version__}), file=replies)
    steps: dict[str, Step] = {}

    def answer(request: str, *arguments: Any) -> Any:
        if request == "time":
            step, rival = steps[arguments[0]], arguments[1]
            return timing.median_time(lambda: timing.time_calls(step, ()), rival, BUDGET_SECONDS)
        if request == "memory":
            return _peak_bytes(steps[arguments[0]], library.release_memory)
        kind, pattern = arguments[0], store.pattern(arguments[1])
        steps.clear()
        for label, formulation in library.FORMULATIONS[kind].items():
            if pattern.nnz <= formulation.max_nnz:
                steps[label] = STEPS[kind](formulation.layer, pattern)
        return {
            label: [fingerprint(x.numpy()).projection.tolist() for x in step()]
            for label, step in steps.items()
        }

    for line in sys.stdin:
        print(json.dumps(answer(*json.loads(line))), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
