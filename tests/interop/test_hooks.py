"""Importing sparsa breaks no library, whatever its release lacks and whichever comes first."""

import importlib.util
import os

import pytest
from processes import run

from sparsa.interop import hooks

pytestmark = pytest.mark.skipif(
    not all(importlib.util.find_spec(name) for name in ("torch", "jax", "distributed")),
    reason="needs PyTorch, JAX and Dask",
)

PRELUDE = """
    import functools, sys
    import numpy as np, wrapt

    def remove(library, *names):
        '''Take names from a library as soon as it is imported, before sparsa's hook runs.'''
        def hook(module):
            for name in names:
                *path, last = name.split(".")
                delattr(functools.reduce(getattr, path, module), last)
        wrapt.register_post_import_hook(hook, library)

    def is_refused(use, cause):
        try:
            use()
        except RuntimeError as error:
            return "tensors cannot be used" in str(error) and cause in str(error)
        return False
"""


def test_every_hook_is_installed_in_the_releases_that_are_tested():
    for hook in hooks.HOOKS:
        importlib.import_module(hook.library)
    assert hooks.failures == {}


def test_every_hook_is_installed_when_sparsa_is_imported_first():
    script = """
        import importlib
        from sparsa.interop import hooks
        for hook in hooks.HOOKS:
            importlib.import_module(hook.library)
        print(hooks.failures)
    """
    assert run(script) == "{}"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_pytorch_without_a_private_name():
    script = """
        import torch, torch._dynamo
        from processes import in_a_child
        from torch.utils.data import DataLoader

        def check(library, name, use):
            collate = vars(torch.utils.data._utils.collate)
            before = collate.copy()
            remove(library, name)
            import sparsa
            collate.update(before)  # as if renamed, so that PyTorch's own code finds it
            a, w = sparsa.eye(3, dtype="f4"), torch.nn.Parameter(torch.ones(3))
            optimiser = torch.optim.SGD([w], 0.5)
            (w * 1).sum().backward()
            optimiser.step()
            assert w.tolist() == [0.5] * 3
            assert next(iter(DataLoader([a, a], 2, collate_fn=sparsa.stack))).shape == (2, 3, 3)
            return is_refused(lambda: use(a), name.rpartition(".")[2])

        compiled = torch.compile(lambda a: a.values * 2, backend="eager")
        for case in [
            ("torch._dynamo", "eval_frame.set_code_exec_strategy", compiled),
            ("torch._dynamo", "trace_rules.add", compiled),
            (
                "torch",
                "utils.data._utils.collate.default_collate_fn_map",
                lambda a: list(DataLoader([a, a], 2)),
            ),
        ]:
            print(in_a_child(lambda: check(*case)))
    """
    assert run(PRELUDE, script).split() == ["True"] * 3


@pytest.mark.parametrize(
    ("order", "name"),
    [("sparsa, jax", "tree_util.register_pytree_node"), ("jax, sparsa", "custom_jvp")],
)
def test_a_jax_without_a_name(order, name):
    script = f"""
        remove("jax", {name!r})
        import {order}
        a, cause = sparsa.eye(3), {name.rpartition(".")[2]!r}
        print(jax.jit(lambda x: x * 2)(1.5), is_refused(lambda: jax.jit(lambda b: 1)(a), cause))
        if hasattr(jax.tree_util, "register_pytree_node"):
            assert is_refused(lambda: jax.tree.leaves([a]), cause)
    """
    assert run(PRELUDE, script) == "3.0 True"


@pytest.mark.parametrize("order", ["sparsa, dask.array as da", "dask.array as da, sparsa"])
def test_dask_with_query_planning(order):
    script = f"""
        import {order}
        a = sparsa.eye(4)
        print(da.ones(6, chunks=2).sum().compute(), a.shape)
        for use in (lambda: sparsa.dask.from_tensor(a), lambda: da.from_array(a, chunks=2)):
            print(is_refused(use, "query-planning"))
    """
    output = run(PRELUDE, script, DASK_ARRAY__QUERY_PLANNING=True)
    assert output.splitlines() == ["6.0 (4, 4)", "True", "True"]


def test_a_dask_and_a_distributed_without_some_names():
    script = """
        remove("dask", "base.normalize_token")
        remove("distributed.shuffle", "rechunk_p2p")
        import dask.array as da, distributed, distributed.shuffle
        sys.modules["dask.task_spec"] = None  # which old releases lack
        import sparsa
        from distributed.protocol import deserialize, serialize

        a = sparsa.eye(4)
        print(len(sparsa.interop.hooks.failures), da.ones(6, chunks=2).sum().compute())
        print(deserialize(*serialize(a)).values, da.from_array(a, chunks=2).compute().values)
        try:
            sparsa.dask.load
        except ImportError as error:
            print(error)
    """
    failed, values, error = run(PRELUDE, script).splitlines()
    assert (failed, values) == ("2 6.0", "[1. 1. 1. 1.] [1. 1. 1. 1.]")
    assert error.startswith("sparsa.dask does not work with this dask 20")
    assert "dask.task_spec" in error and error.endswith('pip install ".[dask]"')


def test_importing_sparsa_while_another_thread_imports_a_library():
    script = """
        import threading
        from processes import on_import, until_it_waits_for_a_module
        begun, main = threading.Event(), threading.get_ident()

        def linger():
            begun.set()
            until_it_waits_for_a_module(main)

        with on_import("jax._src.core", linger):
            threading.Thread(target=__import__, args=["jax"]).start()
            begun.wait()
            import sparsa, jax
        print(*jax.tree.leaves(sparsa.eye(2)))
    """
    assert run(PRELUDE, script) == "[1. 1.]"
