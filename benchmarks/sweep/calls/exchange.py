"""Other libraries, files, pictures, Dask and the command."""

from benchmarks.sweep.call import Call

CALLS: list[Call] = []
