"""Ctrl-C is answered within a second at every point of a long product."""

import collections
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

import sparsa
from sparsa import nn
from sparsa.backends.cpu.runtime import machine


def half_full(n):
    return sparsa.from_dense(np.random.default_rng(0).integers(0, 2, (n, n)).astype("f4"))


def overlapping(step, columns):
    """Operands whose 750 million products fall on 500 columns, `step` apart."""
    b = sparsa.random((2000, 500), 0.5, dtype="f4", rng=0)
    b = sparsa.csr(b.indptr, b.indices * step, b.values, (2000, columns))
    return sparsa.random((10_000, 2000), 0.15, dtype="f4", rng=1), b


def bands(rows, width):
    shapes = (rows, rows + width), (rows + width, rows + 20 * width)
    return [sparsa.diags([1.0] * width, range(width), shape=shape) for shape in shapes]


def rising():
    """Operands whose every product is the largest of its row so far."""
    return sparsa.from_dense(np.ones((400, 1))), sparsa.from_dense(np.arange(1.0, 100_001)[None])


def sampled(mask, x):
    return sparsa.matmul(x, x.T, mask=mask)


def attention(mask, x):
    return sparsa.nn.attention(x[None], x[None], x[None], mask)


def with_dense(width):
    return half_full(3000), np.ones((3000, width), "f4")


def gradient(function, x, weight):
    """That of the sum of `function(x, weight)` by `weight`."""
    import torch

    weight = torch.tensor(weight, requires_grad=True)
    function(x.with_values(torch.from_numpy(x.values)), weight).values.sum().backward()
    return weight.grad.numpy()


def sites(count, channels, taps):
    """A line of sites and a kernel."""
    x = sparsa.from_dense(np.ones((1, count, channels), "f4"), sparse_ndim=2)
    return x, np.ones((taps, channels, channels), "f4").T


def factors():
    a = sparsa.random((300, 300, 300), 0.1, dtype="f4", rng=0)
    return a, *np.ones((2, 300, 4096), "f4")


def enormous_row(degree, columns=5_000_000):
    """One row, and an operand with `degree` entries in each row. They make 80 million products."""
    n, band = 80_000_000 // degree, columns // degree
    indices = np.random.default_rng(0).integers(0, band, (n, degree), dtype="i4")
    indices += np.arange(degree, dtype="i4") * band
    b = sparsa.csr(
        np.arange(n + 1) * degree, indices.ravel(), np.ones(n * degree, "f4"), (n, columns)
    )
    return sparsa.from_dense(np.ones((1, n), "f4")), b


def masked(a, b):
    return sparsa.matmul(a, b, mask=sparsa.eye(a.shape[0], b.shape[1], k=1))


def transposed(x, b):
    """A product with a transpose that has not been built."""
    return sparsa.csr(b.indptr, b.indices, b.values, b.shape).mT @ x


def tall(*width):
    b = enormous_row(8)[1]
    return np.ones((b.shape[0], *width), "f4"), b


def top(k):
    return lambda a, b: sparsa.matmul_topk(a, b, k)


# The file whose kernels do the work, the operation, and its operands.
PRODUCTS = {
    "SpMM": ("spmm", sparsa.matmul, lambda: with_dense(8192)),
    "SDDMM": ("sddmm", sampled, lambda: with_dense(4096)),
    "gustavson": ("gustavson", sparsa.matmul, lambda: overlapping(4001, 2_000_000)),
    "one_phase": ("one_phase", sparsa.matmul, lambda: overlapping(31, 16_000)),
    "bitmask": ("bitmask", sparsa.matmul, lambda: overlapping(1, 100_000)),
    "dense panel": ("spmm", sparsa.matmul, lambda: (half_full(4000),) * 2),
    "banded": ("banded", sparsa.matmul, lambda: bands(20_000, 500)),
    "masked": ("masked", lambda a: sparsa.matmul(a, a, mask=a), lambda: [half_full(2000)]),
    "top 10": ("topk", top(10), lambda: overlapping(31, 16_000)),
    "top 5000": ("topk", top(5000), rising),
    "attention": ("attention", attention, lambda: with_dense(2048)),
    "max": ("spmm_extreme", lambda *x: nn.aggregate(*x, "max"), lambda: with_dense(1024)),
    "linear": ("linear", lambda a, x: nn.linear(x.T, a), lambda: with_dense(8192)),
    "MTTKRP": ("mttkrp", lambda *x: sparsa.einsum("ijk,jr,kr->ir", *x), factors),
    "convolution": ("convolution", nn.submanifold_conv, lambda: sites(50_000, 256, 27)),
    # In the rest, a single item of a kernel takes long.
    "convolution of one block": ("convolution", nn.submanifold_conv, lambda: sites(256, 1536, 31)),
    "gradient of a convolution": (
        "convolution",
        lambda *x: gradient(nn.submanifold_conv, *x),
        lambda: sites(32_000, 1024, 1),
    ),
    "one run of shifted rows": ("banded", sparsa.matmul, lambda: bands(250, 3000)),
    "one row, gustavson": ("gustavson", sparsa.matmul, lambda: enormous_row(8000)),
    "one row, one_phase": ("one_phase", sparsa.matmul, lambda: enormous_row(80, 400_000)),
    "one row, masked": ("masked", masked, lambda: enormous_row(8)),
    "one row, top 10": ("topk", top(10), lambda: enormous_row(8)),
    "one row, top million": ("topk", top(10**6), lambda: enormous_row(8)),
    "transposed times a vector": ("spmv_transposed", transposed, tall),
    "transposing for SpMM": ("counting_sort", transposed, lambda: tall(2)),
}


def clock():
    """This thread's time outside the system, which neither load nor slow page faults move."""
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_utime


def watched(call, interrupt_in=None):
    """The result of `call`, and for how long at a time each file kept signals waiting.

    The second signal in the file `interrupt_in` raises what Ctrl-C does, with the time.
    """
    waits, last = collections.defaultdict(list), clock()

    def note(_, frame):
        nonlocal last
        path, now = Path(frame.f_code.co_filename), clock()
        name = path.stem if "kernels" in path.parts[-3:] else "elsewhere"
        waits[name].append(now - last)
        last = now
        if name == interrupt_in and len(waits[name]) == 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt(now)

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
    if name == "bitmask" and not machine.AVX512:
        pytest.skip("this method needs AVX-512")
    file, operation, build = PRODUCTS[name]
    operands = build()
    expected = operation(*operands)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        watched(lambda: operation(*operands), interrupt_in=file)
    leaving = clock() - interrupt.value.args[0]  # the workers must stop too
    result, waits = watched(lambda: operation(*operands))
    longest = max(map(max, waits.values()))
    print(
        f"{name}: at most {longest:.3f} + {leaving:.3f} s of {sum(map(sum, waits.values())):.2f} s"
    )
    assert longest + leaving < 1
    # On a fast machine, a kernel that never looked for signals might pass the line above.
    assert max(*waits[file], leaving) < sum(waits[file]) / 3
    if sparsa.is_sparse(result):
        assert result.pattern == expected.pattern
        result, expected = result.values, expected.values
    assert np.array_equal(result, expected)
