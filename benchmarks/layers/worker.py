"""The process in which one library runs: `python -m benchmarks.layers.worker LIBRARY`."""

import sys
from importlib import import_module

from benchmarks import duel
from benchmarks.check import fingerprint
from benchmarks.layers.cases import TABLES, Form
from benchmarks.processes import serve, take_output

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
    replies = take_output()
    library = import_module(f"{__package__}.with_{name}")
    forms: dict[str, Form] = {}

    def prepare(table: str, row: int) -> dict[str, list[list[float]]]:
        forms.clear()
        forms.update(library.forms(TABLES[table][row]))
        return {label: _projections(form) for label, form in forms.items()}

    serve(
        replies,
        {"version": library.VERSION},
        prepare=prepare,
        time=lambda label, rival: duel.time_step(forms[label].step, rival),
    )


if __name__ == "__main__":
    main(sys.argv[1])
