"""Products."""

from functools import partial
from math import isqrt
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.sweep import structures
from benchmarks.sweep.call import (
    BOUNDED,
    EVERY,
    HUGE,
    INEXACT,
    MATRICES,
    NUMBERS,
    NUMPY,
    SAME,
    SQUARE,
    UNTRACED,
    Call,
)
from benchmarks.sweep.idioms import in_order  # noqa: F401
from benchmarks.sweep.operands import Entries, Given, define

PLAIN = tuple(name for name in EVERY if name != "channels")
# Those whose product with their transpose has a size in proportion to their own.
FACTORS = ("matrix", "batch", "long-row", *HUGE)
# No two entries of a row may be equal by rounding, or libraries would keep different ones.
RANKED = ("float64",)


def _root(g: Given) -> Entries:
    """A matrix whose Kronecker square has the case's size."""
    return g.on(structures.positions(g.folder, "matrix", isqrt(g.case.size) + 1, g.case.seed))


def _at(g: Given, shape: tuple[int, ...], *coords: Any) -> Entries:
    return g.on(structures.canonical(np.stack(coords), shape), seed=4)


def _aggregates(g: Given) -> Entries:
    rows = np.arange(g.shape[1])
    return _at(g, (len(rows), len(rows) // 8 + 1), rows, rows // 8)


define(
    root=_root,
    tile=lambda g: g.dense(*[isqrt(isqrt(g.case.size)) + 1] * 2),
    aggregates=_aggregates,
    scaling=lambda g: _at(g, g.shape[:1] * 2, *[np.arange(g.shape[0])] * 2),
    query=lambda g: _at(g, g.shape[:1], g.places(0)[:50]),
    # One for each axis, as in a CP decomposition.
    f0=lambda g: g.dense(g.shape[0], g.case.width, seed=4),
    f1=lambda g: g.dense(g.shape[1], g.case.width, seed=5),
    f2=lambda g: g.dense(g.shape[2], g.case.width, seed=6),
    f3=lambda g: g.dense(g.shape[3], g.case.width, seed=7),
    per_head=lambda g: g.dense(*g.shape[1:], g.case.width),
    room=lambda g: g.dense(g.shape[0], g.case.width, seed=8),
)


def mttkrp(a: Any, axis: int, *factors: Any) -> Any:
    """SciPy's best: gather and multiply the rows, and add them up by a sparse product."""
    first, *others = (
        x.take(own, axis=0)
        for x, own in zip(factors, a.coords[:axis] + a.coords[axis + 1 :], strict=True)
    )
    for rows in others:
        first *= rows
    return (
        sp.csc_array((a.data, a.coords[axis], np.arange(a.nnz + 1)), (a.shape[axis], a.nnz)) @ first
    )


def sddmm(a: Any, x: Any, y: Any) -> Any:
    """`x @ y.T` at the entries of SciPy's `a`."""
    left = np.repeat(x, np.diff(a.indptr), axis=0)
    values = np.einsum("pk,pk->p", left, y.take(a.indices, axis=0))
    return sp.csr_array((values, a.indices, a.indptr), a.shape)


_looped = partial(Call, fresh=False, on=MATRICES)
_sparse = partial(Call, on=FACTORS, max_entries=500_000)
_cubes = partial(_looped, on=("3-D", "batch"), max_entries=5_000_000)
_masks = partial(_looped, dense=(), max_entries=5_000_000)
_kron = partial(Call, on=("matrix",))

CALLS = [
    # Sparse and dense
    _looped("a @ v", scipy=SAME, torch=SAME, jax=SAME, on=BOUNDED),
    _looped("u @ a", scipy=SAME, torch=(SAME, "a.t() @ u"), jax=SAME, on=BOUNDED),
    _looped("a @ x", scipy=SAME, torch=SAME, jax=SAME, on=(*MATRICES, "batch")),
    _looped("a.mT @ y", scipy="a.T @ y", torch=SAME, on=(*MATRICES, "batch")),
    _looped("y.mT @ a", scipy=SAME, torch=SAME, on=(*MATRICES, "batch")),
    _looped("a.matvec(v)", scipy="a @ v", dense="a @ v"),
    _looped("a.rmatvec(u)", scipy="(u.conj() @ a).conj()", dense="a.T.conj() @ u", dtypes=INEXACT),
    _looped("a.rmatmat(y)", scipy="a.T.conj() @ y", dense="a.T.conj() @ y", dtypes=INEXACT),
    _looped("xp.matmul(a, x, out=room)", scipy="a @ x", dense="a @ x", interfaces=NUMPY),
    _looped(
        "sparsa.gemm(a, x, y, alpha=2, beta=3)",
        scipy="2 * (a @ x) + 3 * y",
        torch="torch.addmm(y, a, x, alpha=2, beta=3)",
        dense="2 * (a @ x) + 3 * y",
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
    _masks("xp.einsum('ij,ik,jk->ij', a, y, x)", scipy="sddmm(a, y, x) * a", dense=SAME),
    # Both sparse
    _sparse("a @ r", scipy="in_order(a @ r)", torch=SAME),
    _sparse("a @ b", scipy="in_order(a @ b)", torch=SAME, on=("pruned",)),
    _sparse("a @ a.mT", scipy="in_order(a @ a.T)", torch=SAME),
    _sparse("scaling @ a", scipy="in_order(scaling @ a)", torch=SAME, on=MATRICES),
    _sparse("query @ a", scipy="in_order(query @ a)", on=MATRICES, whole=False, fresh=False),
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
    _sparse("a.pattern @ r.pattern", dense=(), dtypes=("float32",), interfaces=("numpy",)),
    _sparse("sparsa.matmul_topk(a, r, 10)", dense=(), dtypes=RANKED, interfaces=UNTRACED),
    Call("xp.vdot(a, b)", scipy="(a.conj() * b).sum()", torch="(a.conj() * b).sum()", on=PLAIN),
    _kron("xp.kron(root, root)", scipy="sp.kron(root, root, format='csr')"),
    _kron("xp.kron(root, tile)", scipy="sp.kron(root, tile, format='csr')"),
    _kron("xp.kron(tile, root)", scipy="sp.kron(tile, root, format='csr')"),
    Call("xp.outer(query, v)", on=("matrix",), max_entries=5_000_000),
    Call("xp.outer(v, query)", on=("matrix",), max_entries=5_000_000),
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
    _cubes("xp.tensordot(a, f1, (1, 0))", scipy="a.tensordot(f1, (1, 0))", max_entries=500_000),
    _looped("xp.einsum('ijh,jhf->ihf', a, per_head)", on=("channels",)),
    _looped("xp.einsum('ijh,jf->ihf', a, f1)", on=("channels",)),
]
