"""Products."""

from functools import partial

from benchmarks.sweep.call import BOUNDED, MATRICES, SAME, Call
from benchmarks.sweep.idioms import in_order  # noqa: F401

_looped = partial(Call, fresh=False)

CALLS = [
    _looped("a @ v", scipy=SAME, torch=SAME, jax=SAME, on=BOUNDED),
    _looped("a @ x", scipy=SAME, torch=SAME, jax=SAME, on=MATRICES),
    Call("a @ r", scipy="in_order(a @ r)", torch=SAME, on=("matrix", "batch"), max_entries=500_000),
]
