"""Every operation and its gradient, with the CPU back end and finite differences as oracles."""

import numpy as np
import pytest
import torch
from devices import assert_as_on_cpu, fetched, moved
from frameworks import OPERATIONS, Operation, assigned, prepared, real

import sparsa
from sparsa import nn

GRID, EDGES = (2, 4, 3, 2), (5, 6)
NEURAL = {
    "attention": real(
        lambda a, x, y: nn.attention(x, y, y * 2, abs(a)), EDGES, x=(2, 5, 3), y=(2, 6, 3)
    ),
    "attention with a bias": real(
        lambda a, x, y: nn.attention(x, y, y[..., :2], a > 0, bias=a),
        (2, 1, 2, 6),
        x=(2, 2, 2, 3),
        y=(2, 2, 6, 3),
    ),
    **{
        f"aggregate {kind}": real(
            lambda a, x, kind=kind: nn.aggregate(a, x, kind), (*EDGES, 2), x=(6, 2, 3), split=2
        )
        for kind in ("sum", "mean", "max", "min")
    },
    "edge_scores": real(nn.edge_scores, EDGES, x=(5, 2), y=(6, 2)),
    "linear": Operation(lambda a, x, y: nn.linear(x, a, y), EDGES, x=(2, 3, 6), y=(5,)),
    "conv": Operation(
        lambda a, x, y: nn.conv(a, x, y, stride=2, padding=1), GRID, x=(3, 2, 3, 2), y=(3,), split=3
    ),
    "submanifold": real(
        lambda a, x: nn.submanifold_conv(a, x, groups=2), GRID, x=(2, 1, 3, 3), split=3
    ),
    "conv_transpose": real(
        lambda a, x: nn.conv_transpose(a, x, stride=2), GRID, x=(2, 3, 2, 2), split=3
    ),
    "avg_pool": real(
        lambda a: nn.avg_pool(a, 2) + nn.avg_pool(a + 1, 2, count_include_pad=False), GRID, split=3
    ),
    "max_pool": real(lambda a: nn.max_pool(a, 3, stride=1, padding=1), GRID, split=3),
    "upsample": real(lambda a: nn.upsample(a, (2, 1.5)), GRID, split=3),
    "normalize": real(lambda a, x: nn.normalize(a, x, x * x, bias=x), GRID, x=(2,), split=3),
    "batch_norm": real(lambda a, x: nn.batch_norm(a, x, x), GRID, x=(2,), split=3),
    "pruning": real(
        lambda a, x: (
            nn.prune_magnitude(x, 0.5) + nn.prune_n_m(x, 1, 2) + nn.prune_blocks(x, 2, 0.5)
        ),
        x=(4, 4),
    ),
}
EVERY = OPERATIONS | NEURAL
COMPLEX = ["spmv", "spmm", "sddmm", "spgemm", "mttkrp", "prod", "var", "add", "conv"]
TWICE = [
    "spmm",
    "sddmm",
    "spgemm",
    "softmax",
    "prod",
    "mttkrp",
    "attention with a bias",
    "aggregate max",
    "conv",
]


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, "f8") for name in EVERY), *((name, "c16") for name in COMPLEX)]
)
def test_an_operation_and_its_gradient_stay_on_the_device(name, dtype, on_device_alone):
    function, arrays = prepared(EVERY[name], dtype)
    due, rng = function(*arrays), np.random.default_rng(1)
    weights = rng.standard_normal(due.shape).astype(due.dtype)
    tensors, pull = [moved(x).requires_grad_() for x in arrays], moved(np.asarray(weights))
    with on_device_alone():
        found = function(*tensors)
        slopes = torch.autograd.grad(found, tensors, pull, materialize_grads=True)
    np.testing.assert_allclose(fetched(found), due, 1e-12, 1e-12)
    for k, slope in enumerate(slopes):
        step = 1e-6 * rng.standard_normal(arrays[k].shape) * (1 + 1j if dtype == "c16" else 1)
        up, down = (function(*arrays[:k], arrays[k] + s, *arrays[k + 1 :]) for s in (step, -step))
        change = np.vdot(weights, up - down).real / 2
        np.testing.assert_allclose(np.vdot(fetched(slope), step).real, change, 1e-5, 1e-12)


@pytest.mark.parametrize("name", TWICE)
def test_second_derivatives(name):
    function, arrays = prepared(EVERY[name])
    tensors = [moved(x).requires_grad_() for x in arrays]
    assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)


INTEGERS = np.array([[0, -128, 3, 0], [5, 0, 0, -1], [0, 2, 127, 0], [-7, 0, 0, 1]])


def number(a):
    """2 as the library of `a` makes it by default, which is on the host."""
    return torch.tensor(2.0, dtype=a.dtype) if torch.is_tensor(a.values) else np.float64(2)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: assigned(a, (0, 0), number(a)),
        lambda a: assigned(a, 0, [1, 2, 3, 4]),
        lambda a: assigned(a, slice(1, 3), 5),
        lambda a: np.append(a, 3.0),
        lambda a: sparsa.to_dense(np.append(a, number(a))),
        lambda a: sparsa.to_dense(np.diff(a, prepend=number(a))),
        lambda a: sparsa.block([[a], [0.0, 0.0, 1.0, 0.0]]),
        lambda a: sparsa.outer(a, 2.0),
        lambda a: sparsa.diags([a.values, number(a)], [0, 1]),
        lambda a: nn.normalize(a, a.to_dense(), 4, number(a)),
        lambda a: sparsa.coo(a.coords, 1.0),
        lambda a: sparsa.csr(a.indptr, a.indices, 1.0, a.shape),
    ],
)
def test_numbers_on_the_host_join_a_tensor_on_the_device(function):
    assert_as_on_cpu(function, sparsa.asarray(INTEGERS, "f8"))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "u4", "u8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: sparsa.matmul(x, x),
        lambda x: sparsa.from_dense(x, sparse_ndim=1) @ x,
        lambda x: nn.prune_magnitude(x, 0.7),
        lambda x: nn.prune_n_m(x, 1, 2, axis=0),
        lambda x: nn.prune_blocks(x, 2, 0.5),
        lambda x: sparsa.from_dense(x, threshold=2),
        lambda x: np.isin(sparsa.asarray(x), [1, 3]),
    ],
)
def test_integers_that_pytorch_cannot_multiply_or_compare(function, dtype):
    assert_as_on_cpu(function, INTEGERS.astype(dtype))


def test_the_variance_of_booleans():
    assert_as_on_cpu(lambda a: a.var(1), sparsa.asarray(INTEGERS > 0))


def test_complex_numbers_are_looked_up():
    assert_as_on_cpu(lambda a: np.isin(a, [3j, 5], invert=True), sparsa.asarray(INTEGERS * 1j))


def test_blocks_are_exported_on_the_device(on_device_alone):
    a = moved(sparsa.asarray(INTEGERS, "f8"))
    with on_device_alone():
        back = sparsa.asarray(a.to_torch("bsr", blocksize=(2, 2)))
    assert back.to_dense().tolist() == INTEGERS.tolist()


def test_indices_and_keys_may_be_on_the_device(on_device_alone):
    rows, columns = moved(np.array([2, 0, 2, 1])), moved(np.array([1, 3, 1, 0]))
    values, indptr = moved(np.array([1.0, 2, 3, 4])), moved(np.array([0, 1, 1, 0, 3, 3]))
    with on_device_alone():
        a = sparsa.coo(torch.stack([rows, columns]), values)
        batch = sparsa.csr(indptr, columns, values, (2, 2, 4))
        picked, masked = a[rows - 3][:, columns], a[rows[:3] > 0]
        taken, places = sparsa.take(a, rows + 8, mode="wrap"), sparsa.argwhere(a)
        most, counted, back = (
            a.argmax(1),
            sparsa.count_nonzero(a),
            sparsa.asarray(a.to_torch("csr")),
        )
        a[rows, columns] = 7
    dense = np.array([[0, 0, 0, 2], [4, 0, 0, 0], [0, 4, 0, 0.0]])
    assert batch.to_dense().tolist() == [[[0, 1, 0, 0], [0] * 4], [[4, 3, 0, 2], [0] * 4]]
    assert picked.to_dense().tolist() == dense[[2, 0, 2, 1]][:, [1, 3, 1, 0]].tolist()
    assert masked.to_dense().tolist() == dense[[0, 2]].tolist()
    assert taken.to_dense().tolist() == [0, 0, 0, 4]
    assert places.tolist() == np.argwhere(dense).tolist()
    assert (most.tolist(), counted, back.to_dense().tolist()) == ([3, 0, 1], 3, dense.tolist())
    assert a.values.tolist() == [7, 7, 7]
    with pytest.raises(ValueError, match=r"coords\[1\]\[1\] is 3, but axis 1 has length 3"):
        sparsa.coo(torch.stack([rows, columns]), values, (3, 3))
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        a[columns]
