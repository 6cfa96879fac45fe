"""Races sparsa against other sparse libraries: `python -m benchmarks --help`.

To race a new operation, add a row to `operations.OPERATIONS` and a row to `FORMS` in each file of
`libraries/` whose library offers it.
"""
