"""Running one call by several routes. The tests in this folder need `make test-routes`.

Values are small whole numbers, so the order of a sum does not matter.
"""

import numpy as np
from oracle import assert_same, densified, small_numbers
from structures import assert_alike, structured
from thresholds import mix, tuned, unmixed

NEVER = 2**60
SETTINGS = [unmixed(), *map(mix, range(4))]


def numbers(shape, dtype, seed=2):
    return small_numbers(np.random.default_rng(seed), shape, dtype)


def assert_every_route(function, operands, reference=None, settings=SETTINGS, rtol=None):
    """Under each of the `settings`, `function` of new `operands()` is what it is under the first,
    and that is what it gives on dense arrays, or else what `reference` gives on the operands.
    """
    expected = reference(*operands()) if reference else function(*densified(operands()))
    results = []
    for values in settings:
        with tuned(**values):
            results.append(function(*operands()))
    assert_same(results[0], expected, rtol=rtol)
    for result in results[1:]:
        assert_alike(result, results[0], rtol)


def matrices(structure, dtype="f4", dense_shape=()):
    """Operands: two matrices of this structure, and a graph."""
    return (
        structured(structure, dtype, dense_shape),
        structured(structure, dtype, dense_shape, seed=1),
        structured("graph", dtype, dense_shape, seed=3),
    )
