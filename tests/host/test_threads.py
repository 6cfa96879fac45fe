"""The thread team: how large it is, and that it survives whatever else the process does."""

import importlib.util
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import dense, make, small_numbers
from processes import run

import sparsa

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
needs_affinity = pytest.mark.skipif(
    not hasattr(os, "sched_setaffinity"), reason="there is no CPU affinity here"
)

# `check` is large enough for several threads.
PRELUDE = """
    import os, signal, threading
    import numpy as np
    import sparsa
    from processes import in_a_child

    rng = np.random.default_rng(0)
    full = rng.integers(0, 3, (500, 500)).astype(float)
    x = rng.integers(0, 3, (500, 7)).astype(float)
    a, expected = sparsa.from_dense(full), np.einsum("ij,jk", full, x)

    def check():
        return np.array_equal(a @ x, expected)
"""


@pytest.fixture(autouse=True)
def default_threads(monkeypatch):
    monkeypatch.delenv("SPARSA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    sparsa.set_num_threads(None)
    yield
    sparsa.set_num_threads(None)


def threads_under(monkeypatch, **environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    sparsa.set_num_threads(None)
    return sparsa.get_num_threads()


@pytest.mark.parametrize(("setting", "count"), [("1", 1), ("1,4", 1), ("9999", 0), ("many", 0)])
def test_omp_num_threads_can_only_lower_the_count(monkeypatch, setting, count):
    default = sparsa.get_num_threads()
    assert threads_under(monkeypatch, OMP_NUM_THREADS=setting) == (count or default)


def test_the_more_specific_setting_wins(monkeypatch):
    assert threads_under(monkeypatch, SPARSA_NUM_THREADS="5", OMP_NUM_THREADS="1") == 5
    sparsa.set_num_threads(3)
    assert sparsa.get_num_threads() == 3


@pytest.mark.parametrize("setting", ["0", "-1", "two"])
def test_a_bad_setting_is_named(monkeypatch, setting):
    with pytest.raises(ValueError, match=f"SPARSA_NUM_THREADS is '{setting}'"):
        threads_under(monkeypatch, SPARSA_NUM_THREADS=setting)


@needs_affinity
def test_affinity_limits_the_threads_that_start():
    script = """
        import psutil
        for count in (None, 3):
            sparsa.set_num_threads(count)
            before = psutil.Process().num_threads()
            print(check(), sparsa.get_num_threads(), psutil.Process().num_threads() - before)
    """
    pinned = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run(pinned, PRELUDE, script).splitlines() == ["True 1 0", "True 3 2"]


OPERATIONS = {
    "times a vector": lambda a, x: a @ x[:, 0],
    "times a matrix": lambda a, x: a @ x,
    "sampled product": lambda a, x: sparsa.matmul(x, x.T, mask=a).values,
    "sparse product": lambda a, x: (a @ a).values,
    "masked sparse product": lambda a, x: sparsa.matmul(a, a, mask=a).values,
    "add": lambda a, x: (a + a.mT).values,
    "softmax": lambda a, x: sparsa.softmax(a).values,
    "softmax_grad": lambda a, x: sparsa.softmax_grad(a, a.mT, 0).values,
    "duplicates": lambda a, x: sparsa.coo(a.coords // 8, a.values).values,
}
# These may give each thread sums of its own, and so depend on how many there are.
TRANSPOSED = {
    "transposed times a vector": lambda a, x: a.mT @ x[:, 0],
    "transposed times a matrix": lambda a, x: a.mT @ x,
}


def bits(operation, threads):
    """The result on a new pattern, and twice more on the same one."""
    sparsa.set_num_threads(threads)
    a, x = sparsa.random((1000, 1000), 0.05, rng=0), np.random.default_rng(0).random((1000, 7))
    return {operation(a, x).tobytes() for _ in range(3)}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_the_thread_count_changes_no_bit(operation):
    assert len(bits(operation, 1) | bits(operation, 2) | bits(operation, 5)) == 1


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("operation", TRANSPOSED.values(), ids=TRANSPOSED)
def test_a_transposed_product_repeats_its_bits(operation, threads):
    assert len(bits(operation, threads) | bits(operation, threads)) == 1


def test_many_python_threads_share_new_patterns():
    sparsa.set_num_threads(3)
    rng = np.random.default_rng(0)
    source, x = make(rng, (400, 400), density=0.1), small_numbers(rng, (400, 64), "f8")
    full = dense(source)
    calls = [
        (lambda a: a @ x, full @ x),
        (lambda a: a.mT @ x, full.T @ x),
        (lambda a: x[:, 0] @ a, x[:, 0] @ full),
        (lambda a: (a @ a.mT).to_dense(), full @ full.T),
        (lambda a: (a + a.mT).to_dense(), full + full.T),
    ]
    with ThreadPoolExecutor(8) as pool:
        for _ in range(10):
            a = sparsa.coo(source.coords, source.values, source.shape)
            started = [(pool.submit(call, a), expected) for call, expected in calls * 3]
            for future, expected in started:
                np.testing.assert_array_equal(future.result(), expected)


@needs_fork
def test_a_forked_child_and_its_own_child_compute():
    script = "print(check(), in_a_child(lambda: check() and in_a_child(check)), check())"
    assert run(PRELUDE, script, SPARSA_NUM_THREADS=3) == "True True True"


@needs_fork
def test_fork_while_another_thread_computes():
    script = """
        import psutil
        results, done = [check()], threading.Event()

        def compute():
            while not done.is_set():
                results.append(check())

        def check_on_new_workers():
            return check() and psutil.Process().num_threads() >= 3

        thread = threading.Thread(target=compute)
        thread.start()
        children = [in_a_child(check_on_new_workers) for _ in range(20)]
        done.set()
        thread.join()
        print(all(children), all(results))
    """
    assert run(PRELUDE, script, SPARSA_NUM_THREADS=3) == "True True"


@needs_fork
def test_fork_while_another_thread_makes_its_first_call(tmp_path):
    script = """
        import os, signal, threading, time
        import sparsa

        def check():
            return sparsa.coo([[1, 0]], [1.0, 2.0]).values.tolist() == [2, 1]

        thread = threading.Thread(target=check)
        thread.start()
        children = []
        for _ in range(3):
            time.sleep(0.1)
            if not (child := os.fork()):
                signal.alarm(30)
                os._exit(0 if check() else 1)
            children.append(child)
        print([os.waitpid(child, 0)[1] for child in children])
    """
    assert run(script, SPARSA_CACHE_DIR=tmp_path) == "[0, 0, 0]"


def test_the_process_ends_while_a_daemon_thread_computes():
    script = """
        def compute():
            while check():
                running.set()

        running = threading.Event()
        threading.Thread(target=compute, daemon=True).start()
        print(running.wait(30))
    """
    assert run(PRELUDE, script, SPARSA_NUM_THREADS=3) == "True"


@needs_fork
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_pytorch_in_the_same_process():
    script = """
        dense = lambda: np.array_equal(torch.tensor(full) @ torch.tensor(x), expected)
        print(all(dense() and check() for _ in range(10)), torch.get_num_threads())
        loader = torch.utils.data.DataLoader(
            range(4), num_workers=2, collate_fn=lambda _: check(), multiprocessing_context="fork"
        )
        print(all(loader), check())
    """
    output = run("import torch; torch.set_num_threads(2)", PRELUDE, script, SPARSA_NUM_THREADS=3)
    assert output.splitlines() == ["True 2", "True True"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no interval timer here")
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_long_product_part_way(threads):
    # The handler interrupts once it sees output. If signals waited for the whole product, it
    # would be complete by then.
    script = """
        big, wide = sparsa.from_dense(np.ones((4000, 1000))), np.ones((1000, 2048))
        out = np.zeros((4000, 2048))

        def interrupt(*_):
            if out[::100, 0].any():
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        try:
            sparsa.matmul(big, wide, out=out)
        except KeyboardInterrupt:
            print(out.any(), out.all(), check())
    """
    assert run(PRELUDE, script, SPARSA_NUM_THREADS=threads) == "True False True"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no interval timer here")
def test_ctrl_c_stops_a_single_long_row():
    # Signals that waited for the kernel to return would be handled once in it, or twice.
    script = """
        n, seen = 6000, 0
        ones = sparsa.from_dense(np.ones((n, 10_000), "i1"))
        row, mask = sparsa.from_dense(np.ones((1, n), "i1")), ones[:1]

        def interrupt(_, frame):
            global seen
            seen += frame.f_code.co_name == "masked_spgemm"
            if seen == 4:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        before = sparsa.matmul(row, ones, mask=mask).values
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        try:
            sparsa.matmul(row, ones, mask=mask)
        except KeyboardInterrupt:
            print((sparsa.matmul(row, ones, mask=mask).values == before).all(), check())
    """
    assert run(PRELUDE, script, SPARSA_NUM_THREADS=1) == "True True"


@needs_fork
@pytest.mark.parametrize("theirs", [1, 2, 5])
def test_pytorch_values_run_on_its_threads_or_ours_in_any_thread_and_after_fork(theirs):
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        import torch
        torch.set_num_threads({theirs})
        b, y = a.astype(torch.float64), torch.from_numpy(x)

        def right(_=None):
            return bool(((b @ y).numpy() == expected).all())

        assert right() and all(ThreadPoolExecutor(3).map(right, range(30)))
        if not (child := os.fork()):
            os._exit(not right())
        print(os.waitpid(child, 0)[1])
    """
    assert run(PRELUDE, script, SPARSA_NUM_THREADS=2) == "0"


@needs_affinity
def test_workers_that_blas_crowds_out_give_the_same_bits_and_stay_nice():
    code = """
        import os
        import numpy as np
        import sparsa

        os.nice(3)
        a = sparsa.random((40_000, 40_000), 3e-4, rng=0)
        x = np.ones(40_000)
        expected = a @ x
        for _ in range(300):
            x @ x
            assert np.array_equal(a @ x, expected)
        newest = max(map(int, os.listdir("/proc/self/task")))
        print(os.getpriority(os.PRIO_PROCESS, newest) == os.getpriority(os.PRIO_PROCESS, 0))
    """
    assert run(code) == "True"
