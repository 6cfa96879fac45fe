"""PyTorch tensors as values."""

import operator
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from frameworks import OPERATIONS, prepared, ufuncs_answered
from processes import PATIENCE

import sparsa

COMPLEX = [name for name, operation in OPERATIONS.items() if operation.complex]


def trainable(dense, dtype=torch.float64):
    a = sparsa.asarray(dense, dtype)
    a.values.requires_grad_()
    return a


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, "f8") for name in OPERATIONS), *((name, "c16") for name in COMPLEX)],
)
def test_an_operation_gives_numpys_answer_and_two_right_derivatives(name, dtype):
    function, arrays = prepared(OPERATIONS[name], dtype)
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = torch.tensor(function(*arrays))
    torch.testing.assert_close(function(*tensors), expected)
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True, check_fwd_over_rev=True)


@pytest.mark.parametrize("name", OPERATIONS)
def test_numpy_operands_join_in(name):
    function, arrays = prepared(OPERATIONS[name])
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    slopes = torch.autograd.grad(function(*tensors).sum(), tensors, allow_unused=True)
    for k, slope in enumerate(slopes):
        if slope is not None:
            result = function(*arrays[:k], tensors[k], *arrays[k + 1 :])
            torch.testing.assert_close(result, torch.tensor(function(*arrays)))
            torch.testing.assert_close(torch.autograd.grad(result.sum(), tensors[k])[0], slope)


@pytest.mark.parametrize("name", OPERATIONS)
def test_bfloat16_stays_bfloat16(name):
    function, arrays = prepared(OPERATIONS[name])
    halves = [torch.tensor(x).bfloat16().requires_grad_() for x in arrays]
    result, exact = function(*halves), function(*(x.double() for x in halves))
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close(result.double(), exact, rtol=0.05, atol=0.1)
    found, due = (
        torch.autograd.grad(y.sum(), halves, materialize_grads=True) for y in (result, exact)
    )
    torch.testing.assert_close(found, due, rtol=0.05, atol=0.15)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dense", [[[0, 0.5, 2.5], [-0.25, 0, 1]], [[0, 1, 3], [2, 0, 1]]])
def test_a_ufunc_means_what_it_does_on_the_dense_form(dense):
    assert ufuncs_answered(np.array(dense), torch.tensor) > 80


def test_operations_without_a_gradient():
    dense = np.array([[0, 2.0, -1], [0, 0, 0], [-3, -1, -2]])
    a = trainable(dense)
    assert a.argmax(1).tolist() == dense.argmax(1).tolist()
    assert a.argmin().item() == dense.argmin()
    assert a.any(0).tolist() == dense.any(0).tolist()
    assert sparsa.count_nonzero(a) == 5
    assert sparsa.count_nonzero(a, 1).tolist() == [2, 0, 3]
    assert sparsa.argwhere(a).tolist() == np.argwhere(dense).tolist()
    assert sparsa.allclose(a, dense + 1e-12)
    assert not sparsa.allclose(a, dense + 1e-3)
    assert sparsa.array_equal(a, a.copy(), equal_nan=True)
    assert sparsa.compress(torch.tensor([1, 0, 1]), a, 0).shape == (2, 3)
    assert a[torch.tensor([2, 0])].to_dense().tolist() == dense[[2, 0]].tolist()
    assert (a.to_scipy().toarray() == dense).all()
    assert type(sparsa.zeros_like(a).values) is torch.Tensor
    assert repr(a).startswith("SparseTensor(shape=(3, 3), dtype=torch.float64, nnz=5")


def test_promotion_is_pytorchs():
    whole = sparsa.asarray([[0, 3]], torch.int8)
    assert (whole / 2).dtype == (whole * torch.ones(2)).dtype == torch.float32
    assert np.exp(whole + 1).fill_value == np.float32(np.e)
    single = whole.astype(torch.float32)
    assert (single * torch.tensor(2.0, dtype=torch.float64)).dtype == torch.float32
    assert sparsa.hstack([whole.astype(torch.int64), single]).dtype == torch.float32
    assert sparsa.einsum("ij,j", single, torch.ones(2, dtype=torch.int64)).dtype == torch.float32
    with pytest.raises(TypeError, match="PyTorch has no function for cbrt"):
        np.cbrt(single)


@pytest.mark.parametrize(
    "make",
    [
        sparsa.zeros,
        lambda _, dtype: sparsa.eye(3, dtype=dtype),
        lambda s, d: sparsa.random(s, 1, dtype=d),
    ],
)
def test_a_pytorch_dtype_gives_pytorch_values(make):
    assert make((3, 3), torch.bfloat16).values.dtype == torch.bfloat16


def test_the_gradient_of_a_sparse_product_lies_on_the_patterns():
    a, b = trainable([[1, 2], [0, 3]]), trainable([[4, 0], [5, 6]])
    (a @ b).sum().backward()
    assert a.with_values(a.values.grad).to_dense().tolist() == [[4, 11], [0, 11]]
    assert b.with_values(b.values.grad).to_dense().tolist() == [[1, 0], [5, 5]]


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (sparsa.relu, [0, 0, 1]),
        (lambda a: sparsa.clip(a, 0, 2), [1, 1, 1]),
        (lambda a: sparsa.norm(a, axis=1), [0, 0, 1]),
        (lambda a: a.std(1, stored=True), [0, 0, 0]),
        (lambda a: (a + 0).prod(1, stored=True), [0, 0, 1]),
        (lambda a: sparsa.softmax(a - np.inf), [0, 0, 0]),
        (lambda a: sparsa.logsumexp(a - 1000, 1)[0], [0.5, 0.5, 0]),
    ],
)
def test_gradients_at_stored_zeros_are_finite(function, slope):
    values = torch.tensor([0.0, 0.0, 2.0], requires_grad=True)
    function(sparsa.coo([[0, 0, 1], [0, 1, 1]], values)).sum().backward()
    torch.testing.assert_close(values.grad, torch.tensor(slope, dtype=torch.float32))


def test_dividing_by_a_tensor_keeps_absent_zeros_out_of_the_stored_gradient():
    x = torch.ones(2, requires_grad=True)
    (x / sparsa.asarray([0, 4.0], torch.float32))[1].backward()
    assert x.grad[1] == 0.25


def test_nothing_stored_has_an_empty_gradient():
    values, x = torch.zeros(0, requires_grad=True), torch.ones(3, 2, requires_grad=True)
    a = sparsa.zeros((2, 3)).with_values(values)
    ((sparsa.softmax(a) @ x).sum() + (a @ a.mT).sum() + a.max(1).sum()).backward()
    assert values.grad.shape == (0,)
    assert not x.grad.any()


def test_memory_is_shared_and_nothing_goes_stale():
    values = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
    a = sparsa.eye(2).with_values(values)
    view, optimiser = a.mT, torch.optim.SGD([values], lr=1)
    assert a.values is values
    assert np.shares_memory(a.to_scipy(share=True).data, values.detach().numpy())
    (view @ torch.ones(2)).sum().backward()
    optimiser.step()
    assert (view @ torch.ones(2)).tolist() == [0, 1]


def test_writing_into_saved_values_is_noticed():
    a, x = sparsa.eye(2, dtype=torch.float32), torch.ones(2, requires_grad=True)
    result = (a @ x).sum()
    a.values.mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        result.backward()


def test_backward_memory_follows_entries(peak_bytes):
    n = 1 << 17
    a = sparsa.random((n, n), nnz=n, dtype=torch.float64, rng=0)
    a.values.requires_grad_()
    x = torch.ones(n, 2, dtype=torch.float64, requires_grad=True)

    def step():
        ((sparsa.softmax(a @ a) @ x).sum() + (a * a.mT).sum(0).sum()).backward()

    step()
    assert peak_bytes(step) < 400 * n


def test_backward_through_a_huge_matrix_with_two_entries(peak_bytes):
    n = 10**6
    graph, x = sparsa.coo([[0, n - 1], [5, 0]], 1.0, (n, n)), torch.arange(n, dtype=torch.float64)
    weights = torch.tensor([2.0, 3.0], dtype=torch.float64, requires_grad=True)

    def gradient():
        a = graph.with_values(weights)
        return torch.autograd.grad((a @ x).sum() + (a @ a).sum(), weights)[0]

    assert gradient().tolist() == [5 + 3, 0 + 2]
    assert peak_bytes(gradient) < 100 * n


def test_softmax_of_nothing_has_an_empty_gradient():
    logits = torch.zeros(0, dtype=torch.float64, requires_grad=True)
    sparsa.softmax(sparsa.zeros((2, 3)).with_values(logits)).to_dense().sum().backward()
    assert logits.grad.shape == (0,)


def test_autocast_multiplies_in_half_precision():
    a, x = trainable([[1, 0], [2, 3]], torch.float32), torch.ones(2, 3, requires_grad=True)
    with torch.autocast("cpu"):
        products = [
            a @ x,
            x.T @ a,
            a @ a,
            sparsa.matmul(x, x.T, mask=a),
            sparsa.einsum("ij,jk,jk->ik", a, x, x),
        ]
        assert (a * 2).dtype == torch.float32
    assert {product.dtype for product in products} == {torch.bfloat16}
    products[0].sum().backward()
    torch.testing.assert_close(a.values.grad, torch.full((3,), 3.0))


def test_a_model_runs_under_compile():
    class Model(torch.nn.Module):
        def __init__(self, a):
            super().__init__()
            self.a, self.linear = a, torch.nn.Linear(4, 3)
            self.logits = torch.nn.Parameter(torch.randn(a.nnz))

        def forward(self, x, b):
            weights = sparsa.softmax(self.a.with_values(self.logits * 2)) + b.mT
            hidden = torch.relu(weights @ self.linear(x))
            return (hidden * weights.sum(1)[:, None]).sum() + weights.values.sum()

    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    model = Model(sparsa.random((6, 6), 0.5, rng=0))
    compiled = torch.compile(model, backend=backend)
    for seed in range(3):
        inputs = torch.randn(6, 4), sparsa.random((6, 6), 0.3, dtype=torch.float32, rng=seed)
        found, due = (
            torch.autograd.grad(m(*inputs), model.parameters()) for m in (compiled, model)
        )
        torch.testing.assert_close(found, due)
    assert graphs


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_tensors_pass_through_a_data_loader(start, tmp_path):
    script = tmp_path / "loading.py"
    script.write_text(f"""
import numpy as np, sparsa, torch

class Graphs(torch.utils.data.Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, k):
        a = sparsa.random((5, 5), nnz=3 + k, rng=k)
        return a @ a, a.astype(torch.float64).mT, k

if __name__ == "__main__":
    data = Graphs()
    data[0]
    loader = torch.utils.data.DataLoader(data, 2, num_workers=1, multiprocessing_context="{start}")
    for squares, views, numbers in loader:
        for b, k in enumerate(numbers.tolist()):
            assert sparsa.array_equal(squares[b], data[k][0]) and squares.dtype == torch.float64
            assert sparsa.array_equal(views[b], data[k][1])
            print(k, end="")
""")
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.stdout == "0123", done.stderr


def test_pickling_keeps_the_library():
    a = pickle.loads(pickle.dumps(trainable([[0, 1.0]])))
    assert a.values.requires_grad
    assert a.to_dense().tolist() == [[0, 1]]


def test_tensors_that_cannot_be_values_are_refused():
    a = sparsa.eye(2)
    with pytest.raises(ValueError, match="meta"):
        a @ torch.ones(2, device="meta")
    with pytest.raises(TypeError, match="float8"):
        a.with_values(torch.ones(2).to(torch.float8_e5m2))


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ipow"])
def test_an_in_place_operator_updates_the_dense_tensor(name):
    a, x = sparsa.asarray([[0, 2.0]], torch.float32), torch.full((1, 2), 3.0)
    due = getattr(operator, name)(x.clone(), a.to_dense())
    assert getattr(operator, name)(x, a) is x
    assert torch.equal(x, due)


@pytest.mark.parametrize("convert", [torch.as_tensor, torch.tensor, torch.relu])
def test_pytorch_does_not_densify_by_accident(convert):
    with pytest.raises(TypeError):
        convert(sparsa.eye(3))


def test_resized_values_never_reach_a_kernel():
    values, x = torch.nn.Parameter(torch.ones(9)), torch.ones(9, requires_grad=True)
    a = sparsa.eye(9).with_values(values)
    before = (a @ x).sum()
    values.data = torch.ones(2)
    for use in (lambda: a @ x, lambda: a.sum(0), lambda: a + a, a.to_dense):
        with pytest.raises(ValueError, match=r"resized from \(9,\) to \(2,\)"):
            use()
    with pytest.raises(RuntimeError, match="resized"):
        before.backward()


@pytest.mark.parametrize("function", [operator.matmul, operator.mul])
def test_a_numpy_operand_may_change_before_backward(function):
    a, x = trainable(np.eye(2)), np.array([2.0, 3.0])
    result = function(a, x).sum()
    x[:] = 0
    result.backward()
    assert a.values.grad.tolist() == [2, 3]


@pytest.mark.parametrize(
    "function",
    [
        lambda a, x: x @ a,
        lambda a, x: sparsa.matmul(x.T, x, mask=a) * a,
        lambda a, x: sparsa.einsum("ij,bj->bi", a, x),
        lambda a, x: a[:0].to_dense() + x,
    ],
)
def test_an_empty_batch_stays_in_the_graph(function):
    a, x = trainable(np.eye(2)), torch.ones(0, 2, dtype=torch.float64, requires_grad=True)
    function(a, x).sum().backward()
    assert (a.values.grad.tolist(), x.grad.shape) == ([0, 0], (0, 2))


@pytest.mark.filterwarnings("ignore")
def test_nothing_is_taken_for_a_constant_in_silence():
    a, x = sparsa.eye(2, dtype=torch.float32), torch.ones(2, requires_grad=True)
    with pytest.raises(TypeError, match="constant_values is kept in NumPy"):
        sparsa.pad(a, 1, constant_values=x[0])
    with pytest.raises(TypeError, match="out is kept in NumPy"):
        sparsa.matmul(a, x, out=np.zeros(2, "f4"))
    with pytest.raises(RuntimeError, match="as a constant"), torch.no_grad():
        torch.jit.trace(lambda x: a @ x, x, check_trace=False)


def test_a_sparse_layer_works_inside_a_transformer_and_after_loading_for_inference():
    block, x = (
        torch.nn.TransformerEncoderLayer(4, 2, 6, batch_first=True).eval(),
        torch.ones(1, 3, 4),
    )
    due, layer = block(x), sparsa.torch.Linear(4, 6, density=0.5)
    with torch.inference_mode():
        layer.load_state_dict(sparsa.torch.Linear.from_linear(block.linear1).state_dict())
    block.linear1 = layer
    with torch.no_grad():
        torch.testing.assert_close(block(x), due)
    block(x).sum().backward()
    assert layer.values.grad.shape == (24,)


@pytest.mark.parametrize("bounds", [(0, 1), (None, -1), (-127, None), (3, 2)])
def test_clipping_integers(bounds):
    full = np.array([[-128, 0, 2], [127, -1, 0]], np.int8)
    found = sparsa.clip(sparsa.from_dense(torch.tensor(full)), *bounds).to_dense().numpy()
    np.testing.assert_array_equal(found, np.clip(full, *bounds), strict=True)


@pytest.mark.parametrize(
    "pick",
    [
        lambda y, sparse: torch.gather(y, 0, torch.tensor([[1, 0], [1, 1]]), sparse_grad=sparse),
        lambda y, sparse: torch.nn.functional.embedding(torch.tensor([1, 1]), y, sparse=sparse),
    ],
)
@pytest.mark.parametrize("twice", [False, True])
def test_the_gradient_of_a_result_may_be_sparse(pick, twice):
    a = trainable([[1, 2], [0, 3]])
    w = torch.tensor([[1.0, 2], [3, 4]], dtype=torch.float64, requires_grad=True)
    found, due = (
        torch.autograd.grad(pick(a @ w, sparse).sum(), [a.values, w], create_graph=twice)
        for sparse in (True, False)
    )
    torch.testing.assert_close(found, due)


def test_a_gradient_of_zeros_without_storage_is_taken():
    x = torch.ones(3, 2, dtype=torch.float64, requires_grad=True)
    (sparsa.eye(3) @ x)[1:].sgn().sum().backward()
    (sparsa.eye(3) @ x).sgn().sum().backward()
    assert x.grad.tolist() == [[0, 0]] * 3


def test_lazy_conjugates_and_negatives_are_read_as_they_show():
    z = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert (sparsa.eye(2, dtype="c8") @ z).tolist() == [1 - 2j, 3 + 4j]
    assert (sparsa.eye(2, dtype="f4") @ z.imag).tolist() == [-2, 4]


@pytest.mark.parametrize("tracked", [False, True])
def test_operands_can_still_be_resized_and_nothing_keeps_their_memory(tracked, monkeypatch):
    loans, from_dlpack = [], np.from_dlpack

    def spy(x):
        loans.append(weakref.ref(array := from_dlpack(x)))
        return array

    monkeypatch.setattr(np, "from_dlpack", spy)
    for name, operation in OPERATIONS.items():
        function, arrays = prepared(operation)
        tensors = [torch.tensor(x, requires_grad=tracked) for x in arrays]
        result = function(*tensors)
        if tracked:
            result.sum().backward(retain_graph=True)
        assert not any(loan() is not None for loan in loans), name
        for x in tensors:
            assert x.detach().resize_(1000).shape == (1000,)
    assert loans


@pytest.mark.parametrize("key", [[0, 2, 1], [0, 2, 2]])
@pytest.mark.parametrize("pick", [lambda a, i: a[:, i], lambda a, i: sparsa.take(a, i, 1)])
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_key_may_change_before_backward(key, pick, convert):
    values, i = torch.ones(1, 3, requires_grad=True), convert(key)
    result = pick(sparsa.coo([[0]], values, (1, 3)), i).to_dense() @ torch.tensor([1.0, 10, 100])
    i[:] = 0
    result.backward()
    assert values.grad.tolist() == [np.bincount(key, [1, 10, 100], 3).tolist()]


def test_numpy_values_may_change_after_a_layer_took_them():
    a, linear = sparsa.coo([[0]], np.float32([[2, 3]]), (1, 2)), torch.nn.Linear(2, 1)
    result = sparsa.torch.OnValues(linear)(a).sum()
    a.values[:] = 0
    result.backward()
    assert linear.weight.grad.tolist() == [[2, 3]]


def test_booleans_with_any_byte_count_once():
    mask = torch.tensor([[255, 0], [2, 1]], dtype=torch.uint8).view(torch.bool)
    assert sparsa.eye(2).with_values(mask[:, 0]).sum().item() == 2
    assert sparsa.from_dense(mask).values.view(torch.uint8).tolist() == [1, 1, 1]
    plain = np.array([True, False])
    assert sparsa.dense.frameworks.named("torch").from_numpy(plain).data_ptr() == plain.ctypes.data
