"""Neither sparsa nor PyTorch hangs in a forked child because of what the parent did."""

import importlib.util
import os
import sys

import pytest
from processes import run

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
needs_openmp = pytest.mark.skipif(
    sys.platform != "linux" or not importlib.util.find_spec("torch"),
    reason="needs PyTorch with GNU OpenMP",
)

# Only `dense` runs a parallel region of PyTorch's own.
TORCH = """
    import numpy as np, psutil, torch
    from processes import in_a_child
    torch.set_num_threads(2)
    n = 100_000
    big = torch.from_numpy(np.ones(n))

    def dense():
        return (big * 2).sum() == 2 * n

    def sparse():
        import sparsa
        return bool(((sparsa.eye(n).with_values(big) @ big).numpy() == 1).all())
"""


@needs_openmp
def test_a_child_that_imports_sparsa_only_after_its_parent_used_pytorch():
    script = "print(bool(dense()), in_a_child(lambda: sparse() and in_a_child(sparse)))"
    assert run(TORCH, script, SPARSA_NUM_THREADS=2) == "True True"


@needs_openmp
def test_pytorch_works_in_the_descendants_of_a_process_that_borrowed_its_threads():
    script = """
        def on_the_same_threads():
            assert sparse()
            before = psutil.Process().num_threads()
            return dense() and psutil.Process().num_threads() == before

        def both():
            return on_the_same_threads() and torch.get_num_threads() == 2

        print(sparse(), in_a_child(lambda: both() and in_a_child(both)))
        print(bool(both()), in_a_child(dense))
    """
    assert run(TORCH, script, SPARSA_NUM_THREADS=2).split() == ["True"] * 4


def test_a_fork_while_another_thread_imports_numba_or_compiles_with_it():
    script = """
        import os, threading
        import numpy as np
        import sparsa
        from processes import in_a_child, on_import

        begun, forking = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)

        def linger():
            begun.set()
            forking.wait()

        def fork_during(work):
            begun.clear(), forking.clear()
            thread = threading.Thread(target=work)
            thread.start()
            begun.wait()
            print(in_a_child(lambda: (sparsa.eye(3) @ np.ones(3)).sum() == 3))
            thread.join()

        with on_import("numba.core.types", linger):
            fork_during(lambda: __import__("numba"))

        import numba

        def stub():
            pass

        @numba.extending.overload(stub)
        def while_compiling():
            linger()
            return lambda: 1

        fork_during(numba.njit(lambda: stub()))
    """
    assert run(script).split() == ["True", "True"]


def test_a_fork_while_another_thread_derives_the_groups_of_entries():
    script = """
        import threading
        import numpy as np
        from processes import in_a_child
        from sparsa.primitives.layouts import Groups

        inside, forked = threading.Event(), threading.Event()

        class Stalled(Groups):
            def __init__(self):
                pass

            @property
            def indptr(self):
                inside.set()
                forked.wait()
                raise SystemExit

        threading.Thread(target=lambda: Stalled().ids).start()
        inside.wait()
        print(in_a_child(lambda: Groups(np.array([0, 2], "i4"), None, 2).ids.tolist() == [0, 0]))
        forked.set()
    """
    assert run(script) == "True"
