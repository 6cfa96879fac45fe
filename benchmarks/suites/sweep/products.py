"""Products."""

from functools import partial
from math import isqrt
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.entries import Entries, canonical
from benchmarks.operands import Operands
from benchmarks.suites.sweep import (
    BOUNDED,
    EVERY,
    HUGE,
    INEXACT,
    MATRICES,
    NUMBERS,
    NUMPY,
    SQUARE,
    UNTRACED,
    area,
    call,
    places,
)
from benchmarks.table import SAME

PLAIN = tuple(name for name in EVERY if name != "channels")
# Those whose product with their transpose has a size in proportion to their own.
FACTORS = ("matrix", "batch", "long-row", *HUGE)
# No two entries of a row may be equal by rounding, or libraries would keep different ones.
RANKED = ("float64",)


def _root(o: Operands) -> Entries:
    """A matrix whose Kronecker square has the case's size."""
    return o.on(inputs.pattern(o.folder, "matrix", isqrt(o.case.size) + 1, o.case.seed))


def _at(o: Operands, shape: tuple[int, ...], *coords: Any) -> Entries:
    return o.on(canonical(np.stack(coords), shape), seed=4)


def _aggregates(o: Operands) -> Entries:
    rows = np.arange(o.shape[1])
    return _at(o, (len(rows), len(rows) // 8 + 1), rows, rows // 8)


OPERANDS = {
    "root": _root,
    "tile": lambda o: o.dense(*[isqrt(isqrt(o.case.size)) + 1] * 2),
    "aggregates": _aggregates,
    "scaling": lambda o: _at(o, o.shape[:1] * 2, *[np.arange(o.shape[0])] * 2),
    "query": lambda o: _at(o, o.shape[:1], places(o, 0)[:50]),
    # One for each axis, as in a CP decomposition.
    "f0": lambda o: o.dense(o.shape[0], o.case.width, seed=4),
    "f1": lambda o: o.dense(o.shape[1], o.case.width, seed=5),
    "f2": lambda o: o.dense(o.shape[2], o.case.width, seed=6),
    "f3": lambda o: o.dense(o.shape[3], o.case.width, seed=7),
    "per_head": lambda o: o.dense(*o.shape[1:], o.case.width),
    "room": lambda o: o.dense(o.shape[0], o.case.width, seed=8),
}


_looped = partial(call, fresh=False, on=MATRICES)
_sparse = partial(call, on=FACTORS, max_entries=500_000)
_cubes = partial(_looped, on=("3-D", "batch"), max_entries=5_000_000)
_masks = partial(_looped, reference=(), max_entries=5_000_000)
_kron = partial(call, on=("matrix",))

ROWS = [
    # Sparse and dense
    _looped("a @ v", scipy=SAME, torch=SAME, jax=SAME, on=BOUNDED),
    _looped("u @ a", scipy=SAME, torch=(SAME, "a.t() @ u"), jax=SAME, on=BOUNDED),
    _looped("a @ x", scipy=SAME, torch=SAME, jax=SAME, on=(*MATRICES, "batch")),
    _looped("a.mT @ y", scipy="a.T @ y", torch=SAME, on=(*MATRICES, "batch")),
    _looped("y.mT @ a", scipy=SAME, torch=SAME, on=(*MATRICES, "batch")),
    _looped("a.matvec(v)", scipy="a @ v", reference="a @ v"),
    _looped(
        "a.rmatvec(u)", scipy="(u.conj() @ a).conj()", reference="a.T.conj() @ u", dtypes=INEXACT
    ),
    _looped("a.rmatmat(y)", scipy="a.T.conj() @ y", reference="a.T.conj() @ y", dtypes=INEXACT),
    _looped("xp.matmul(a, x, out=room)", scipy="a @ x", reference="a @ x", interfaces=NUMPY),
    _looped(
        "sparsa.gemm(a, x, y, alpha=2, beta=3)",
        scipy="2 * (a @ x) + 3 * y",
        torch="torch.addmm(y, a, x, alpha=2, beta=3)",
        reference="2 * (a @ x) + 3 * y",
        dtypes=NUMBERS,
    ),
    _looped("xp.dot(a, v)", scipy="a.dot(v)", torch="a @ v"),
    _looped("xp.inner(a, v)", scipy="a @ v", torch="a @ v"),
    _looped("np.vecdot(v, a)", scipy="a @ v.conj()", torch="a @ v.conj()", interfaces=("numpy",)),
    _looped("xp.tensordot(a, x, 1)", scipy="a @ x", torch="a @ x"),
    _looped("xp.einsum('i,ij,j', u, a, v)", scipy="u @ (a @ v)", torch="u @ (a @ v)"),
    # Masked
    _masks(
        "sparsa.matmul(y, x.mT, mask=a)",
        scipy="sddmm(a, y, x)",
        torch="torch.sparse.sampled_addmm(a, y, x.mT, beta=0)",
        on=(*MATRICES, "batch"),
        dtypes=INEXACT,
    ),
    _masks("sparsa.matmul(a, r, mask=a)", on=("matrix", "batch"), max_entries=500_000),
    _masks("xp.einsum('ij,ik,jk->ij', a, y, x)", scipy="sddmm(a, y, x) * a", reference=SAME),
    # Both sparse
    _sparse("a @ r", scipy="in_order(a @ r)", torch=SAME),
    _sparse("a @ b", scipy="in_order(a @ b)", torch=SAME, on=("pruned",)),
    _sparse("a @ a.mT", scipy="in_order(a @ a.T)", torch=SAME),
    _sparse("scaling @ a", scipy="in_order(scaling @ a)", torch=SAME, on=MATRICES),
    _sparse("query @ a", scipy="in_order(query @ a)", on=MATRICES, fresh=False),
    _sparse(
        "aggregates.T @ a @ aggregates",
        scipy=(
            "in_order(aggregates.T.tocsr() @ a @ aggregates)",
            "in_order(aggregates.T.tocsr() @ (a @ aggregates))",
        ),
        on=SQUARE,
    ),
    _sparse(
        "np.linalg.multi_dot([aggregates.T, a, aggregates])",
        scipy="in_order(aggregates.T.tocsr() @ a @ aggregates)",
        on=SQUARE,
        interfaces=("numpy",),
    ),
    _sparse("a.pattern @ r.pattern", reference=(), dtypes=("float32",), interfaces=("numpy",)),
    _sparse("sparsa.matmul_topk(a, r, 10)", reference=(), dtypes=RANKED, interfaces=UNTRACED),
    call("xp.vdot(a, b)", scipy="(a.conj() * b).sum()", torch="(a.conj() * b).sum()", on=PLAIN),
    _kron("xp.kron(root, root)", scipy="sp.kron(root, root, format='csr')"),
    _kron("xp.kron(root, tile)", scipy="sp.kron(root, tile, format='csr')"),
    _kron("xp.kron(tile, root)", scipy="sp.kron(tile, root, format='csr')"),
    call("xp.outer(query, v)", on=("matrix",), max_entries=5_000_000),
    call("xp.outer(v, query)", on=("matrix",), max_entries=5_000_000),
    # Tensors
    _cubes("xp.einsum('ijk,jr,kr->ir', a, f1, f2)", scipy="mttkrp(a, 0, f1, f2)"),
    _cubes("xp.einsum('ijk,ir,jr->kr', a, f0, f1)", scipy="mttkrp(a, 2, f0, f1)"),
    _cubes(
        "xp.einsum('ijkl,ir,kr,lr->jr', a, f0, f2, f3)",
        scipy="mttkrp(a, 1, f0, f2, f3)",
        on=("4-D",),
    ),
    _cubes("xp.einsum('ijk,ir,jr,kr->ijk', a, f0, f1, f2)"),
    _cubes("xp.einsum('ijk,j,k->i', a, u, v)", scipy="(a @ v) @ u"),
    _cubes("xp.tensordot(a, f1, (1, 0))", scipy="a.tensordot(f1, ([1], [0]))", max_entries=500_000),
    _looped("xp.einsum('ijh,jhf->ihf', a, per_head)", on=("channels",)),
    _looped("xp.einsum('ijh,jf->ihf', a, f1)", on=("channels",)),
]
SUITES = area(ROWS, globals())
