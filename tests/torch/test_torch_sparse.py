"""Exchange with torch.sparse."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from oracle import DTYPES, assert_same, dense, make, tensors

import sparsa
from sparsa.dense import arrays

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta")

X = np.array([[1.0, 0, 2, 0, 0, 0], [0, 3, 0, 0, 0, 0], [0, 0, 0, 0, 4, 0], [0, 0, 0, 0, 5, 6]])
BLOCKS = {"coo": None, "csr": None, "csc": None, "bsr": (2, 3), "bsc": (2, 3)}
# A matrix, a batch with as many entries in each, and both with a dense axis.
BATCH = np.stack([X, 2 * X[::-1], 3 * X[:, ::-1]])
KINDS = {
    "matrix": (X, 0),
    "batch": (BATCH, 0),
    "hybrid": (X[..., None] * [1, -2], 1),
    "hybrid batches": (np.stack([BATCH, -BATCH])[..., None] * [1, -2], 1),
}


def theirs(x, format, dense_dim=0):
    layout = getattr(torch, f"sparse_{format}")
    return torch.tensor(x).to_sparse(layout=layout, blocksize=BLOCKS[format], dense_dim=dense_dim)


def on_host(a):
    return a.with_values(arrays.as_numpy(a.values, "test"))


def unchecked(indices, values, shape, **options):
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=False, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", BLOCKS)
def test_every_layout_comes_in_and_goes_out_as_pytorch_makes_it(format, kind):
    x, dense_dim = KINDS[kind]
    expected = theirs(x, format, dense_dim)
    a = sparsa.asarray(expected)
    assert len(a.dense_shape) == dense_dim
    assert_same(on_host(a), x, sparse=True)
    ours = sparsa.from_dense(x, sparse_ndim=x.ndim - dense_dim)
    found = ours.to_torch(expected.layout, blocksize=BLOCKS[format])
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@settings(max_examples=60)
@given(tensors(dtypes=["f8", "c16"]))
def test_round_trip(a):
    x = a.to_torch()
    torch._validate_sparse_coo_tensor_args(x.indices(), x.values(), x.shape, True)
    assert_same(x.to_dense().numpy(), dense(a))
    assert_same(on_host(sparsa.asarray(x)), dense(a))


@pytest.mark.parametrize("format", BLOCKS)
@pytest.mark.parametrize("shape", [(4, 6), (0, 6), (4, 0), (2, 4, 6), (0, 4, 6)])
def test_nothing_stored(format, shape):
    x = sparsa.zeros(shape).to_torch(format, blocksize=BLOCKS[format])
    assert_same(on_host(sparsa.asarray(x)), np.zeros(shape))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("format", ["coo", "csr"])
def test_values_can_be_shared_in_every_dtype(format, dtype):
    a = sparsa.asarray(X).astype(dtype)
    back = on_host(sparsa.asarray(a.to_torch(format, share=True), share=True))
    assert_same(back, X.astype(dtype))
    assert np.shares_memory(back.values, a.values)


@pytest.mark.parametrize("format", BLOCKS)
@pytest.mark.parametrize("dense_shape", [(), (2, 2)])
@pytest.mark.parametrize("tracked", [False, True])
def test_work_in_place_in_pytorch_leaves_tensors_alone(format, dense_shape, tracked):
    # A diagonal is in order by rows and by columns.
    values = torch.ones((6, *dense_shape), requires_grad=tracked)
    source = sparsa.eye(6).with_values(values)
    x = source.to_torch(format, blocksize=BLOCKS[format])
    result = sparsa.asarray(x)
    expected = result.values.tolist()
    x.detach().values().fill_(7)
    assert result.values.tolist() == expected
    assert (values == 1).all()


def test_indices_are_not_shared():
    a = sparsa.asarray(X)
    x = a.to_torch()
    back = sparsa.asarray(x)
    x.indices().fill_(99)
    assert_same(a, X)
    assert_same(on_host(back), X)


def test_a_lazy_conjugate_goes_out_resolved():
    a = sparsa.asarray(X)
    x = a.with_values(torch.tensor(a.values * 1j).conj()).to_torch("csr")
    assert_same((x @ torch.eye(6, dtype=x.dtype)).numpy(), X * -1j)


@pytest.mark.parametrize("flag", [False, True])
def test_repeats_are_summed_accurately_whatever_the_flag_says(flag):
    values = torch.tensor([2.0**24] + [1] * 1000 + [5])
    x = unchecked([[1] * 1001 + [0]], values, (2,), is_coalesced=flag)
    np.testing.assert_allclose(sparsa.asarray(x).values, [5, 2**24 + 1000], rtol=0, atol=16)
    assert x._nnz() == 1002


@pytest.mark.parametrize(
    "build",
    [
        lambda: unchecked([[0], [3]], [1.0], (1, 3)),
        lambda: unchecked([[0], [-1]], [1.0], (1, 3)),
        lambda: torch.sparse_csr_tensor([0, 1], [3], [1.0], (1, 3), check_invariants=False),
        lambda: torch.sparse_csc_tensor([0, 2], [0], [1.0], (3, 1), check_invariants=False),
        lambda: torch.sparse_csr_tensor(
            [[0, 0], [0, 2]], [[0], [1]], [[1.0], [2]], (2, 1, 3), check_invariants=False
        ),
    ],
)
def test_malformed_indices_are_refused(build):
    x = build()
    with pytest.raises(ValueError, match=r"^asarray: "):
        sparsa.asarray(x)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda a: (a + 1).to_torch(), "fill value is 1"),
        (lambda a: a.to_torch("dia"), "one of coo, csr"),
        (lambda a: a.to_torch(torch.strided), "one of coo, csr"),
        (lambda a: a.to_torch("bsr"), "need one"),
        (lambda a: a.to_torch("csr", blocksize=(2, 2)), "no other format"),
        (lambda a: a.to_torch("bsr", blocksize=(3, 3)), r"divide \(4, 6\)"),
        (lambda a: a[0].to_torch("csr"), "two axes"),
        (lambda a: sparsa.stack([a, a.prune(2)]).to_torch("csr"), "from 4 to 6.*use 'coo'"),
        (lambda a: sparsa.zeros((2**40, 2**40)).to_torch(), r"2\*\*63"),
    ],
)
def test_what_pytorch_cannot_hold_is_refused(call, complaint):
    with pytest.raises(ValueError, match=f"^to_torch: .*{complaint}"):
        call(sparsa.asarray(X))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", BLOCKS)
def test_gradients_reach_a_sparse_leaf(format, kind):
    x, dense_dim = KINDS[kind]
    leaf = theirs(x, format, dense_dim).requires_grad_()
    # Not `backward`: PyTorch cannot put a CSC or block gradient into `leaf.grad`.
    (gradient,) = torch.autograd.grad((sparsa.asarray(leaf) ** 2).sum(), leaf)
    assert gradient.layout == leaf.layout
    assert_same(gradient.to_dense().numpy(), 2 * x)


@pytest.mark.parametrize("format", ["coo", "csr"])
def test_a_sparse_parameter_is_trained(format):
    leaf = theirs(X, format).requires_grad_()
    for _ in range(2):
        (sparsa.asarray(leaf) @ torch.ones(6).double()).sum().backward()
    assert_same(leaf.grad.to_dense().numpy(), 2.0 * (X != 0))


def test_each_repeat_gets_the_gradient_of_its_position():
    values = torch.tensor([1.0, 2, 3], requires_grad=True)
    a = sparsa.asarray(unchecked([[1, 0, 1], [2, 0, 2]], values, (2, 3)))
    (a * a).sum().backward()
    assert values.grad.tolist() == [8, 4, 8]


@pytest.mark.parametrize("format", BLOCKS)
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_gradients_go_out_and_come_back(format, dtype):
    a = make(np.random.default_rng(0), (6, 4), dtype)

    def there_and_back(values):
        x = a.with_values(values).mT.to_torch(format, blocksize=BLOCKS[format])
        return sparsa.asarray(x).to_dense()

    assert torch.autograd.gradcheck(there_and_back, torch.tensor(a.values, requires_grad=True))


@pytest.mark.parametrize("format", ["coo", "csr"])
def test_gradients_come_back_from_pytorchs_product(format):
    a = sparsa.asarray(X)
    values, y = torch.tensor(a.values, requires_grad=True), torch.arange(6.0).double()[:, None]
    torch.sparse.mm(a.with_values(values).to_torch(format), y).sum().backward()
    assert values.grad.tolist() == a.indices.tolist()


@pytest.mark.parametrize("format", ["coo", "csr"])
def test_backward_makes_nothing_dense(format):
    values = torch.tensor([2.0, 3], requires_grad=True)
    a = sparsa.coo([[5, 7], [9, 1]], values, (10**6, 10**6))
    (sparsa.asarray(a.to_torch(format)).values ** 2).sum().backward()
    assert values.grad.tolist() == [4, 6]


@pytest.mark.parametrize("format", ["coo", "csr"])
def test_pytorchs_tensors_are_operands(format):
    a, x = sparsa.asarray(X.T), theirs(X, format)
    assert_same(on_host(a @ x), X.T @ X, sparse=True)
    assert_same(on_host(x @ a), X @ X.T, sparse=True)
    assert_same(on_host(a.T * x), X * X, sparse=True)
    assert_same(on_host(sparsa.matmul(x, X.T, mask=sparsa.eye(4))), X @ X.T * np.eye(4))
