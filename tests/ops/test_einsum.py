"""`einsum` and its relatives against dense NumPy."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    BFLOAT16,
    arrays,
    assert_same,
    dense,
    make,
    shapes,
    small_numbers,
    stored,
    tensors,
)

import sparsa

HUGE = 2**40
KNOWN = [
    "ijk,jr,kr->ir",
    "ijk,ir,kr->rj",
    "ijkl,ir,jr,kr->lr",
    "ijklm,jr,kr,lr,mr,r->ir",
    "ijk,ir,jr,kr->ijk",
    "ijk,ir,jr,kr->",
    "ij,ik,jk->ij",
    "ij,hik,hjk->hij",
    "bij,bik,bkj->bji",
    "ij,jk,ki->",
    "ijk,jr,ks->irs",
    "ij,j,jk->ik",
    "ij,ik,kl,jl->ij",
    "ij,jk,kl->il",
]


@st.composite
def subscripts(draw):
    if draw(st.booleans()):
        return draw(st.sampled_from(KNOWN))
    term = st.lists(st.sampled_from("ijkLm"), max_size=4, unique=draw(st.integers(0, 3)) > 0)
    terms = draw(st.lists(term, min_size=1, max_size=4))
    used = draw(st.permutations(sorted({label for term in terms for label in term})))
    out = used[: draw(st.integers(0, len(used)))]
    return ",".join(map("".join, terms)) + "->" + "".join(out)


@st.composite
def operand(draw, shape, fills=True, **options):
    return draw(tensors(shape, fills=fills, **options) | arrays(shape, **options))


@st.composite
def problems(draw, **options):
    text = draw(subscripts())
    choices = st.sampled_from([2, 3, 4, 1] * 4 + [0])
    lengths = {label: draw(choices) for label in sorted(set(text) - set(",->"))}
    operands = []
    for term in text.split("->")[0].split(","):
        own = {k: draw(st.sampled_from([lengths[k]] * 9 + [1])) for k in sorted(set(term))}
        operands.append(draw(operand(tuple(own[label] for label in term), **options)))
    return text, operands


def check(result, expected):
    assert_same(result, expected)
    assert sparsa.is_sparse(result) or isinstance(result, np.ndarray | np.generic)


@given(problems(dtypes=["f8"]))
def test_einsum_is_numpys(problem):
    text, operands = problem
    check(sparsa.einsum(text, *operands), np.einsum(text, *map(dense, operands)))


@given(problems(dtypes=["?", "i8", "c16"]))
def test_einsum_promotes_as_numpy_does(problem):
    text, operands = problem
    check(sparsa.einsum(text, *operands), np.einsum(text, *map(dense, operands)))


@given(problems(dtypes=["f8"], fills=False))
def test_absent_zero_stays_zero_and_the_pattern_follows_from_patterns(problem):
    text, operands = problem
    infinite = [
        x.with_values(np.full(x.values.shape, np.inf))
        if sparsa.is_sparse(x)
        else np.full(x.shape, np.inf if x.ndim else 1.0)  # a plain inf is not annihilated
        for x in operands
    ]
    reached = np.einsum(text, *map(stored, operands))
    result = sparsa.einsum(text, *infinite)
    is_number = all(not sparsa.is_sparse(x) and not x.ndim for x in operands)
    assert_same(result, np.where(reached, 1.0 if is_number else np.inf, 0))
    if sparsa.is_sparse(result):
        np.testing.assert_array_equal(stored(result), reached)


@pytest.mark.parametrize(
    ("text", "kinds", "sparse_ndim"),
    [
        ("ij->ji", "s", 2),
        ("ii->i", "s", 1),
        ("ii", "s", None),
        ("ij->i", "s", None),
        ("ijk->ki", "s", 2),
        ("ij,->ij", "fd", 2),
        ("ij,jk", "ss", 2),
        ("ij,ij", "ss", 0),
        ("ij,jk", "sd", None),
        ("ijk,k", "sd", None),
        ("ij,jk", "hd", 1),
        ("ij,j->ij", "sd", 2),
        ("ij,j->ij", "fd", None),
        ("ij,ij->ij", "ff", 2),
        ("ij,k", "sd", 2),
        ("ij,ik,jk->ij", "sdd", 2),
        ("ij,j,jk->ik", "sds", 2),
        ("ij,jk,kl", "ssd", None),
        ("ijk,jr,kr->ir", "sdd", None),
    ],
)
def test_type_of_the_result(text, kinds, sparse_ndim):
    """Operands are sparse, dense, filled with 1, or half sparse."""
    rng = np.random.default_rng(0)
    for density in (0, 0.5, 1):
        operands = [
            make(rng, (3,) * len(term), "f8", 1 if kind == "h" else None, density, int(kind == "f"))
            for term, kind in zip(text.split("->")[0].split(","), kinds, strict=True)
        ]
        operands = [dense(x) if k == "d" else x for x, k in zip(operands, kinds, strict=True)]
        result = sparsa.einsum(text, *operands)
        assert getattr(result, "sparse_ndim", None) == sparse_ndim
        assert_same(result, np.einsum(text, *map(dense, operands)))


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("ba", [(2, 3)]),
        ("aB, Bc", [(2, 3), (3, 4)]),
        ("zA", [(2, 3)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...i", [(3, 2, 3)]),
        ("i...,i...->...i", [(3, 2), (3, 4, 1)]),
        ("...i->i", [(3,)]),
        ("i->...i", [(3,)]),
        (",", [(), ()]),
    ],
)
def test_notation(text, sizes):
    operands = [make(np.random.default_rng(1), shape) for shape in sizes]
    expected = np.einsum(text, *map(dense, operands))
    assert_same(sparsa.einsum(text, *operands, optimize="optimal"), expected)


def test_sublists_and_keywords():
    a, x = make(np.random.default_rng(2), (2, 3, 4), "f4"), np.ones((4, 2), "f4")
    for lists in ([[..., 30], [30, 1]], [[27, 0, 2], [2, 1]], [[0, ..., 2], [2, 1], [1, ..., 0]]):
        arguments = [lists[0], x, *lists[1:]]
        assert_same(sparsa.einsum(a, *arguments), np.einsum(dense(a), *arguments))
    expected, out = np.einsum("ijk,kl", dense(a), x, dtype="f8"), np.full((2, 3, 2), np.nan)
    assert sparsa.einsum("ijk,kl", a, x, out=out) is out
    assert_same(out, expected)
    assert_same(sparsa.einsum("ijk,kl", a, x, dtype="f8"), expected)
    assert_same(sparsa.einsum("ijk,kl", a, x, dtype="i8", casting="unsafe"), expected.astype("i8"))
    assert sparsa.einsum("ijk,kl", a, x, order="F").flags.f_contiguous
    assert_same(sparsa.einsum("ij,jk", scipy.sparse.csr_array(x), x.T), x @ x.T)


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        *(
            ((text, "a"), {})
            for text in ["i", "ijk", "ii", "i1", "i.j", "...i...", "ij,j", "ij->ii", "ij->k"]
        ),
        *(((text, "a"), {}) for text in ["...j->j", "ij-i", "ij->i->j"]),
        (("ij,ij", "a", np.ones((3, 2))), {}),
        (("ii", np.ones((1, 2))), {}),
        (("ij",), {}),
        (("a", [0, 52]), {}),
        (("a", [0, 1.0]), {}),
        (("a", 0), {}),
        (("ij->i", "a"), {"dtype": "f4"}),
        (("ij->i", "a"), {"out": np.ones(3)}),
        (("ij->i", "a"), {"out": np.ones(2, int)}),
        (("ij->i", "a"), {"order": "Z"}),
    ],
)
def test_errors_are_numpys(arguments, keywords):
    def given_as(a):
        return [a if isinstance(x, str) and x == "a" else x for x in arguments]

    with pytest.raises((TypeError, ValueError)) as expected:
        np.einsum(*given_as(np.ones((2, 3))), **keywords)
    with pytest.raises(expected.type, match="einsum"):
        sparsa.einsum(*given_as(sparsa.from_dense(np.ones((2, 3)))), **keywords)


@given(data=st.data())
def test_tensordot(data):
    left, free = data.draw(shapes()), data.draw(shapes(max_rank=2))
    axes = data.draw(st.permutations(range(len(left))))[: data.draw(st.integers(0, len(left)))]
    places = data.draw(st.permutations(range(len(axes) + len(free))))
    lengths = dict(zip(places, [left[axis] for axis in axes] + list(free), strict=True))
    right = tuple(lengths[axis] for axis in range(len(places)))
    a, b = (data.draw(operand(shape, dtypes=["f8", "i8"])) for shape in (left, right))
    pairs = [axis - len(left) for axis in axes], places[: len(axes)]
    check(sparsa.tensordot(a, b, pairs), np.tensordot(dense(a), dense(b), pairs))


@pytest.mark.parametrize("name", ["dot", "inner", "outer", "vdot"])
@given(data=st.data())
def test_relatives(name, data):
    left, right = data.draw(shapes(max_rank=3)), list(data.draw(shapes(max_rank=3)))
    if name == "vdot":
        right = data.draw(st.permutations(left))
    elif left and right:
        right[-min(len(right), 2) if name == "dot" else -1] = left[-1]
    a, b = (data.draw(operand(tuple(s), dtypes=["i8", "c16"])) for s in (left, right))
    check(getattr(sparsa, name)(a, b), getattr(np, name)(dense(a), dense(b)))


def test_errors_of_the_relatives():
    a = sparsa.from_dense(np.ones((2, 3)))
    for name, arguments, kind in [
        ("tensordot", (a, 1), ValueError),
        ("tensordot", (np.ones((1, 3)),), ValueError),
        ("tensordot", (a, 3), IndexError),
        ("tensordot", (a, ([0, 0], [0, 0])), ValueError),
        ("tensordot", (a, ([0], [0, 1])), ValueError),
        ("tensordot", (a, 1.5), TypeError),
        ("dot", (a,), ValueError),
        ("dot", (np.ones(3), np.ones(2, "f4")), ValueError),
        ("inner", (a.T,), ValueError),
        ("vdot", (np.ones(5),), ValueError),
    ]:
        with pytest.raises(kind, match=name):
            getattr(sparsa, name)(a, *arguments)


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
def test_half_precision_accumulates_in_float32(dtype):
    t, x = sparsa.from_dense(np.ones((1, 64, 64), dtype)), np.ones((64, 2), dtype)
    assert_same(sparsa.einsum("ijk,jr,kr->ir", t, x, x), np.full((1, 2), 4096, dtype))


def test_huge_axes():
    a = sparsa.coo([[0, 5, HUGE - 1], [5, HUGE - 1, HUGE - 1]], [2.0, 3.0, 4.0], (HUGE, HUGE))
    assert sparsa.einsum("ii", a) == 4
    assert sparsa.einsum("ii->i", a).coords.tolist() == [[HUGE - 1]]
    assert sparsa.einsum("ij,jk,kl", a, a, a).values.tolist() == [24, 48, 64]
    assert sparsa.einsum("ij,jk,ik->", a, a, a).to_dense() == 100
    assert sparsa.einsum("ij,k->ijk", a, np.ones(2)).values.shape == (3, 2)
    assert sparsa.tensordot(a, a, 0).nnz == 9
    assert sparsa.dot(a, a).values.tolist() == [6, 12, 16]
    assert sparsa.inner(a, a).values.tolist() == [4, 9, 12, 12, 16]
    assert sparsa.vdot(a, a).to_dense() == 29
    t = sparsa.einsum("ij,k->ijk", a, sparsa.from_dense([1.0, 2.0]))
    assert sparsa.einsum("ijk,kr,ij->r", t, np.eye(2), a).tolist() == [29, 58]
    with pytest.raises(MemoryError):
        sparsa.einsum("ijk,kr,kr->ir", t, np.eye(2), np.eye(2))


@pytest.mark.parametrize(
    ("shape", "rank"), [((3, 900, 800), 150), ((50, 60, 70, 3), 7), ((20, 20, 3, 20, 20), 16)]
)
def test_mttkrp_on_every_axis_holds_no_large_temporary(shape, rank, several_threads, peak_bytes):
    rng, labels = np.random.default_rng(3), "ijklm"[: len(shape)]
    t = make(rng, shape, density=90_000 / np.prod(shape))
    factors = [rng.integers(-2, 3, (n, rank)).astype(float) for n in shape]
    for axis, label in enumerate(labels):
        text = ",".join([labels, *(f"{k}r" for k in labels if k != label)]) + f"->{label}r"
        others = factors[:axis] + factors[axis + 1 :]
        expected = np.einsum(text, dense(t), *others, optimize=("greedy", 10**8))
        assert_same(sparsa.einsum(text, t, *others), expected, sparse=False)
        limit = 2 * (t.nbytes + sum(x.nbytes for x in factors))
        assert peak_bytes(lambda: sparsa.einsum(text, t, *others)) < limit  # noqa: B023
    text = ",".join([labels, *(f"{k}r" for k in labels)]) + f"->{labels}"
    rows = np.prod([x[column[::50]] for x, column in zip(factors, t.coords, strict=True)], axis=0)
    assert_same(sparsa.einsum(text, t, *factors).values[::50], t.values[::50] * rows.sum(axis=1))


@pytest.mark.parametrize("text", ["ij,ik,jk->ij", "ik,kl,jl,ij->ij", "ik,jk,ij->", "ij,ik,jl->kl"])
def test_order_of_contraction_avoids_dense_temporaries(text, peak_bytes):
    rng, n = np.random.default_rng(4), 5000
    a, x = sparsa.coo(rng.integers(0, n, (2, 50_000)), 1.0, (n, n)), np.ones((n, 32))
    operands = [{"ij": a, "kl": x[:32]}.get(term, x) for term in text.split("->")[0].split(",")]
    sparsa.einsum(text, *operands)
    assert peak_bytes(lambda: sparsa.einsum(text, *operands)) < 2 * (a.nbytes + 2 * x.nbytes)


def test_a_sum_over_a_long_dense_axis_is_accurate():
    n, tenth = 100_000, np.float32(0.1)
    a = sparsa.coo([[0, 0, 1], [0, 1, 1]], np.full((3, n), tenth), (2, 2, n))
    found = sparsa.tensordot(a, np.ones((2, n, 2), np.float32))
    np.testing.assert_allclose(found[1], n * float(tenth), rtol=2e-5)


@pytest.mark.parametrize(
    "subscripts",
    ["ijab,jb->ia", "ijab,jbf->fai", "ijab,jkbc->ikac", "ijab,jkbc->iakc", "ijab,ijbc->ijac"],
)
def test_blocks_on_dense_axes(subscripts):
    rng, second = np.random.default_rng(0), subscripts[5:].partition("-")[0]
    a = sparsa.coo(rng.integers(0, 9, (2, 60)), small_numbers(rng, (60, 3, 3), "f8"), (9, 9, 3, 3))
    b = a[::-1] if len(second) == 4 else small_numbers(rng, (9, 3, 1)[: len(second)], "f8")
    expected = np.einsum(subscripts, dense(a), sparsa.to_dense(b))
    np.testing.assert_array_equal(sparsa.to_dense(sparsa.einsum(subscripts, a, b)), expected)


@pytest.mark.parametrize("number", [np.nan, np.inf])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_plain_number_meets_absent_zeros_as_in_numpy(number):
    x = np.array([[0.0, 2], [3, 4]])
    a = sparsa.from_dense(x)
    assert_same(np.tensordot(a, number, 0), x * number)
    assert_same(np.einsum("ij,->ij", a, number), x * number)
    assert_same(np.einsum(",ij->i", number, a), (x * number).sum(1))
