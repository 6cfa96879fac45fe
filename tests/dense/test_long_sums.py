"""Sums of a million terms in single or half precision, wherever one can arise."""

import numpy as np
import pytest
import torch
from oracle import small_numbers

import sparsa
from sparsa import nn

N, TENTH = 1_000_000, np.float32(0.1)
ONE = sparsa.eye(1, dtype="f4")


def ones(*shape):
    return np.ones(shape, "f4")


def tenths(*shape):
    return np.full(shape, TENTH)


def row(*dense_shape):
    return sparsa.csr([0, N], np.arange(N), tenths(N, *dense_shape), (1, N, *dense_shape))


def column(*dense_shape):
    return sparsa.coo([np.arange(N), np.zeros(N, int)], ones(N, *dense_shape), (N, 1, *dense_shape))


def sites():
    return sparsa.coo([np.zeros(N, int), np.arange(N)], tenths(N, 2), (1, N, 2))


def block(values):
    return sparsa.coo([[0]], values[None], (1, *values.shape))


def slope(function, *shape):
    """The gradient at ones of this shape, where each element of the result weighs a tenth."""
    x = torch.ones(shape, requires_grad=True)
    y = function(x)
    y = y.values if sparsa.is_sparse(y) else y
    return torch.autograd.grad(y, x, torch.full_like(y, 0.1))[0]


def shared_bias(bias):
    """Each of many heads passes the gradient of its one result on to the first bias."""
    q, v = torch.zeros(N, 1, 1), torch.tensor([[4.0], [0]]).expand(N, 2, 1)
    mask = sparsa.asarray(ones(1, 2))
    both = mask.with_values(torch.cat([bias, torch.ones(1)]))
    return nn.attention(q, torch.zeros(N, 2, 1), v, mask, bias=both)


def logit_of_wide_heads():
    found = nn.attention(
        tenths(1, 1, N),
        ones(1, 2, N) * np.float32([[1], [0]]),
        np.float32([[[1], [0]]]),
        sparsa.asarray(ones(1, 2)),
        scale=1 / N,
    )
    return np.log(found / (1 - found)) * N


def centre_of_slopes():
    slopes = tenths(1, N) * (np.arange(N) > 0)
    return sparsa.softmax_grad(row() * (10 / N), slopes).values[0] * -N * N


ZEROS = np.zeros(N, int)
SUMS = {
    "vector": lambda: row() @ ones(N),
    "matrix": lambda: row() @ ones(N, 7),
    "transposed vector": lambda: column().T @ tenths(N),
    "transposed matrix": lambda: column().T @ tenths(N, 7),
    "sparse": lambda: row() @ column(),
    "transposed sparse": lambda: column().T @ row().T,
    "filled": lambda: (sparsa.zeros((1, N), "f4") + TENTH) @ ones(N, 2),
    "masked": lambda: sparsa.matmul(row(), column(), mask=ONE),
    "top k": lambda: sparsa.matmul_topk(row(), column(), 1),
    "sampled": lambda: sparsa.matmul(tenths(1, N), ones(N, 1), mask=ONE),
    "sampled by three": lambda: sparsa.einsum(
        "ijk,ir,jr,kr->ijk", ONE[None], tenths(1, N), ones(1, N), ones(1, N)
    ),
    "mttkrp": lambda: sparsa.einsum("ijk,jr,kr->ir", row()[..., None], ones(N, 2), ones(1, 2)),
    "mttkrp's factor": lambda: slope(
        lambda x: sparsa.einsum("ijk,jr,kr->ir", column()[..., None], x, ones(1, 2)), 1, 2
    ),
    "dense operand alone": lambda: sparsa.einsum("ij,kl->l", ONE, tenths(N, 2)),
    "dense axis and sparse": lambda: sparsa.tensordot(
        sparsa.coo([[0], [0]], tenths(1, N)), ones(1, N, 2)
    ),
    "dense axis": lambda: block(tenths(N)) @ ones(N, 2),
    "dense axis by vector": lambda: block(tenths(N)) @ ones(N),
    "dense axis's weight": lambda: slope(lambda x: sites() * 10 @ x, 2, 2),
    "dense axis's values": lambda: slope(lambda x: block(x) @ ones(2, N), 2),
    "dense axis summed": lambda: block(tenths(N, 2)).sum(axis=1),
    "blocks": lambda: sparsa.einsum("iab,ibc->iac", block(tenths(2, N)), block(ones(N, 2))),
    "vdot": lambda: sparsa.vdot(row(), column().T),
    "values of a product": lambda: slope(lambda x: ONE.with_values(x) @ ones(1, N), 1),
    "values of a sparse product": lambda: slope(lambda x: column() @ ONE.with_values(x), 1),
    "heads": lambda: nn.aggregate(row(2), ones(N, 2, 2)),
    "hub of a sum": lambda: slope(lambda x: nn.aggregate(column(), x), 1, 2),
    "hub of a maximum": lambda: slope(lambda x: nn.aggregate(column(), x, "max"), 1, 2),
    "hub of heads": lambda: slope(lambda x: nn.aggregate(column(2), x, "min"), 1, 2, 2),
    "weight of a maximum": lambda: slope(
        lambda x: nn.aggregate(ONE.with_values(x), ones(1, N), "max"), 1
    ),
    "edge scores": lambda: slope(lambda x: nn.edge_scores(column(), ones(N, 2), x), 1, 2),
    "attention": lambda: (
        N * nn.attention(ones(1, 1, 2), ones(1, N, 2), tenths(1, N, 2), row().pattern)
    ),
    "attention's values": lambda: slope(
        lambda x: nn.attention(ones(1, N, 2), ones(1, 1, 2), x, column().pattern), 1, 1, 2
    ),
    "attention's bias": lambda: slope(shared_bias, 1),
    "attention's logits": logit_of_wide_heads,
    "softmax of heads": lambda: sparsa.softmax(row(2), axis=1).values[0] ** -1 / 10,
    "softmax of columns": lambda: sparsa.softmax(column(), axis=0).values[0] ** -1 / 10,
    "softmax's gradient": centre_of_slopes,
    "linear": lambda: nn.linear(ones(2, N), row()),
    "linear's input": lambda: slope(lambda x: nn.linear(x, column()), 2, 1),
    "linear's weight": lambda: slope(lambda x: nn.linear(ones(N, 1), ONE.with_values(x)), 1),
    "linear's bias": lambda: slope(lambda x: nn.linear(ones(N, 1), ONE, x), 1),
    "convolution": lambda: nn.conv(sparsa.coo([[0], [0]], tenths(1, N)), ones(2, N, 1)),
    "convolution's weight": lambda: slope(lambda x: nn.conv(sites() * 10, x), 2, 2, 1),
    "convolution's bias": lambda: slope(lambda x: nn.conv(sites(), ones(2, 2, 1), x), 2),
    "pooling": lambda: nn.avg_pool(sites(), N) * N,
    "upsampling": lambda: slope(lambda x: nn.upsample(sparsa.coo([[0], [0]], x), N), 1, 2),
    "upsampling of channels": lambda: slope(lambda x: nn.upsample(block(x), [1, N]), 1),
    "normalisation's bias": lambda: slope(lambda x: nn.batch_norm(sites(), None, x), 2),
    "repeated rows": lambda: slope(lambda x: ONE.with_values(x)[ZEROS], 1),
    "repeated columns": lambda: slope(lambda x: ONE.with_values(x)[:, ZEROS], 1),
    "repeated channels": lambda: slope(lambda x: block(x)[:, ZEROS], 1),
    "repeated elements": lambda: slope(lambda x: block(x)[ZEROS, :, ZEROS], 2, 1),
    "repeat": lambda: slope(lambda x: sparsa.repeat(block(x), N, axis=1), 2),
    "repeat by counts": lambda: slope(lambda x: sparsa.repeat(block(x), [N, N + 1], axis=1), 2),
    "broadcast": lambda: slope(lambda x: sparsa.broadcast_to(ONE.with_values(x), (N, 1)), 1),
    "scaling": lambda: slope(lambda x: column() * x, 1, 1),
    "scaling by a view": lambda: slope(
        lambda x: sparsa.coo([np.arange(N), ZEROS, ZEROS], ones(N), (N, 1100, 1000)) * x.T,
        1000,
        1100,
    )[0, 0],
}


@pytest.mark.parametrize("name", SUMS)
def test_a_million_tenths(name):
    found = sparsa.to_dense(SUMS[name]())
    assert str(found.dtype).endswith("float32")
    np.testing.assert_allclose(found, N / 10, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_top_k_of_a_long_row_ranks_the_rounded_sums(dtype):
    """The long sum in column 0 is just below the one term in column 1, and ties with column 2."""
    a = row().with_values(np.full(N, 0.001, dtype))
    a.values[0], b = 1, np.zeros((N, 3), dtype)
    b[1:, 0], b[0] = 1, [0, 1005, (N - 1) * float(a.values[1])]
    b = sparsa.asarray(b)
    np.testing.assert_array_equal(sparsa.matmul_topk(a, b, 1).to_dense(), [[0, 1005, 0]])
    assert sparsa.matmul_topk(a, b, 2).indices.tolist() == [0, 1]
    assert sparsa.matmul_topk(a, b, 3, threshold=b[0, 2]).indices.tolist() == [1]


def test_half_precision_is_summed_in_single():
    x = torch.ones(1, dtype=torch.bfloat16, requires_grad=True)
    block(x)[:, ZEROS[:4096]].values.sum().backward()
    assert x.grad == 4096
    found = sparsa.einsum("ij,kl->l", ONE.astype("f2"), np.ones((4096, 2), "f2"))
    assert sparsa.to_dense(found).tolist() == [4096] * 2


@pytest.mark.parametrize("shape", [(20_001, 3, 2), (2, 3, 20_001), (2, 40_001, 3)])
def test_a_dense_product_that_is_cut_up_is_the_product(shape):
    rng = np.random.default_rng(0)
    x, y = (torch.tensor(small_numbers(rng, s, "f4")) for s in (shape[:2], shape[1:]))
    leaves = x.requires_grad_(), y.requires_grad_()
    found, expected = (sparsa.coo([np.arange(len(x))], x) @ y).values, x @ y
    assert torch.equal(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), leaves) for z in (found, expected)))
