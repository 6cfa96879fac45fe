"""Elementwise operations and reductions."""

from functools import partial
from operator import iadd, imul  # noqa: F401
from typing import Any

from scipy.sparse.linalg import norm  # noqa: F401
from scipy.special import expit  # noqa: F401

from benchmarks.suites.sweep import (
    BOUNDED,
    EAGER,
    EVERY,
    FLOATS,
    FORWARD,
    INEXACT,
    INTEGERS,
    MATRICES,
    NUMBERS,
    REALS,
    TENSORS,
    area,
    call,
)
from benchmarks.table import SAME, Row

COMPLEX = ("complex128", "complex64")
LOGICAL = ("bool", *INTEGERS)
NUMPY_FLOATS = FLOATS[:3]  # NumPy's `nan_to_num` and `round` do not know bfloat16


def _values(code: str, data: str = "", *others: str, **limits: Any) -> Row:
    """Work on the values alone, where SciPy's users compute the `data` with NumPy."""
    spellings = (*others, f"holding(a, {data})") if data else others
    return call(code, scipy=spellings, fresh=False, **limits)


_reduction = partial(call, fresh=False, on=BOUNDED)
_of_matrix = partial(call, fresh=False, on=MATRICES)
_of_tensor = partial(call, fresh=False, on=TENSORS)
_overall = partial(call, fresh=False)
_REAL_RESULT = {"dtypes": REALS, "interfaces": FORWARD}

ROWS = [
    _values("a * 2", "a.data * 2", SAME, torch=SAME, jax=SAME, dtypes=NUMBERS),
    _values("a / 2.5", "a.data / 2.5", SAME, torch=SAME),
    _values("a + 1"),
    _values("-a", "-a.data", SAME, torch=SAME, dtypes=NUMBERS),
    _values("abs(a)", "abs(a.data)", SAME, torch=SAME),
    _values("a ** 2", "a.data ** 2", SAME, torch=SAME, dtypes=NUMBERS),
    _values("a ** 1.5", "a.data ** 1.5", SAME, torch=SAME, dtypes=INEXACT),
    _values("a // 2", "a.data // 2", dtypes=(*INTEGERS, *FLOATS), interfaces=FORWARD),
    _values("a % 2", "a.data % 2", dtypes=(*INTEGERS, *FLOATS), interfaces=FORWARD),
    _values("a > 1", "a.data > 1", **_REAL_RESULT),
    _values("a < 1", **_REAL_RESULT),
    _values("a == 1", "a.data == 1", interfaces=FORWARD),
    _values("~a", dtypes=LOGICAL),
    _values("imul(a, 1)", "", SAME, dtypes=NUMBERS, interfaces=EAGER),
    _values("np.log1p(a)", "np.log1p(a.data)", "a.log1p()", torch="a.log1p()"),
    _values("np.sqrt(a)", "np.sqrt(a.data)", "a.sqrt()", torch="a.sqrt()"),
    _values("np.tanh(a)", "np.tanh(a.data)", "a.tanh()", torch="a.tanh()"),
    _values("np.exp(a)"),
    _values(
        "a.astype('float32')",
        "a.data.astype('float32')",
        torch="a.to(torch.float32, copy=True)",
        dtypes=REALS,
    ),
    _values("a.astype('float16')", torch="a.to(torch.float16, copy=True)", dtypes=REALS),
    _values("a.astype(bool)", "a.data.astype(bool)", interfaces=FORWARD),
    _values("a.map(lambda z: z * z + 1)", "a.data * a.data + 1", reference=(), dtypes=NUMBERS),
    _values("xp.clip(a, 0, 1)", "a.data.clip(0, 1)", dtypes=REALS),
    _values("xp.round(a, 2)", "a.data.round(2)", dtypes=NUMPY_FLOATS, interfaces=FORWARD),
    _values("xp.nan_to_num(a)", "np.nan_to_num(a.data)", dtypes=NUMPY_FLOATS),
    _values("xp.real(a)", "a.data.real", SAME, dtypes=COMPLEX),
    _values("xp.imag(a)", "a.data.imag", SAME, dtypes=COMPLEX),
    _values("a.real * a.imag", "a.data.real * a.data.imag", dtypes=COMPLEX),
    _values("xp.conj(a).copy()", "a.data.conj()", dtypes=COMPLEX),
    _values("a.conjugate() * a", "a.data.conj() * a.data", dtypes=COMPLEX),
    _values(
        "sparsa.relu(a)", "np.maximum(a.data, 0)", torch="a.relu()", reference=(), dtypes=REALS
    ),
    _values("sparsa.sigmoid(a)", reference="expit(a)", dtypes=FLOATS),
    _values("sparsa.hard_sigmoid(a)", reference="np.clip(0.2 * a + 0.5, 0, 1)", dtypes=FLOATS),
    _values("xp.where(a > 1, a, 0)", "a.data * (a.data > 1)", dtypes=REALS),
    _values("xp.isclose(a, 1)", "np.isclose(a.data, 1)", interfaces=FORWARD),
    _values("a * a", "a.data * a.data", SAME, torch=SAME),
    _values("sparsa.add(a, a, alpha=2, beta=3)", "2 * a.data + 3 * a.data", reference="5 * a"),
    # With dense operands
    _values("a * column", "a.data * each(a, column[:, 0])", SAME, torch=SAME, on=BOUNDED),
    _values("a / column", "a.data / each(a, column[:, 0])", SAME, on=BOUNDED),
    _values("a * v", "a.data * v[a.indices]", SAME, torch=SAME, on=BOUNDED),
    _values("a * full", "", SAME, torch=SAME, on=BOUNDED[1:]),
    _values("a + full", "", SAME, torch="full + a", on=BOUNDED[1:]),
    _values(
        "a.map(np.subtract, column)",
        "a.data - each(a, column[:, 0])",
        reference=(),
        on=BOUNDED,
        dtypes=NUMBERS,
        interfaces=("numpy",),
    ),
    # With another pattern
    call("a + b", scipy=SAME, torch=SAME),
    call("a - b", scipy=SAME, torch=SAME, dtypes=NUMBERS),
    call("a * b", scipy=SAME, torch=SAME),
    call("a / b", reference=()),
    call("iadd(a, b)", scipy="a + b", torch="a + b", interfaces=EAGER),
    call("a + a.mT", scipy="a + a.T", torch="a + a.t()", on=("matrix", "pruned", "batch", "huge")),
    call("a * b[:1]", scipy=SAME, on=(*MATRICES, *TENSORS)),
    call("np.maximum(a, b)", scipy="a.maximum(b)", dtypes=REALS),
    call("a != b", scipy=SAME, interfaces=FORWARD),
    call("a & b", scipy="a * b", dtypes=LOGICAL),
    call("a | b", scipy="a + b", dtypes=LOGICAL[:1]),
    call("a ^ b", scipy="a != b", dtypes=LOGICAL[:1]),
    call(
        "sparsa.add(a, b, alpha=2, beta=3)",
        scipy="holding(a, 2 * a.data) + holding(b, 3 * b.data)",
        torch="torch.add(2 * a, b, alpha=3)",
        reference="2 * a + 3 * b",
    ),
    call("xp.where(a > 1, a, b)", dtypes=REALS),
    call("xp.allclose(a, b)", scipy="abs(a - b).max() <= 1e-8", interfaces=EAGER),
    call("xp.array_equal(a, b)", scipy="(a != b).nnz == 0", interfaces=EAGER),
    call("a.pattern | b.pattern", reference=(), interfaces=("numpy",), dtypes=("bool",)),
    call("a.pattern & b.pattern", reference=(), interfaces=("numpy",), dtypes=("bool",)),
    call("xp.nonzero(a)", scipy="a.nonzero()", interfaces=EAGER),
    call("xp.argwhere(a)", scipy="np.stack(a.nonzero(), 1)", interfaces=EAGER),
    # Over all axes
    _overall("xp.sum(a)", scipy=("a.sum()", "a.data.sum()"), torch="a.sum()"),
    _overall("xp.max(a)", scipy="a.max()", dtypes=REALS),
    _overall("xp.mean(a)", scipy="a.data.sum() / np.prod(a.shape, dtype=float)"),
    _overall("xp.std(a)"),
    _overall("xp.any(a)", scipy="a.data.any()", interfaces=FORWARD),
    _overall("xp.argmax(a)", scipy="a.argmax()", dtypes=REALS, interfaces=EAGER),
    _overall("xp.count_nonzero(a)", scipy="np.count_nonzero(a.data)", interfaces=EAGER),
    _overall("sparsa.sparsity(a)", reference="np.mean(a == 0)", interfaces=EAGER),
    _overall("np.linalg.norm(a)", scipy="np.linalg.norm(a.data)", torch="a.norm()"),
    _overall("xp.nansum(a)", scipy="np.nansum(a.data)", dtypes=INEXACT),
    # Along rows, along columns and along several axes
    _reduction(
        "xp.sum(a, axis=-1)",
        scipy=("a.sum(axis=-1)", "sums(a, 1)"),
        torch="a.sum(-1)",
        on=EVERY[:-1],
    ),
    _reduction("xp.sum(a, axis=0)", scipy=("a.sum(axis=0)", "sums(a, 0)"), torch="a.sum(0)"),
    _reduction("xp.sum(a, axis=-1, keepdims=True)", scipy="sums(a, 1)[:, None]"),
    _reduction(
        "xp.sum(a, axis=0, dtype='float64')",
        scipy="np.bincount(a.indices, a.data, a.shape[1])",
        dtypes=("float32", *FLOATS[2:], *INTEGERS),
        interfaces=EAGER,
    ),
    _reduction(
        "sparsa.sum(a, axis=0, dense=False)", torch="a.sum(0)", reference="a.sum(0)", on=EVERY
    ),
    _of_tensor("xp.sum(a, axis=1)", scipy="a.sum(axis=1)", torch="a.sum(1)"),
    _of_tensor("xp.sum(a, axis=(-2, -1))", scipy="a.sum(axis=(-2, -1))", torch="a.sum((-2, -1))"),
    _of_tensor("xp.sum(a, axis=(0, 1))", scipy="a.sum(axis=(0, 1))", torch="a.sum((0, 1))"),
    _of_tensor("xp.max(a, axis=(0, 2))", dtypes=REALS),
    _reduction("xp.prod(a, axis=-1)"),
    _reduction("sparsa.prod(a, axis=0, stored=True)", reference=()),
    _reduction("xp.max(a, axis=-1)", scipy="by_rows(np.maximum, a, a.data)", dtypes=REALS),
    _reduction("xp.max(a, axis=0)", scipy="a.max(axis=0)", dtypes=REALS),
    _reduction("xp.min(a, axis=0)", scipy="a.min(axis=0)", dtypes=REALS),
    _reduction(
        "sparsa.min(a, axis=-1, stored=True)",
        scipy="by_rows(np.minimum, a, a.data)",
        reference=(),
        dtypes=REALS,
    ),
    _reduction("xp.mean(a, axis=-1)", scipy="sums(a, 1) / a.shape[1]"),
    _reduction("xp.mean(a, axis=0)", scipy="sums(a, 0) / a.shape[0]"),
    _reduction(
        "sparsa.mean(a, axis=0, stored=True)",
        scipy="sums(a, 0) / np.bincount(a.indices, None, a.shape[1])",
        reference=(),
    ),
    _reduction("xp.var(a, axis=0)", scipy="variance(a, 0)"),
    _reduction("xp.std(a, axis=-1)", scipy="np.sqrt(variance(a, 1))"),
    _reduction("xp.any(a, axis=-1)", scipy="by_rows(np.logical_or, a, a.data)", interfaces=FORWARD),
    _reduction("xp.all(a, axis=0)", interfaces=FORWARD),
    _reduction("xp.argmax(a, axis=-1)", scipy="a.argmax(axis=-1)", **_REAL_RESULT),
    _reduction("xp.argmin(a, axis=0)", scipy="a.argmin(axis=0)", **_REAL_RESULT),
    _reduction(
        "xp.count_nonzero(a, axis=0)", scipy="a.tocsr().count_nonzero(0)", interfaces=FORWARD
    ),
    _reduction(
        "xp.count_nonzero(a, axis=-1)", scipy="a.tocsr().count_nonzero(-1)", interfaces=FORWARD
    ),
    _reduction(
        "sparsa.logsumexp(a, axis=-1)", reference="np.log(np.exp(a).sum(-1))", dtypes=FLOATS
    ),
    _reduction("sparsa.logsumexp(a, axis=0, stored=True)", reference=(), dtypes=FLOATS),
    _reduction(
        "sparsa.norm(a, axis=-1)",
        scipy="np.sqrt(sums(holding(a, a.data * a.data), 1))",
        reference="np.linalg.norm(a, axis=-1)",
    ),
    _reduction(
        "sparsa.vector_norm(a, axis=0, ord=1)",
        scipy="sums(holding(a, abs(a.data)), 0)",
        reference="abs(a).sum(0)",
    ),
    _of_matrix("np.linalg.norm(a, np.inf)", scipy="norm(a, np.inf)", dtypes=INEXACT),
    _reduction("xp.nansum(a, axis=-1)", dtypes=INEXACT),
    _reduction("xp.nanprod(a, axis=-1)", dtypes=INEXACT),
    _reduction("xp.nanmax(a, axis=-1)", scipy="by_rows(np.fmax, a, a.data)", dtypes=FLOATS),
    _reduction("xp.nanmin(a, axis=0)", scipy="a.nanmin(axis=0)", dtypes=FLOATS),
    _reduction("xp.nanmean(a, axis=0)", dtypes=INEXACT),
    _reduction("xp.nanvar(a, axis=-1)", dtypes=INEXACT),
    _reduction("xp.nanstd(a, axis=0)", dtypes=INEXACT),
    _reduction("xp.nanargmax(a, axis=-1)", dtypes=FLOATS, interfaces=EAGER),
    _reduction("xp.nanargmin(a, axis=0)", dtypes=FLOATS, interfaces=EAGER),
    *(
        call(code, scipy, torch, reference=(), dtypes=FLOATS, fresh=False)
        for code, scipy, torch in [
            ("sparsa.softmax(a)", "row_softmax(a)", "torch.sparse.softmax(a, a.ndim - 1)"),
            ("sparsa.softmax(a, axis=0)", (), "torch.sparse.softmax(a, 0)"),
            ("sparsa.softmax_grad(a, a)", (), ()),
            ("sparsa.softmax_grad(a, b, axis=0)", (), ()),
        ]
    ),
]
SUITES = area(ROWS, globals())
