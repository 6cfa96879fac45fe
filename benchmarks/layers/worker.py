"""The process in which one library runs: `python -m benchmarks.layers.worker LIBRARY`.

It answers each JSON line of its input with another.
"""

import json
import os
import sys
from functools import partial
from importlib import import_module

from benchmarks import timing
from benchmarks.check import fingerprint
from benchmarks.layers.cases import TABLES, Form

BUDGET_SECONDS = 0.1
COMPARED = 4096  # about how many numbers of each array's projection are sent


def _projections(form: Form) -> list[list[float]]:
    if not form.checked:
        return []
    out, x, weight, *rest = (result.detach() for result in form.step())
    found = (
        fingerprint(z.numpy()).projection for z in (out, x, form.weight_gradient(weight), *rest)
    )
    return [z[:: len(z) // COMPARED + 1].tolist() for z in found]


def main(name: str) -> None:
    # Whatever a library prints must stay out of the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    library = import_module(f"{__package__}.with_{name}")
    print(json.dumps({"version": library.VERSION}), file=replies)
    forms: dict[str, Form] = {}
    for request in map(json.loads, sys.stdin):
        if "time" in request:
            sample = partial(timing.time_calls, forms[request["time"]].step, ())
            print(
                json.dumps(timing.median_time(sample, request["rival"], BUDGET_SECONDS)),
                file=replies,
            )
            continue
        forms = library.forms(TABLES[request["table"]][request["row"]])
        print(
            json.dumps({label: _projections(form) for label, form in forms.items()}), file=replies
        )


if __name__ == "__main__":
    main(sys.argv[1])
