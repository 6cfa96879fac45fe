"""The process in which one library runs: `python -m benchmarks.training.worker LIBRARY FOLDER`."""

import sys
import tracemalloc
from collections.abc import Callable
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch

from benchmarks import duel
from benchmarks.check import fingerprint
from benchmarks.processes import serve, take_output
from benchmarks.store import Store
from benchmarks.training.steps import STEPS, Step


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
    replies = take_output()
    library, store = import_module(f"{__package__}.with_{name}"), Store(Path(folder))
    steps: dict[str, Step] = {}

    def prepare(kind: str, source: str) -> dict[str, Any]:
        pattern = store.pattern(source)
        steps.clear()
        for label, formulation in library.FORMULATIONS[kind].items():
            if pattern.nnz <= formulation.max_nnz:
                steps[label] = STEPS[kind](formulation.layer, pattern)
        return {
            label: [fingerprint(x.numpy()).projection.tolist() for x in step()]
            for label, step in steps.items()
        }

    serve(
        replies,
        {"version": torch.__version__},
        prepare=prepare,
        time=lambda label, rival: duel.time_step(steps[label], rival),
        memory=lambda label: _peak_bytes(steps[label], library.release_memory),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
