"""Races sparsa against other sparse libraries: `python -m benchmarks --help`.

To race a new operation, add a row to `operations.OPERATIONS` and a row to `FORMS` in each file of
`libraries/` whose library offers it. One with several results, such as a training step's loss and
gradients, returns them as `operands.Outputs` from its reference and from each formulation. One that
reads or writes a file takes an `operands.File`, and a writer returns the path. A new peer is a file
in `libraries/` and a name in `PEERS`; a new table of operations is a row of `operations.GROUPS`.
"""

from sparsa.bench import timing as timing
