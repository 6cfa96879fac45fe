"""Building, converting, reshaping and indexing."""

from benchmarks.sweep.call import SAME, Call
from benchmarks.sweep.idioms import in_order  # noqa: F401

CALLS = [
    Call("xp.swapaxes(a, 0, 1)", scipy="in_order(a.T)", torch="a.transpose(0, 1).coalesce()"),
    Call("a[rows]", scipy=SAME, torch="a.index_select(0, rows).coalesce()", whole=False),
]
