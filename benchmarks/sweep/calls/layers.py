"""`sparsa.nn` and `sparsa.torch`."""

from benchmarks.sweep.call import Call

CALLS: list[Call] = []
