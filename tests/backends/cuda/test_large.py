"""Large and skewed inputs. The interpreter runs the same tests at a toy size."""

import functools

import numpy as np
import pytest
import torch
from devices import moved

import sparsa
from sparsa import nn
from sparsa.dense.devices import EMULATED

ROWS, ENTRIES, WIDTH = (24, 90, 5) if EMULATED else (200_000, 3_000_000, 100)


@functools.cache
def operands(dtype):
    """A power-law graph with one full row and one full column, a uniform one, and features."""
    rng = np.random.default_rng(0)
    ends = (ROWS * rng.random((2, ENTRIES)) ** 3).astype(int)
    every, hub = np.arange(ROWS), np.full(ROWS, 7)
    pattern = sparsa.Pattern(np.hstack([ends, [hub, every], [every, hub]]), (ROWS, ROWS))
    a = sparsa.SparseTensor(pattern, rng.uniform(0.5, 1, pattern.nnz).astype(dtype))
    b = sparsa.random((ROWS, ROWS), nnz=3 * ROWS, dtype=dtype, rng=rng)
    return a, b, rng.uniform(0, 0.2, (ROWS, WIDTH)).astype(dtype)


OPERATIONS = {
    "spmv": lambda a, b, x: a @ x[:, 0] + a.mT @ x[:, 1],
    "spmm": lambda a, b, x: a @ x,
    "transposed spmm": lambda a, b, x: a.mT @ x,
    "ragged spmm": lambda a, b, x: sparsa.stack([b, a]) @ x[:, :3],
    "sddmm": lambda a, b, x: sparsa.matmul(x, x.T, mask=a),
    "spgemm": lambda a, b, x: a @ b,
    "masked spgemm": lambda a, b, x: sparsa.matmul(a, a, mask=b),
    "add": lambda a, b, x: a + b.mT,
    "sums": lambda a, b, x: a.sum(0) + a.max(1) + a.sum(),
    "softmax": lambda a, b, x: sparsa.softmax_grad(sparsa.softmax(a), b) + sparsa.softmax(a, 0),
    "max": lambda a, b, x: nn.aggregate(a, x, "max"),
    "attention": lambda a, b, x: nn.attention(x, x, x, a, bias=a),
    "minibatch": lambda a, b, x: a[np.arange(0, ROWS, 7)][:, np.arange(ROWS)[::-3]],
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_results_are_the_cpus_and_the_same_bits_each_time(name, dtype):
    function, given = OPERATIONS[name], operands(dtype)
    due, there = function(*given), [*map(moved, given)]
    first, second = function(*there), function(*there)
    if sparsa.is_sparse(due):
        assert first.pattern._on_device(None) == due.pattern
        due, first, second = due.values, first.values, second.values
    assert torch.equal(first, second)
    np.testing.assert_allclose(first.cpu(), due, 1e-4 if dtype == "float32" else 1e-11, 1e-9)


@pytest.mark.parametrize("name", ["spmm", "sddmm", "max", "attention"])
def test_gradients_follow_the_cpus_results_and_repeat(name):
    a, b, x = operands("float64")
    there, step = (moved(a), moved(b)), 1e-7 * np.random.default_rng(1).standard_normal(x.shape)

    def loss(a, b, x):
        result = OPERATIONS[name](a, b, x)
        return ((result.values if sparsa.is_sparse(result) else result) ** 2).sum()

    features = moved(x).requires_grad_()
    first, second = (torch.autograd.grad(loss(*there, features), features)[0] for _ in range(2))
    assert torch.equal(first, second)
    change = (loss(a, b, x + step) - loss(a, b, x - step)) / 2
    np.testing.assert_allclose(np.vdot(first.cpu().numpy(), step), change, 1e-3)


@pytest.mark.skipif(EMULATED, reason="needs CUDA's allocator")
@pytest.mark.parametrize("name", ["spmm", "transposed spmm", "sddmm", "spgemm", "attention"])
def test_peak_memory_is_at_most_twice_inputs_plus_output(name):
    there = [moved(x.copy()) for x in operands("float32")]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = OPERATIONS[name](*there)
    peak = torch.cuda.max_memory_allocated() - before
    assert peak <= 2 * (sum(x.nbytes for x in there) + result.nbytes)


@pytest.mark.skipif(EMULATED, reason="needs 5 GB on a device")
def test_a_dense_operand_of_more_than_2_31_elements():
    n = 2**25 + 5
    x = torch.zeros(n, 64, dtype=torch.float16, device="cuda")
    x[-1] = 1
    a = moved(sparsa.coo([[0, 0, 1], [0, n - 1, n - 1]], np.float16([1, 2, 3]), (2, n)))
    assert (a @ x).tolist() == [[2] * 64, [3] * 64]
    assert sparsa.matmul(x[-2:], x.T, mask=a).values.tolist() == [0, 0, 64]
    assert nn.attention(x[:2], x, x, a).tolist() == [[0.5] * 64, [1] * 64]
