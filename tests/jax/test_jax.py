"""JAX arrays as values."""

import gc
import weakref

import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
import torch
from frameworks import OPERATIONS, prepared, ufuncs_answered
from processes import run

import sparsa

DENSE = np.array([[1, 0, 2], [0, 3, 0]], np.float32)


def tensor(dense=DENSE):
    return sparsa.asarray(jnp.asarray(dense))


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_has_the_value_and_gradient_that_pytorch_finds(name):
    operation = OPERATIONS[name]
    function, arrays = prepared(operation, "f4")
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    due = function(*tensors)
    weights = torch.randn(due.shape, generator=torch.manual_seed(0))
    slopes = torch.autograd.grad(due, tensors, weights, materialize_grads=True)

    def both(*given):
        result, pullback = jax.vjp(function, *given)
        return result, pullback(jnp.asarray(weights))

    result, found = (jax.jit(both) if operation.traceable else both)(*map(jnp.asarray, arrays))
    assert result.dtype == np.float32
    for x, y in zip([result, *found], [due.detach(), *slopes], strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["spmm", "spgemm", "softmax", "add", "max", "mttkrp", "coo"])
def test_vmap_of_grad_is_a_loop(name):
    function, arrays = prepared(OPERATIONS[name], "f4")
    slope = jax.grad(lambda *given: (function(*given) ** 2).sum(), len(arrays) - 1)
    *fixed, last = map(jnp.asarray, arrays)
    batch = jnp.stack([last, 2 * last])
    found = jax.jit(jax.vmap(lambda x: slope(*fixed, x)))(batch)
    np.testing.assert_allclose(found, [slope(*fixed, x) for x in batch], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in OPERATIONS if not OPERATIONS[name].traceable])
def test_a_pattern_cannot_depend_on_traced_values(name):
    function, arrays = prepared(OPERATIONS[name], "f4")
    with pytest.raises(TypeError, match="traced values"):
        jax.jit(function)(*arrays)
    with pytest.raises(TypeError, match="traced values"):
        jax.vmap(function)(*(jnp.asarray(x)[None] for x in arrays))


@pytest.mark.filterwarnings("ignore")
def test_a_ufunc_means_what_it_does_on_the_dense_form():
    # JAX takes many seconds to compile these, and defines `expn` for whole orders only.
    slow = "expn", "expi", "exp1", "fresnel", "sici", "spence"
    assert ufuncs_answered(np.array([[0, 0.5, 2.5], [0.25, 0, 1]], "f4"), jnp.asarray, slow) > 80


def test_complex_and_second_derivatives_are_those_of_the_dense_form():
    with jax.enable_x64():
        a, x = tensor(DENSE * (1 + 2j)), jnp.array([1j, 2, 3], jnp.complex64)

        def second(m):
            slope = jax.grad(lambda x: (abs(m.conj() @ x) ** 4).sum())
            return jax.grad(lambda x: slope(x).real.sum())(x)

        np.testing.assert_allclose(second(a), second(a.to_dense()), rtol=1e-5)


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.mT])
def test_a_gradient_is_a_tensor_on_the_same_pattern(view):
    a = view(tensor())
    x = jnp.arange(1.0, 1 + a.shape[1])
    slope = jax.jit(jax.grad(lambda a: (a @ x).sum()))(a)
    assert slope.pattern == a.pattern
    np.testing.assert_array_equal(slope.to_dense(), (a.to_dense() != 0) * x)
    stepped = jax.tree.map(lambda w, g: w - g, a, slope)
    np.testing.assert_array_equal(stepped.to_dense(), a.to_dense() - slope.to_dense())


def test_jit_compiles_once_for_a_pattern():
    traces = []
    double = jax.jit(lambda a: traces.append(a.nnz) or np.log(a - 1))
    for a in (
        tensor(),
        tensor(2 * DENSE),
        sparsa.asarray(DENSE),
        tensor(DENSE[:, ::-1] * [1, 0, 1]),
    ):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(
                double(a).to_dense(), np.log(np.asarray(a.to_dense()) - 1), 1e-6
            )
    assert traces == [3, 2]


def test_a_pattern_is_a_static_argument():
    sampled = jax.jit(lambda p, x: sparsa.matmul(x[:2], x.T, mask=p))
    assert sampled(tensor().pattern, jnp.ones((3, 4))).values.tolist() == [4, 4, 4]


def test_tensors_that_vmap_and_jacrev_return_are_stacks():
    a, scales = tensor(), jnp.array([1.0, 2.0, 3.0])
    stacked = jax.vmap(lambda s: (a * s).mT)(scales)
    np.testing.assert_array_equal(stacked.to_dense(), scales[:, None, None] * DENSE.T)
    np.testing.assert_array_equal(jax.vmap(lambda b: b.sum())(stacked), 6 * scales)
    jacobian = jax.jacrev(lambda a: a @ scales)(a)
    due = jax.jacrev(lambda m: m @ scales)(a.to_dense()) * (DENSE != 0)
    np.testing.assert_array_equal(jacobian.to_dense(), due)
    with pytest.raises(ValueError, match="with_values"):
        jax.vmap(lambda a: a.sum())(a)


def test_a_tensor_can_be_the_carry_of_a_scan():
    last, _ = jax.lax.scan(lambda a, _: (a * 2, None), tensor(), length=3)
    np.testing.assert_array_equal(last.to_dense(), 8 * DENSE)


@pytest.mark.parametrize(
    "wrap", [jax.grad, lambda f: jax.jit(jax.grad(f)), lambda f: jax.grad(jax.jit(f))]
)
def test_differentiating_by_a_tensor_with_a_fill_points_to_values(wrap):
    a = tensor()
    with pytest.raises(ValueError, match="its values"):
        wrap(lambda a: a.sum())(a + 1)
    slope = wrap(lambda a: jax.jit(lambda b: b * 2)(jax.jit(lambda b: np.exp(b))(a)).sum())(a)
    np.testing.assert_allclose(slope.values, 2 * np.exp(a.values), rtol=1e-6)


def test_indices_beyond_32_bits_stay_whole():
    n = 2**40
    a = sparsa.coo([[1, n - 1], [n - 1, 5]], jnp.array([2.0, 3.0]), (n, n))
    square = jax.jit(lambda a: a @ a)(a)
    assert (square.coords.tolist(), square.values.tolist()) == ([[1], [5]], [6])
    assert jax.grad(lambda a: (a @ a).sum())(a).values.tolist() == [3, 2]
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        a.argmax(1, dense=False)


def test_numpy_values_take_jaxs_precision():
    result = jax.jit(lambda x: sparsa.asarray(DENSE.astype(float)) @ x)(jnp.ones(3))
    assert (result.dtype, result.tolist()) == (np.float32, [3, 3])


def test_large_operands_under_jit():
    a = sparsa.random((50_000, 50_000), nnz=400_000, dtype="f4", rng=0)
    x = jnp.ones((50_000, 16))
    slope = jax.jit(jax.grad(lambda x: (a @ jnp.tanh(a @ x) * 0 + a @ x).sum()))
    for _ in range(3):
        np.testing.assert_allclose(slope(x)[:, 0], a.sum(0), rtol=1e-5)


@pytest.mark.parametrize(
    "mix", [lambda a, x: a @ x, lambda a, x: a * x, lambda a, x: sparsa.vstack([a, x])]
)
def test_the_two_frameworks_do_not_mix(mix):
    with pytest.raises(TypeError, match="cannot mix JAX and PyTorch"):
        mix(tensor(), torch.ones(3))


def test_an_accelerator_is_refused(monkeypatch):
    a = tensor()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with pytest.raises(ValueError, match="JAX arrays on a gpu"):
        jax.jit(lambda x: a @ x)(jnp.ones(3))
    with pytest.raises(ValueError, match="JAX arrays on a gpu"):
        jax.jit(lambda a: a.sum(1))(a)


@pytest.mark.parametrize("imports", ["sparsa, jax", "jax, sparsa"])
def test_a_tensor_is_a_pytree_in_either_order_of_imports(imports):
    program = "print(len(jax.tree.leaves(sparsa.eye(3))[0]), 'torch' in sys.modules)"
    assert run(f"import sys, {imports}", program) == "3 False"


def test_jaxs_own_check_of_gradients_passes():
    a = tensor()
    jax.test_util.check_grads(lambda x: a @ x, (jnp.ones((3, 2)),), 2, modes=["rev"])


def test_a_tree_of_anything_has_a_repr_and_shapes_can_be_evaluated():
    assert jax.eval_shape(lambda a: (a * 2).mT, tensor()).shape == (3, 2)
    assert repr(jax.tree.map(jnp.shape, tensor())).endswith("nnz=3), values=(3,))")


def test_a_copy_outlives_donation():
    a = tensor()
    kept = a.copy()
    jax.jit(lambda a: a * 2, donate_argnums=0)(a)
    assert kept.values.tolist() == [1, 2, 3]


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
@pytest.mark.parametrize(
    "function", [lambda a, x: jnp.tanh(a @ x).sum(), lambda a, x: sparsa.logsumexp(a, 1) @ x[:2]]
)
def test_numpy_arrays_may_reach_a_gradient_rule(function, convert):
    a, x = tensor(), jnp.full(3, 0.2)
    weights = convert(np.float32([0.1, 0.2, 0.3]))
    jax.test_util.check_grads(lambda w: function(a.with_values(w), x), [weights], 2, modes=["rev"])


class Subclass(np.ndarray):
    pass


@pytest.fixture(params=["memmap", "subclass", "strided", "float64"])
def unusual(request, tmp_path):
    """A function that gives the numbers of a float32 array in another kind of NumPy array."""

    def mapped(x):
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", x)
        return np.load(path, mmap_mode="r")

    return {
        "memmap": mapped,
        "subclass": lambda x: x.view(Subclass),
        "strided": lambda x: x[::-1].copy()[::-1],
        "float64": lambda x: x.astype("f8"),
    }[request.param]


def test_an_unusual_array_is_made_plain_in_a_gradient_rule(unusual):
    a, given = tensor(), [np.float32(z) for z in ([1, 2, 3], [1, 10, 100], [1, -1])]
    w, x, g = map(unusual, given)
    of_w, of_x = jax.vjp(lambda w, x: a.with_values(w) @ x, w, x)[1](g)
    assert (of_w.tolist(), of_x.tolist()) == ([1, 100, -10], [1, -3, 2])


def test_an_unusual_leaf_is_made_plain(unusual):
    a = jax.tree.map(unusual, sparsa.asarray(DENSE))
    stack = jax.tree.map(lambda v: unusual(np.stack([v, 2 * v])), sparsa.asarray(DENSE))
    assert type(a.values) is type(stack.values) is np.ndarray
    assert (a @ np.ones(3, "f4")).tolist() == [3, 3]
    assert stack.sum(2).tolist() == [[3, 3], [6, 6]]


def test_a_leaf_may_be_pytorchs_but_not_masked():
    a = sparsa.asarray(DENSE)
    assert (jax.tree.map(torch.from_numpy, a) @ torch.ones(3)).tolist() == [3, 3]
    with pytest.raises(TypeError, match="mask"):
        jax.tree.map(lambda v: np.ma.masked_equal(v, 2), a)


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_booleans_reach_a_framework_as_zero_or_one(library):
    framework, codes = sparsa.dense.frameworks.named(library), np.uint8([0, 255, 1, 2])
    assert np.asarray(framework.from_numpy(codes.view(bool))).tobytes() == bytes([0, 1, 1, 1])
    assert codes.tolist() == [0, 255, 1, 2]


@pytest.mark.parametrize("transform", [jax.vmap, lambda f: jax.vmap(jax.grad(f)), jax.jacrev])
def test_a_transform_outside_jit_compiles_and_keeps_nothing_on_each_call(transform):
    compiled = []

    def listen(event, *_, **__):
        compiled.append(event.endswith("backend_compile_duration"))

    def call():
        a = sparsa.asarray(DENSE)
        transform(lambda x: (sparsa.softmax(a * x[0]) @ x).sum())(jnp.ones((3, 3, 7))[..., 0])
        return weakref.ref(a.pattern._csr)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        jax.jit(lambda x: x + 1)(0)
        assert any(compiled)
        call()
        compiled.clear()
        layouts = [call() for _ in range(3)]
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    gc.collect()
    assert not any(compiled)
    assert [layout() for layout in layouts] == [None] * 3


@pytest.mark.parametrize("compile", [lambda f: f, jax.jit])
def test_vmap_takes_any_axes(compile):
    a, x, w = tensor(), np.arange(24.0).reshape(4, 3, 2), np.float32([[1, 2], [2, 4], [3, 6]])
    inner = jax.vmap(lambda w, x: a.with_values(w) @ x, (1, 1), 1)
    mapped = compile(jax.vmap(inner, (None, 0)))
    np.testing.assert_array_equal(mapped(w, x), DENSE @ x * [1, 2])
    assert mapped(w, x[:0]).shape == (0, 2, 2)


def test_where_has_one_pattern_with_and_without_jit():
    a = sparsa.from_dense(jnp.array([[0.0, 2, 1], [3, 0, 0]]))
    condition = np.array([False, True, True])

    def function(values, condition=condition):
        return sparsa.softmax(sparsa.where(condition, a.with_values(values), -1.0)).to_dense()

    np.testing.assert_allclose(jax.jit(function)(a.values), function(a.values), rtol=1e-6)
    with pytest.raises(TypeError, match="where: the pattern would depend on traced values"):
        jax.jit(function)(a.values, condition)


def test_print_lists_the_entries_unless_they_are_traced():
    a, texts = sparsa.from_dense(jnp.array([0.0, 2])), []
    jax.jit(lambda a: texts.append(str(a)))(a)
    assert (texts, str(a)) == ([repr(a)], f"{a!r}\n  (1,)  2.0")
