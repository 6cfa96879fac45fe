"""Small matrices with the structures that kernels choose routes by, and ways to compare routes."""

import numpy as np
from oracle import assert_same, small_numbers

import sparsa

SIDE = 66


def _diagonals(offsets):
    return np.isin(np.subtract.outer(range(SIDE), range(SIDE)), offsets)


def _stencil(rng):
    stored = _diagonals([-7, -1, 0, 1, 7])
    stored[38] = False
    return stored


def _mesh(rng):
    """Each node has from one to four unknowns, whose rows repeat their columns."""
    nodes = np.arange(SIDE).repeat(rng.integers(1, 5, SIDE))[:SIDE]
    return (rng.random((SIDE, SIDE)) < 0.15)[nodes][:, nodes]


def _hubs(rng):
    stored = rng.random((SIDE, SIDE)) < 0.02
    stored[[5, -1]] = stored[:, 40] = True
    return stored


def _one_row(rng):
    stored = np.zeros((SIDE, SIDE), bool)
    stored[20, 2:] = True
    return stored


STRUCTURES = {
    "stencil": _stencil,
    "band": lambda rng: _diagonals(range(-4, 5)),
    "mesh": _mesh,
    "clusters": lambda rng: np.kron(rng.random((11, 11)) < 0.2, np.ones((6, 6), bool)),
    "hubs": _hubs,
    "graph": lambda rng: rng.random((SIDE, SIDE)) < 0.04,
    "crowded": lambda rng: rng.random((SIDE, SIDE)) < 0.7,
    "hollow": lambda rng: (rng.random((SIDE, SIDE)) < 0.06) & (rng.random((SIDE, 1)) < 0.1),
    "one row": _one_row,
    "empty": lambda rng: np.zeros((SIDE, SIDE), bool),
}


def structured(name, dtype, dense_shape=(), seed=0):
    """A matrix of small whole numbers, on a new pattern that has made no plans yet."""
    coords = np.argwhere(STRUCTURES[name](np.random.default_rng(0))).T
    values = small_numbers(np.random.default_rng(seed), (coords.shape[1], *dense_shape), dtype)
    return sparsa.coo(coords, values, (SIDE, SIDE, *dense_shape))


def assert_alike(found, expected, rtol=None):
    """Two results have the same type, dtype and values, and if sparse the same pattern and fill."""
    assert type(found) is type(expected)
    if sparsa.is_sparse(expected):
        assert found.shape == expected.shape
        assert_same(found.coords, expected.coords)
        assert_same(found.fill_value, expected.fill_value, rtol=rtol)
        found, expected = found.values, expected.values
    assert_same(found, expected, rtol=rtol)


def results_of(monkeypatch, module, name):
    """A list that gets the result of each call of `module.name` from now on."""
    function, results = getattr(module, name), []

    def recorded(*args):
        results.append(result := function(*args))
        return result

    monkeypatch.setattr(module, name, recorded)
    return results
