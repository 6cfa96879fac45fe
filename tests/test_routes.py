"""Each route of the kernels against NumPy and against the others, on structured matrices.

These run with lowered thresholds alone: see `make test-routes`. Values are small whole numbers, so
the order of a sum does not matter.
"""

import functools
import importlib
import math
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special
import torch
from oracle import assert_same, dense, densified, small_numbers, stored
from structures import SIDE, STRUCTURES, assert_alike, results_of, structured
from thresholds import mix, tuned, unmixed

import sparsa
from sparsa import nn
from sparsa.backends.cpu.kernels.structure import merging
from sparsa.backends.cpu.runtime import machine
from sparsa.ops.products.direct import block_times_dense

pytestmark = [
    pytest.mark.usefixtures("several_threads"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

NEVER = 2**60
SETTINGS = [unmixed(), *map(mix, range(4))]


def numbers(shape, dtype, seed=2):
    return small_numbers(np.random.default_rng(seed), shape, dtype)


def assert_every_route(function, operands, reference=None, settings=SETTINGS, rtol=None):
    """Under each of the `settings`, `function` of new `operands()` is what it is under the first,
    and that is what it gives on dense arrays, or else what `reference` gives on the operands.
    """
    expected = reference(*operands()) if reference else function(*densified(operands()))
    results = []
    for values in settings:
        with tuned(**values):
            results.append(function(*operands()))
    assert_same(results[0], expected, rtol=rtol)
    for result in results[1:]:
        assert_alike(result, results[0], rtol)


def matrices(structure, dtype="f4", dense_shape=()):
    """Operands: two matrices of this structure, and a graph."""
    return (
        structured(structure, dtype, dense_shape),
        structured(structure, dtype, dense_shape, seed=1),
        structured("graph", dtype, dense_shape, seed=3),
    )


def thrice(function):
    """A pattern may choose another route once it has been used."""
    return lambda *operands: np.stack([function(*operands) for _ in range(3)])


def assigned(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def in_rows(a):
    return sparsa.csr(a.indptr, a.indices, a.values, a.shape) if sparsa.is_sparse(a) else a


def in_blocks(a):
    return sparsa.from_dense(a, sparse_ndim=1) if sparsa.is_sparse(a) else a


ORDER = np.random.default_rng(0).permutation(SIDE)
PLACES = tuple(np.random.default_rng(0).integers(SIDE, size=(2, 90)))
LINE = numbers(SIDE, "f4")

# Each is NumPy's own function of `matrices`.
AS_IN_NUMPY = {
    "times a vector": thrice(lambda a, b, g: a @ LINE),
    "transposed times a vector": thrice(lambda a, b, g: a.mT @ LINE),
    "batches times vectors": lambda a, b, g: np.einsum("ijk,j->ik", np.stack([a, b]), LINE),
    "times a column": lambda a, b, g: np.matmul(a, LINE[:, None], out=np.empty((SIDE, 1), "f4")),
    "times a narrow matrix": lambda a, b, g: a @ numbers((SIDE, 3), "f4"),
    "times a cache line": lambda a, b, g: a @ numbers((SIDE, 16), "f4"),
    "times a wide matrix": lambda a, b, g: a @ numbers((SIDE, 384), "f4"),
    "transposed times matrices": lambda a, b, g: a.mT @ numbers((2, SIDE, 20), "f4"),
    "sparse product": lambda a, b, g: a @ b,
    "conjugated sparse product": lambda a, b, g: (a * 1j).conj() @ g[:, :2].astype("c8"),
    "filled product": lambda a, b, g: (a + 1) @ (g[:, :5] - 1),
    "sum": lambda a, b, g: a + g,
    "product": lambda a, b, g: g * a,
    "maximum": lambda a, b, g: np.maximum(a, g),
    "comparison of bytes": lambda a, b, g: a.astype("i1") > g.astype("i1"),
    "complex sum": lambda a, b, g: a * 1j + g.astype("c16"),
    "filled factor": lambda a, b, g: (a + 1) * g,
    "sum of batches": lambda a, b, g: a.reshape(2, 33, 6, 11) + g.reshape(2, 33, 6, 11),
    "scale": lambda a, b, g: a * 3,
    "scale rows": lambda a, b, g: a * LINE[:, None],
    "scale columns": lambda a, b, g: a * LINE,
    "complex scales": lambda a, b, g: a * (1j * LINE) * (1j * LINE[:, None]),
    "plus a dense matrix": lambda a, b, g: a + dense(g).T,
    "formula": lambda a, b, g: np.where(a > 1, a, a * a).astype("f8"),
    "transpose": lambda a, b, g: a.mT.copy(),
    "transpose of pairs": lambda a, b, g: (a * 1j).astype("c16").mT.copy(),
    "axes in another order": lambda a, b, g: a.reshape(6, 11, SIDE).transpose(2, 0, 1),
    "rows": lambda a, b, g: a[ORDER],
    "rows in a window": lambda a, b, g: in_rows(a)[ORDER[:9], 3:-20],
    "rows of bytes": lambda a, b, g: a.astype("i1")[ORDER],
    "columns": lambda a, b, g: a[:, ORDER],
    "few and repeated columns": lambda a, b, g: a[ORDER[:2]][:, [40, 3, 3, 19]],
    "columns in order": lambda a, b, g: a[ORDER][:, np.sort(ORDER[:30])],
    "elements": lambda a, b, g: a[PLACES],
    "elements in order": lambda a, b, g: a.reshape(-1)[np.arange(0, SIDE**2, 7)],
    "slices of batches": lambda a, b, g: a.reshape(6, 11, SIDE)[::2, 1:9, 2:],
    "few batches": lambda a, b, g: a.reshape(SIDE, 11, 6)[[5, 60], :, 1:],
    "assignment": lambda a, b, g: assigned(a, PLACES, 5),
    "joins": lambda a, b, g: np.concatenate([np.concatenate([a, g], 1), np.tile(b, 2)]),
    "join of blocks": lambda a, b, g: np.concatenate([in_blocks(a), in_blocks(g)]),
    "padding": lambda a, b, g: np.pad(a, 2, "reflect"),
    "repeats": lambda a, b, g: np.repeat(a, ORDER % 3 + 9 * (ORDER == 0), 1),
    "sort": lambda a, b, g: np.sort(a),
    "count": lambda a, b, g: np.count_nonzero(a),
}


@pytest.mark.parametrize("name", AS_IN_NUMPY)
def test_numpys_functions(name):
    for structure in STRUCTURES:
        assert_every_route(AS_IN_NUMPY[name], functools.partial(matrices, structure))


@pytest.mark.parametrize("dense_shape", [(), (19,)], ids=str)
@pytest.mark.parametrize("name", ["sum", "max", "var", "argmin", "prod", "nansum", "logsumexp"])
def test_reductions_by_group_and_by_key(name, dense_shape):
    def operands(structure):
        a = structured(structure, "f8", dense_shape)
        return [np.sign(a) if name == "prod" else a]

    reference = scipy.special.logsumexp if name == "logsumexp" else getattr(np, name)
    for structure in ("hubs", "one row", "band", "hollow"):
        for axis in (0, 1, None):
            assert_every_route(
                functools.partial(getattr(sparsa, name), axis=axis),
                functools.partial(operands, structure),
                lambda a, axis=axis: reference(dense(a), axis=axis),
                rtol=1e-12,
            )


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_reduction_to_a_tensor(axis):
    for structure in ("hubs", "hollow", "crowded"):
        assert_every_route(
            lambda a, b, g: a.reshape(6, 11, SIDE).sum(axis), functools.partial(matrices, structure)
        )


# How to have each method of a sparse product chosen, wherever it can work.
NO_METHOD = {"CROWDED_PRODUCTS": NEVER, "SHIFTED_SHARE": 1, "CLUSTERED_ENTRIES": NEVER}
NEARBY = {"NEARBY_REACH": NEVER, "NEARBY_SMALL_PRODUCTS": NEVER}
METHODS = {
    "Scattered": {"NEARBY_REACH": 0},
    "Nearby": NEARBY | {"NEARBY_SPARE": 0.5},
    "Clustered": dict.fromkeys(
        ["CLUSTERED_ENTRIES", "CLUSTERED_REUSE", "CLUSTERED_OVER_SCATTERED", "NEARBY_REACH"], 0
    ),
    "crowded": {"CROWDED_PRODUCTS": 0, "CROWDED_LONG_ROW": 0, "CROWDED_BYTES_PER_ENTRY": NEVER},
    "shifted_spgemm": {"SHIFTED_SHARE": 0},
}


def spread(b, step):
    """`b` with its columns `step` apart."""
    return sparsa.coo(b.coords * [[1], [step]], b.values, (SIDE, SIDE * step))


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_a_sparse_product(method, dtype, monkeypatch):
    methods = importlib.import_module("sparsa.backends.cpu.kernels.spgemm")
    made = results_of(monkeypatch, methods, method)
    plain = {"LONGEST_SUM": NEVER, "INDPTR_FREE_ROWS": NEVER}
    with tuned(**plain | NO_METHOD | METHODS[method]):
        for structure in STRUCTURES:
            a, b, g = matrices(structure, dtype)
            for x, y in [(a, b), (a, a), (a.mT, b), (g, b), (a, spread(g, 70))]:
                product = x @ y
                expected = x.to_scipy() @ y.to_scipy()
                np.testing.assert_array_equal(dense(product), expected.toarray())
                reached = stored(x).astype("f4") @ stored(y).astype("f4")
                np.testing.assert_array_equal(product.coords, np.nonzero(reached))
                assert (product.dtype, product.fill_value) == (dtype, 0)
                assert x.pattern @ y.pattern == product.pattern
    unable = {"Clustered": not machine.AVX512, "shifted_spgemm": dtype == "c16"}
    assert any(made) != unable.get(method, False)


def test_rows_are_merged_alike_without_blocks(monkeypatch):
    for structure in STRUCTURES:
        a, _, g = matrices(structure)
        expected = [a + g, g - a, a * g]
        with monkeypatch.context() as patch:
            patch.setattr(merging, "machine", SimpleNamespace(AVX512=False))
            for found, due in zip([a + g, g - a, a * g], expected, strict=True):
                assert_alike(found, due)


@pytest.mark.parametrize(
    ("structure", "dtype", "width", "threads", "taken"),
    [
        ("hubs", "f8", 3, 1, True),
        ("hollow", "f4", 3, 1, True),
        ("hubs", "f4", 3, 1, False),
        ("hubs", "f8", 3, 2, False),
        ("hubs", "f8", 300, 1, False),
        ("hubs", "i8", 3, 1, False),
    ],
)
def test_a_block_of_dask_is_multiplied_as_it_lies(structure, dtype, width, threads, taken):
    a, x = structured(structure, dtype), numbers((SIDE, width), dtype)
    sparsa.set_num_threads(threads)
    with tuned(INDPTR_FREE_ROWS=NEVER):
        product = block_times_dense(a, True, x)
    assert (product is not None) == taken
    if taken:
        assert_alike(product, a.mT @ x)
        assert_same(product, dense(a).T @ x)


@pytest.mark.parametrize("width", [2, 19, 300])
def test_sampled_products(width):
    x, y = numbers((2, SIDE, width), "f4")
    for structure in ("hubs", "mesh", "graph"):
        assert_every_route(
            lambda a, b, g: sparsa.matmul(x, y.T, mask=a.pattern),
            functools.partial(matrices, structure),
            lambda a, b, g: np.where(stored(a), x @ y.T, 0),
        )


def test_masked_sparse_products():
    for structure in STRUCTURES:
        assert_every_route(
            lambda a, b, g: sparsa.matmul(a, b, mask=g.pattern),
            functools.partial(matrices, structure),
            lambda a, b, g: np.where(stored(g), dense(a) @ dense(b), 0),
        )


def best_of_rows(a, b, k, threshold):
    values, reached = dense(a) @ dense(b), stored(a) @ stored(b)
    eligible = reached & (values > (-np.inf if threshold is None else threshold))
    order = np.lexsort([-values.astype(float), ~eligible], axis=-1)
    return np.where(eligible & (np.argsort(order, axis=-1) < k), values, 0)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize(("k", "threshold"), [(1, None), (2, 0), (9, None), (9, 3), (200, None)])
def test_top_k(k, threshold, dtype):
    def operands(structure):
        a, b, _ = matrices(structure, dtype)
        return a, sparsa.hstack([b, -b[:, ::-1]])

    for structure in ("hubs", "graph", "crowded"):
        assert_every_route(
            lambda a, b: sparsa.matmul_topk(a, b, k, threshold=threshold),
            functools.partial(operands, structure),
            lambda a, b: best_of_rows(a, b, k, threshold),
            SETTINGS[:2],
        )


@pytest.mark.parametrize(
    "shape",
    [(9,), (1, 40), (300, 200), (5, 1, 30, 7), (2**26, 2**26), (2**62, 2**62, 2**40)],
    ids=str,
)
@pytest.mark.parametrize("draw", ["uniform", "crowded", "repeated", "ascending", "distinct"])
def test_sorting_entries(shape, draw):
    rng = np.random.default_rng(0)
    for count in (2, 3, 90):
        coords = np.array([rng.integers(0, n, count) for n in shape])
        if draw == "crowded":  # in all but their lowest bits
            coords = np.maximum(np.array(shape)[:, None] - 1 - coords % 3, 0)
        elif draw == "repeated":
            coords = coords[:, rng.integers(0, 2, count)]
        elif draw != "uniform":
            coords = np.unique(np.maximum(np.array(shape)[:, None] - 1 - coords % 9, 0), axis=1)
            coords = coords.repeat(1 + (draw == "ascending"), axis=1)
        values = rng.integers(0, 1000, coords.shape[1])
        distinct, numbered = np.unique(coords, axis=1, return_inverse=True)
        for settings in SETTINGS:
            with tuned(**settings):
                a = sparsa.coo(coords, values, shape)
            np.testing.assert_array_equal(a.coords, distinct)
            np.testing.assert_array_equal(a.values, np.bincount(numbered.ravel(), values))


def softmax(logits, mask, axis):
    return torch.softmax(logits.masked_fill(~mask, -1e30), axis) * mask


def extreme(a, mask, x):
    """Of equal terms, the first gets the gradient."""
    terms = (a[..., None] * x).masked_fill(~mask[..., None], -math.inf)
    return torch.where(mask.any(1)[..., None], terms.max(1).values, 0)


def attention(bias, mask, q, k, v):
    return softmax(q @ k.mT / math.sqrt(q.shape[-1]) + bias, mask, -1) @ v


def convolution(x, mask, weight):
    groups = x.shape[-1] // weight.shape[1]
    out = torch.nn.functional.conv2d(x.movedim(-1, 0), weight, padding="same", groups=groups)
    return out.movedim(0, -1) * mask[..., :1]


def batch_norm(x, mask):
    sites = x[mask[..., 0]]
    return (x - sites.mean(0)) / (sites.var(0, correction=0) + 1e-5).sqrt() * mask


def einsum(subscripts):
    return (
        lambda a, *x: sparsa.einsum(subscripts, a, *x),
        lambda a, mask, *x: torch.einsum(subscripts, a, *x),
    )


def of_a_cube(subscripts):
    """`einsum` with the matrix as a tensor of three or four sparse axes."""
    shape = (6, 11, 6, 11) if "l" in subscripts else (6, 11, SIDE)
    ours, theirs = einsum(subscripts)
    return (
        lambda a, *x: ours(a.reshape(shape), *x),
        lambda a, mask, *x: theirs(a.reshape(shape), mask, *x),
    )


N = SIDE
SOFTMAX_0, SOFTMAX_1 = (
    (functools.partial(sparsa.softmax, axis=axis), functools.partial(softmax, axis=axis))
    for axis in (0, 1)
)
HEADS = nn.aggregate, einsum("ijh,jhw->ihw")[1]
MAXIMUM = functools.partial(nn.aggregate, reduce="max"), extreme
ATTENTION = lambda a, *x: nn.attention(*x, a.pattern, bias=a), attention
UNBIASED = lambda a, *x: nn.attention(*x, a.pattern), lambda a, *x: attention(0, *x)
LINEAR = lambda a, x, b: nn.linear(x, a, b), lambda a, mask, x, b: x @ a.T + b
CONVOLUTION = (
    lambda a, w: nn.submanifold_conv(a[None], w, groups=a.shape[-1] // w.shape[1])[0],
    convolution,
)

# A function of a tensor and arrays; the same in PyTorch, given also where the tensor is stored; the
# tensor's dense shape; and the shapes of the arrays.
WITH_GRADIENTS = {
    "softmax of rows": (*SOFTMAX_1, ()),
    "softmax of columns": (*SOFTMAX_0, ()),
    "softmax of two heads": (*SOFTMAX_0, (2,)),
    "softmax of many heads": (*SOFTMAX_1, (19,)),
    "narrow heads": (*HEADS, (3,), (N, 3, 2)),
    "wide heads": (*HEADS, (2,), (N, 2, 130)),
    "maximum": (*MAXIMUM, (), (N, 2)),
    "wide maximum": (*MAXIMUM, (), (N, 19)),
    "attention": (*ATTENTION, (), (2, N, 2), (2, N, 2), (2, N, 2)),
    "wide attention": (*UNBIASED, (), (2, N, 16), (2, N, 16), (2, N, 16)),
    "linear": (*LINEAR, (), (37, N), (N,)),
    "linear of many rows": (*LINEAR, (), (150, N), (N,)),
    "linear of one row": (*LINEAR, (), (1, N), (N,)),
    "convolution": (*CONVOLUTION, (5,), (3, 5, 3, 3)),
    "depthwise convolution": (*CONVOLUTION, (3,), (3, 1, 3, 3)),
    "batch_norm": (nn.batch_norm, batch_norm, (3,)),
    "MTTKRP": (*of_a_cube("ijk,ir,kr->jr"), (), (6, 5), (N, 5)),
    "MTTKRP of one column": (*of_a_cube("ijk,kr->ijr"), (), (N, 1)),
    "MTTKRP of many factors": (*of_a_cube("ijkl,ir,jr,kr,lr->ir"), (), *[(6, 2), (11, 2)] * 2),
    "a dense axis": (*einsum("ijh,hw->ijw"), (5,), (5, 2)),
    "a long dense axis of the result": (*einsum("ijh,hw->ijw"), (2,), (2, 300)),
    "heads that are summed": (*einsum("ijh,jh->i"), (5,), (N, 5)),
}


def with_gradients(result, leaves):
    """A result, and the gradient of a weighted sum of it by each of the `leaves`, end to end."""
    weights = torch.tensor(numbers(result.shape, "f4", seed=5)).to(result.dtype)
    slopes = torch.autograd.grad(result, leaves, weights, materialize_grads=True)
    return np.concatenate([x.detach().numpy().ravel() for x in (result, *slopes)]).astype("f4")


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_layers_and_their_gradients(name):
    ours, theirs, dense_shape, *shapes = WITH_GRADIENTS[name]
    others = [numbers(shape, "f4", seed) / 2 for seed, shape in enumerate(shapes)]

    def found(a):
        leaves = [torch.tensor(x, requires_grad=True) for x in (a.values, *others)]
        return with_gradients(sparsa.to_dense(ours(a.with_values(leaves[0]), *leaves[1:])), leaves)

    def expected(a):
        leaves = [torch.tensor(x.astype("f8"), requires_grad=True) for x in (a.values, *others)]
        coords = tuple(torch.tensor(a.coords.astype("i8")))
        full = torch.zeros(a.shape, dtype=torch.float64).index_put(coords, leaves[0])
        return with_gradients(theirs(full, torch.tensor(stored(a)), *leaves[1:]), leaves)

    for structure in ("hubs", "graph"):
        assert_every_route(
            found, lambda s=structure: [structured(s, "f4", dense_shape)], expected, rtol=2e-4
        )


@pytest.mark.parametrize("suffix", [".mtx", ".tns", ".npz", ".h5"])
def test_files(suffix, tmp_path):
    def saved_and_loaded(a, b, g):
        sparsa.save(tmp_path / f"a{suffix}", a)
        return sparsa.load(tmp_path / f"a{suffix}")

    for structure in ("hubs", "hollow"):
        assert_every_route(
            saved_and_loaded, functools.partial(matrices, structure, "f8"), lambda a, b, g: dense(a)
        )
