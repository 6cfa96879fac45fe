"""Elementwise operations and reductions."""

from functools import partial

from benchmarks.sweep.call import BOUNDED, NUMBERS, SAME, Call

_looped = partial(Call, fresh=False)

CALLS = [
    _looped("a * 2", scipy=SAME, torch=SAME, jax=SAME, dtypes=NUMBERS),
    Call("a + b", scipy=SAME, torch=SAME),
    _looped("xp.sum(a, axis=-1)", scipy="a.sum(axis=-1)", torch="a.sum(-1)", on=BOUNDED),
]
