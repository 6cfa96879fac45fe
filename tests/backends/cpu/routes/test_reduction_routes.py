"""The routes of reductions: by group and by key, in pieces, and to dense and sparse results."""

import functools

import numpy as np
import pytest
import scipy.special
from comparing import assert_every_route, matrices
from oracle import assert_same, dense
from structures import SIDE, structured

import sparsa

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


@pytest.mark.parametrize("dense_shape", [(), (19,)], ids=str)
@pytest.mark.parametrize("name", ["sum", "max", "var", "argmin", "prod", "nansum", "logsumexp"])
def test_reductions_by_group_and_by_key(name, dense_shape):
    def operands(structure):
        a = structured(structure, "f8", dense_shape)
        return [np.sign(a) if name == "prod" else a]

    reference = scipy.special.logsumexp if name == "logsumexp" else getattr(np, name)
    for structure in ("hubs", "one row", "band", "hollow"):
        for axis in (0, 1, None):
            assert_every_route(
                functools.partial(getattr(sparsa, name), axis=axis),
                functools.partial(operands, structure),
                lambda a, axis=axis: reference(dense(a), axis=axis),
                rtol=1e-12,
            )


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_reduction_to_a_tensor(axis):
    for structure in ("hubs", "hollow", "crowded"):
        assert_every_route(
            lambda a, b, g: a.reshape(6, 11, SIDE).sum(axis), functools.partial(matrices, structure)
        )


@pytest.mark.parametrize("keepdims", [False, True])
def test_a_second_reduction_uses_the_plans_of_the_first(keepdims):
    a = structured("graph", "f8")
    for function in (np.sum, np.max, np.var):
        found = function(a, axis=0, keepdims=keepdims)
        assert_same(found, function(dense(a), axis=0, keepdims=keepdims), rtol=1e-12)
