"""Each declaration agrees with its kernel: in shapes, derivatives, batching and composition."""

import numpy as np
import pytest
from cases import cases

import sparsa
from sparsa.dense import devices
from sparsa.primitives.backend import Backend
from sparsa.primitives.declaration import DECLARATIONS, Call
from sparsa.primitives.layouts import Layout


def each_case(condition):
    chosen = [(DECLARATIONS[name], given) for name, given in cases()]
    chosen = [case for case in chosen if condition(case[0])]
    names = [declaration.name for declaration, _ in chosen]
    return pytest.mark.parametrize(("declaration", "arguments"), chosen, ids=names)


def as_call(declaration, arguments):
    arguments, places = declaration.bind(arguments)
    operands = [arguments[k] for k in places]
    return Call(declaration, arguments, places, operands), operands


def like(arrays, rng):
    return [rng.standard_normal(x.shape) for x in arrays]


def assert_close(found, expected):
    for x, y in zip(found, expected, strict=True):
        if isinstance(x, Layout):
            assert_close((x.indptr, x.indices), (y.indptr, y.indices))
        elif x is None or y is None:
            assert x is y
        else:
            assert x.shape == y.shape
            np.testing.assert_allclose(x, y, rtol=1e-6, atol=1e-7)


def test_the_protocol_lists_the_primitives_and_each_is_declared_in_full():
    listed = {name for name in vars(Backend) if not name.startswith("_")}
    assert listed == {name for name, d in DECLARATIONS.items() if d.composition is None}
    for declaration in map(DECLARATIONS.get, listed):
        assert declaration.contract and callable(getattr(devices.backend(), declaration.name))
        if declaration.operands:
            assert declaration.results and declaration.derivative.forward


def test_every_fusion_and_every_primitive_with_operands_has_a_case():
    due = {name for name, d in DECLARATIONS.items() if d.operands or d.composition}
    assert {name for name, _ in cases()} == due


@each_case(lambda d: d.composition and hasattr(devices.backend(), d.name))
def test_a_kernel_gives_what_the_composition_does(declaration, arguments):
    call, operands = as_call(declaration, arguments)
    sparsa.set_num_threads(1)  # which `spmm_transposed` needs
    try:
        assert_close(call.run(*operands), call.compose(*operands))
    finally:
        sparsa.set_num_threads(None)


@each_case(lambda d: d.results)
def test_the_results_have_the_declared_shapes(declaration, arguments):
    call, operands = as_call(declaration, arguments)
    assert tuple((y.shape, y.dtype) for y in call.run(*operands)) == call.results


@each_case(lambda d: d.derivative)
def test_the_derivatives_match_finite_differences(declaration, arguments):
    call, operands = as_call(declaration, arguments)
    rng, step = np.random.default_rng(1), 1e-6
    results, tangents = call.run(*operands), like(operands, rng)
    ahead, behind = (
        call.run(*[x + sign * step * t for x, t in zip(operands, tangents, strict=True)])[0]
        for sign in (1, -1)
    )
    slope, gradients = (ahead - behind) / (2 * step), like(results, rng)
    if declaration.derivative.forward:
        assert_close(call.forward(tangents, operands, results)[:1], [slope])
    found = call.reverse([True] * len(operands), gradients, call.kept(operands, results))
    assert [x.shape for x in found] == [x.shape for x in operands]
    assert sum(map(np.vdot, found, tangents)) == pytest.approx(np.vdot(gradients[0], slope), 1e-5)


@each_case(lambda d: d.batching)
def test_a_batching_rule_gives_what_a_loop_does(declaration, arguments):
    call, operands = as_call(declaration, arguments)
    rng, taken = np.random.default_rng(2), 0
    for number in range(1, 2 ** len(operands)):
        flags = [bool(number >> k & 1) for k in range(len(operands))]
        pairs = list(zip(operands, flags, strict=True))
        samples = [[x * rng.random() if flag else x for x, flag in pairs] for _ in range(3)]
        stacked = [
            np.stack(xs) if flag else xs[0]
            for xs, flag in zip(zip(*samples, strict=True), flags, strict=True)
        ]
        expected = np.stack([call.run(*sample)[0] for sample in samples])
        if declaration.overwrites:
            stacked = [*map(np.array, stacked)]
        if (found := call.batched(flags, stacked)) is not NotImplemented:
            assert_close(found, [expected])
            taken += 1
    assert taken
