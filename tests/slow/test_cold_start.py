"""Signals, forks and other threads at every moment of a first import and a first compilation."""

import os
import signal

import pytest
from processes import finish, start

# `check` is large enough to start workers, and runs several kinds of kernel.
PRELUDE = """
    import os, signal, threading, time
    import numpy as np
    import sparsa

    full = np.random.default_rng(0).integers(0, 3, (300, 300)).astype(float)
    expected = np.einsum("ij,jk", full, full[:, :7])

    def check():
        a = sparsa.from_dense(full)
        return np.array_equal(a @ full[:, :7], expected) and (a + a).sum() == 2 * full.sum()
"""


def output_of(script, **environment):
    return finish(start(PRELUDE, script, SPARSA_NUM_THREADS=3, **environment), patience=600)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no interval timer here")
@pytest.mark.parametrize("cold", [True, False], ids=["compiling", "from the cache"])
def test_ctrl_c_again_and_again_until_the_first_operations_end(tmp_path, cold):
    script = """
        import psutil
        before, interrupts, delay = psutil.Process().num_threads(), 0, 1e-5
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        while True:
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                right = check()
                signal.setitimer(signal.ITIMER_REAL, 0)
                break
            except KeyboardInterrupt:
                interrupts, delay = interrupts + 1, delay * 1.02
        print(right, interrupts > 10, psutil.Process().num_threads() - before)
        thread = threading.Thread(target=lambda: print(sparsa.eye(9, dtype="f4").max()))
        thread.start()  # it would wait for any lock that an interrupt had left held
    """
    cache = {"SPARSA_CACHE_DIR": tmp_path} if cold else {}
    assert output_of(script, **cache).splitlines() == ["True True 2", "1.0"]


@pytest.mark.parametrize("delay", [-0.2, -0.05, 0, 0.02, 0.1, 0.3, 0.6])
def test_another_thread_imports_numba_and_compiles_with_it(tmp_path, delay):
    script = f"""
        from concurrent.futures import ThreadPoolExecutor

        def own_use():
            time.sleep(max(0, {delay}))
            import numba
            return numba.njit(lambda x: x.sum())(np.ones(3))

        theirs = ThreadPoolExecutor().submit(own_use)
        time.sleep(max(0, -{delay}))
        print(check(), theirs.result(), check())
    """
    assert output_of(script, SPARSA_CACHE_DIR=tmp_path) == "True 3.0 True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_forks_from_two_threads_while_a_third_compiles(tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from processes import in_a_child

        def fork_until_done():
            children = [in_a_child(check)]
            while not first.done():
                children.append(in_a_child(check))
            return all(children)

        with ThreadPoolExecutor(3) as pool:
            first = pool.submit(check)
            forking = [pool.submit(fork_until_done) for _ in range(2)]
        print(first.result(), *[future.result() for future in forking])
    """
    assert output_of(script, SPARSA_CACHE_DIR=tmp_path) == "True True True"
