"""Every threshold is used, is read in one way, and has a lower value for the tests of routes."""

import ast

from thresholds import DEFAULTS, IN_FORCE, LOWERED, imported_by_name, mix, source_nodes

from sparsa import tuning


def test_every_threshold_has_a_lower_value():
    assert LOWERED.keys() == DEFAULTS.keys()
    assert [name for name in DEFAULTS if not LOWERED[name] < DEFAULTS[name]] == []


def test_a_threshold_is_read_either_by_name_or_at_each_call():
    """Otherwise a test that changes it would leave a kernel and its caller in disagreement."""
    attributes = (node for node in source_nodes() if isinstance(node, ast.Attribute))
    at_each_call = {node.attr for node in attributes if getattr(node.value, "id", "") == "tuning"}
    assert at_each_call & imported_by_name() == set()
    assert at_each_call | imported_by_name() == DEFAULTS.keys()


def test_no_kernel_reads_a_threshold_that_a_test_may_change():
    """The compile cache would keep the changed value under the key of the usual one."""
    functions = [node for node in source_nodes() if isinstance(node, ast.FunctionDef)]
    kernels = [function for function in functions if ": Buffer" in ast.unparse(function.args)]
    assert kernels
    assert [kernel.name for kernel in kernels if "tuning." in ast.unparse(kernel)] == []


def test_the_lower_values_are_in_force_when_asked_for_and_only_then():
    assert {name: getattr(tuning, name) for name in DEFAULTS} == (LOWERED if IN_FORCE else DEFAULTS)


def test_a_mix_lowers_some_thresholds_and_leaves_others():
    lowered = [frozenset(mix(number).items() & LOWERED.items()) for number in range(4)]
    assert len(set(lowered)) == 4
    assert all(1 / 3 < len(some) / len(lowered[0]) < 2 / 3 for some in lowered[1:])
