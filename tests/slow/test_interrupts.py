"""Ctrl-C is answered within a second at every point of a long product."""

import collections
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import sparsa
from sparsa.backends.cpu.runtime import machine


def half_full(n):
    return sparsa.from_dense(np.random.default_rng(0).integers(0, 2, (n, n)).astype("f4"))


def overlapping(step, columns):
    """Operands whose 750 million products fall on 500 columns, `step` apart."""
    b = sparsa.random((2000, 500), 0.5, dtype="f4", rng=0)
    b = sparsa.csr(b.indptr, b.indices * step, b.values, (2000, columns))
    return sparsa.random((10_000, 2000), 0.15, dtype="f4", rng=1), b


def band(rows):
    return sparsa.diags([1.0] * 500, range(500), shape=(rows, rows + 500))


def rising():
    """Operands whose every product is the largest of its row so far."""
    return sparsa.from_dense(np.ones((400, 1))), sparsa.from_dense(np.arange(1.0, 100_001)[None])


def sampled(mask, x):
    return sparsa.matmul(x, x.T, mask=mask)


def attention(mask, x):
    return sparsa.nn.attention(x[None], x[None], x[None], mask)


def with_dense(width):
    return half_full(3000), np.ones((3000, width), "f4")


# The file whose kernels do the work, the operation, and its operands.
PRODUCTS = {
    "SpMM": ("spmm", sparsa.matmul, lambda: with_dense(8192)),
    "SDDMM": ("masked", sampled, lambda: with_dense(4096)),
    "scattered": ("scattered", sparsa.matmul, lambda: overlapping(4001, 2_000_000)),
    "nearby": ("nearby", sparsa.matmul, lambda: overlapping(31, 16_000)),
    "clustered": ("clustered", sparsa.matmul, lambda: overlapping(1, 100_000)),
    "crowded": ("spmm", sparsa.matmul, lambda: (half_full(4000),) * 2),
    "shifted": ("shifted", sparsa.matmul, lambda: (band(20_000), band(20_500))),
    "top 10": ("topk", lambda a, b: sparsa.matmul_topk(a, b, 10), lambda: overlapping(31, 16_000)),
    "top 5000": ("topk", lambda a, b: sparsa.matmul_topk(a, b, 5000), rising),
    "attention": ("attending", attention, lambda: with_dense(2048)),
}


def watched(call, interrupt_in=None):
    """The result of `call`, and for how long at a time each file kept signals waiting.

    That is measured on this thread's own clock, which a busy machine does not move.
    """
    waits, last = collections.defaultdict(list), time.thread_time()

    def note(_, frame):
        nonlocal last
        name, now = Path(frame.f_code.co_filename).stem, time.thread_time()
        waits[name].append(now - last)
        last = now
        if name == interrupt_in and len(waits[name]) == 2:
            os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        return call(), waits
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.fixture
def two_threads():
    """The same on every machine, as more would finish a product in a single round."""
    sparsa.set_num_threads(2)
    yield
    sparsa.set_num_threads(None)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("name", PRODUCTS)
def test_ctrl_c_is_answered_and_leaves_nothing_wrong(name):
    if name == "clustered" and not machine.AVX512:
        pytest.skip("this method needs AVX-512")
    file, operation, build = PRODUCTS[name]
    operands = build()
    expected = operation(*operands)
    with pytest.raises(KeyboardInterrupt):
        watched(lambda: operation(*operands), interrupt_in=file)
    result, waits = watched(lambda: operation(*operands))
    longest = max(map(max, waits.values()))
    print(f"{name}: at most {longest:.3f} s of {sum(map(sum, waits.values())):.2f} s")
    assert longest < 1
    # On a fast machine, a kernel that never looked for signals might pass the line above.
    assert max(waits[file]) < sum(waits[file]) / 3
    if sparsa.is_sparse(result):
        assert result.pattern == expected.pattern
        result, expected = result.values, expected.values
    assert np.array_equal(result, expected)
