"""Building, converting, reshaping and indexing."""

import pickle  # noqa: F401
from functools import partial
from itertools import islice, pairwise  # noqa: F401
from math import prod
from typing import Any

import numpy as np

from benchmarks.entries import Array, Dense, Entries
from benchmarks.operands import Operands, after  # noqa: F401
from benchmarks.suites.sweep import (
    BOUNDED,
    EAGER,
    EVERY,
    FORWARD,
    HUGE,
    MATRICES,
    NUMBERS,
    NUMPY,
    REALS,
    SQUARE,
    TENSORS,
    UNTRACED,
    area,
    call,
)
from benchmarks.table import SAME, Row

PLANES = (*MATRICES, *HUGE)
SPARSE = (*PLANES, *TENSORS)  # without dense axes
COUNTABLE = (*BOUNDED, "wide")  # with fewer than 2**63 elements
PIECES = 200


def assigned(a: Any, key: Any, value: Any) -> Any:
    a[key] = value
    return a


def pruned(a: Any, threshold: float) -> Any:
    """SciPy's array without its small entries."""
    a = a.copy()
    a.data[abs(a.data) <= threshold] = 0
    a.eliminate_zeros()
    return a


def cleared(a: Any, rows: Array) -> Any:
    """SciPy's matrix without the entries of some rows."""
    chosen = np.zeros(a.shape[0], bool)
    chosen[rows] = True
    a.data[chosen.repeat(np.diff(a.indptr))] = 0
    a.eliminate_zeros()
    return a


def _drawn(o: Operands, share: float, repeats: bool = False) -> Array:
    """Some of the entries of `a`, in random order."""
    nnz = len(o["a"].values)
    count = max(1, int(share * nnz))
    return o.rng.integers(nnz, size=count) if repeats else o.rng.permutation(nnz)[:count]


def _mixed(o: Operands) -> Array:
    """The entries of `a` in random order within each row."""
    return np.argsort(o["a"].coords[0] + o.rng.random(len(o["a"].values)) / 2)


def _other_shape(o: Operands) -> tuple[int, int]:
    size = prod(o.shape)
    width = next(n for n in range(min(o.shape[-1] // 2, 10_000), 0, -1) if size % n == 0)
    return size // width, width


def _pieces(o: Operands) -> list[Entries]:
    """`a` dealt out to many tensors of a few rows each."""
    coords, values, (height, *rest) = o["a"].coords, o["a"].values, o.shape
    step = -(-height // min(PIECES, len(values) // 25 + 1))
    edges = np.searchsorted(coords[0], np.arange(0, height + step, step))
    lowered = np.concatenate([coords[:1] % step, coords[1:]])
    return [Entries(lowered[:, i:j].copy(), (step, *rest), values[i:j]) for i, j in pairwise(edges)]


OPERANDS = {
    "coords": lambda o: o["a"].coords,
    "coords64": lambda o: o["a"].coords.astype(np.int64),
    "starts": lambda o: o["a"].indptr,
    "entries": lambda o: Dense(o["a"].values),
    "shuffled": lambda o: o["a"].coords.take(_drawn(o, 1), axis=1),
    "repeated": lambda o: o["a"].coords.take(_drawn(o, 1, repeats=True), axis=1),
    "unsorted": lambda o: o["a"].coords[1].take(_mixed(o)),
    "mostly_zero": lambda o: Dense(o["a"].to_dense()),
    "count": lambda o: len(o["a"].values),
    "pieces": _pieces,
    "other_shape": _other_shape,
    # Keys: one stored position, some that are stored, and as many of which half are.
    "spot": lambda o: tuple(o["a"].coords[:, len(o["a"].values) // 2].tolist()),
    "spots": lambda o: tuple(o["a"].coords[:, _drawn(o, 0.1)].astype(np.int64)),
    "probes": lambda o: tuple(o["b"].coords[:, ::10][:, ::-1].astype(np.int64)),
    "row_mask": lambda o: o.rng.random(o.shape[0]) < 0.5,
    "column_mask": lambda o: o.rng.random(o.shape[1]) < 0.5,
    "flat": lambda o: o.rng.integers(prod(o.shape), size=len(o["a"].values) // 10 + 1),
    "band": lambda o: o.dense(min(o.shape)),
}

_built = partial(call, reference=(), interfaces=UNTRACED)
_made = partial(call, on=("matrix",), interfaces=("numpy",), reference=())
_read = partial(call, fresh=False, reference=(), dtypes=("float64",), interfaces=EAGER)
_written = partial(call, interfaces=EAGER)


def _coo(coords: str) -> Row:
    made = f"sp.coo_array((entries, tuple({coords})), shape, copy=True)"
    return _built(
        f"sparsa.coo({coords}, entries, shape)",
        scipy=(f"in_order({made})", f"sp.csr_array((entries, tuple({coords})), shape)"),
        torch=f"torch.sparse_coo_tensor({coords}, entries, shape, check_invariants=True)"
        ".coalesce()",
    )


BUILDING = [
    *map(_coo, ("coords", "coords64", "shuffled", "repeated")),
    *(
        _built(
            f"sparsa.csr(starts, {indices}, entries, shape)",
            # Unless asked, SciPy neither checks the indices nor keeps them from the caller.
            scipy=f"in_order(after((s := sp.csr_array((entries, {indices}, starts), shape, "
            "copy=True)).check_format(), s))",
            on=MATRICES,
        )
        for indices in ("coords[1]", "unsorted")
    ),
    _built("sparsa.Pattern(shuffled, shape)", on=SPARSE, interfaces=("numpy",)),
    call(
        "sparsa.from_dense(mostly_zero)",
        scipy=("sp.csr_array(mostly_zero)", "sp.coo_array(mostly_zero)"),
        torch=("mostly_zero.to_sparse()", "mostly_zero.to_sparse_csr()"),
        reference="mostly_zero",
        on=("pruned", *BOUNDED),
        interfaces=UNTRACED,
    ),
    _built("sparsa.from_dense(mostly_zero, threshold=1.25)", on=("pruned", *BOUNDED)),
    _built(
        "sparsa.from_dense(mostly_zero, sparse_ndim=len(shape) - 1)",
        torch="mostly_zero.to_sparse(len(shape) - 1)",
        on=("channels", "batch"),
    ),
    _built("sparsa.asarray(mostly_zero)", scipy="sp.csr_array(mostly_zero)", on=("pruned",)),
    _made("sparsa.zeros(shape, dtype)", scipy="sp.coo_array(shape, dtype=dtype)", on=EVERY),
    call("xp.zeros_like(a)", "sp.coo_array(a.shape, dtype=a.dtype)", SAME, interfaces=FORWARD),
    _made("sparsa.eye(count, dtype=dtype)", scipy="sp.eye_array(count, dtype=dtype, format='csr')"),
    _made(
        "sparsa.diags([1, 2, 3], [-1, 0, 1], shape=(count // 3,) * 2, dtype=dtype)",
        scipy="sp.diags_array([1, 2, 3], offsets=[-1, 0, 1], shape=(count // 3,) * 2, "
        "dtype=dtype, format='csr')",
    ),
    _built("sparsa.diags(entries)", scipy="sp.diags_array(entries, format='csr')", on=("matrix",)),
    _built("xp.diag(sparsa.asarray(entries))", on=("matrix",)),
    _made(
        "sparsa.random(shape, count / prod(shape), dtype=dtype, rng=0)",
        scipy="in_order(sp.random_array(shape, density=count / prod(shape), dtype=dtype, rng=0))",
        on=SPARSE,
        random=True,
    ),
    call(
        "sparsa.SparseTensor(a.pattern, entries)",
        scipy="sp.csr_array((entries, a.indices, a.indptr), a.shape)",
    ),
    call("a.with_values(entries)", scipy="sp.csr_array((entries, a.indices, a.indptr), a.shape)"),
]

CONVERTING = [
    call("a.copy()", scipy=SAME, torch="a.clone()"),
    call("a.prune()", scipy="after((s := a.copy()).eliminate_zeros(), s)", interfaces=UNTRACED),
    call("a.prune(1.25)", scipy="pruned(a, 1.25)", interfaces=UNTRACED),
    call("a.to_dense()", scipy="a.toarray()", torch=SAME, on=("pruned",), max_entries=5_000_000),
    call("sparsa.to_dense(a)", "a.toarray()", "a.to_dense()", on=BOUNDED, max_entries=50_000),
    call("a.mT.to_dense()", "a.T.toarray(order='C')", on=("pruned",), max_entries=5_000_000),
    call("a.tolist()", "a.toarray().tolist()", on=("pruned",), max_entries=3000, interfaces=EAGER),
    _built("a.to_batched_csr()", on=("batch", *MATRICES), interfaces=EAGER),
    _built("a.coords", scipy="np.stack(a.tocoo(copy=False).coords)", interfaces=EAGER),
    _built("a.indptr", on=(*TENSORS, *MATRICES), interfaces=EAGER),
    _built("a.nnz_per_batch", on=TENSORS, interfaces=EAGER),
    _read("a.indices, a.values, a.pattern, a.fill_value, a.device, sparsa.is_sparse(a)"),
    _read("a.shape, a.ndim, a.size, a.dtype, a.itemsize, a.sparse_ndim, a.dense_shape"),
    _read("a.conj(), a.to_device('cpu')"),
    _read("a.nnz, a.density, a.sparsity, a.nbytes"),
    call("pickle.loads(pickle.dumps(a, 5))", scipy=SAME, interfaces=("numpy",)),
]

_swapped = {"scipy": "in_order(a.T)", "torch": "a.transpose(0, 1).coalesce()"}
RESHAPING = [
    call("xp.swapaxes(a, 0, 1)", **_swapped, on=(*PLANES, *TENSORS, "channels")),
    call("sparsa.transpose(a)", "in_order(a.T)", reference="a.T", on=SPARSE),
    call(
        "a.mT.copy()",
        scipy=("in_order(a.T)", "in_order(a.transpose((0, 2, 1)))"),
        torch="a.transpose(-2, -1).coalesce()",
    ),
    call("a.T", scipy=SAME, on=PLANES),
    call("sparsa.matrix_transpose(a)", scipy="a.T", reference="a.mT", on=PLANES),
    call(
        "xp.moveaxis(a, 0, -1)",
        scipy="in_order(a.transpose((*range(1, a.ndim), 0)))",
        torch="a.permute(*range(1, a.ndim), 0).coalesce()",
        on=(*TENSORS, "channels"),
    ),
    call("xp.reshape(a, other_shape)", scipy="a.reshape(other_shape)", on=COUNTABLE),
    call("a.reshape(shape[0], -1)", scipy=SAME, on=(*TENSORS, "channels")),
    call("a.reshape(-1, shape[-1])", scipy=SAME, on=TENSORS),
    call("xp.ravel(a)", scipy="a.reshape(-1)", on=COUNTABLE),
    call("a.flatten()", scipy="a.reshape(-1, copy=True)", on=COUNTABLE),
    call("xp.expand_dims(a, 0)", scipy="sp.expand_dims(a, axis=0)"),
    call("xp.expand_dims(a, -1)", scipy="sp.expand_dims(a, axis=-1)"),
    call("xp.squeeze(a[None])", scipy="a.tocoo(copy=False)[None].reshape(shape)"),
    call(
        "xp.broadcast_to(a, (3, *shape))",
        scipy="sp.vstack([a] * 3).reshape((3, *shape))",
        max_entries=5_000_000,
    ),
    call("xp.broadcast_to(a[spot[0]], shape)", on=SQUARE, max_entries=200_000),
]

_twice = partial(call, max_entries=5_000_000)
_listed = partial(call, interfaces=FORWARD)
JOINING = [
    _twice("xp.concatenate([a, b])", "sp.vstack([a, b])", "torch.cat([a, b]).coalesce()"),
    _twice("xp.concatenate([a, b], -1)", "sp.hstack([a, b])", "torch.cat([a, b], -1).coalesce()"),
    _twice("xp.vstack([a, b])", "sp.vstack([a, b])", on=PLANES),
    _twice("xp.hstack([a, b])", "sp.hstack([a, b])", "torch.hstack([a, b]).coalesce()"),
    _twice(
        "xp.stack([a, b])",
        "sp.vstack([a, b]).reshape((2, *shape))",
        "torch.stack([a, b]).coalesce()",
    ),
    _twice("xp.stack([a, b], -1)", torch="torch.stack([a, b], -1).coalesce()"),
    _twice("xp.block([[a, b], [b, a]])", "sp.block_array([[a, b], [b, a]])", on=PLANES),
    _twice("sparsa.block_diag(a, b)", "sp.block_diag([a, b])", on=SPARSE),
    _listed("xp.vstack(pieces)", "sp.vstack(pieces)", "torch.vstack(pieces).coalesce()"),
    _listed("xp.hstack(pieces)", "sp.hstack(pieces)", "torch.hstack(pieces).coalesce()"),
    _listed(
        "xp.stack(pieces)",
        "sp.vstack(pieces).reshape((len(pieces), *pieces[0].shape))",
        "torch.stack(pieces).coalesce()",
    ),
    _listed("sparsa.block_diag(pieces)", "sp.block_diag(pieces)", on=MATRICES),
    _listed(
        "xp.split(a, [shape[0] // 3, shape[0] // 2])",
        "[a[i:j] for i, j in pairwise([0, shape[0] // 3, shape[0] // 2, None])]",
    ),
    _listed(
        "xp.split(a, [shape[1] // 3, shape[1] // 2], 1)",
        "[a[:, i:j] for i, j in pairwise([0, shape[1] // 3, shape[1] // 2, None])]",
    ),
    _twice("xp.tile(a, (2, 2))", "sp.block_array([[a, a], [a, a]])"),
    _twice("xp.repeat(a, 3, 0)", "a[np.arange(shape[0]).repeat(3)]"),
    _twice("xp.repeat(a, 3, -1)", "in_order(a[:, np.arange(shape[1]).repeat(3)])"),
    call("xp.pad(a, 2)"),
    call("xp.pad(a, 2, 'reflect')"),
    call("xp.flip(a, 0)", "in_order(a[::-1])"),
    call("xp.flip(a, -1)", "in_order(a[..., ::-1])"),
    call("xp.flip(a)"),
    call("xp.sort(a)", dtypes=REALS, interfaces=UNTRACED),
    call("np.unique(a)", "np.unique(np.append(a.data, a.dtype.type(0)))", interfaces=("numpy",)),
    call("xp.roll(a, 7, 0)", "sp.vstack([a[-7:], a[:-7]])"),
    call("xp.roll(a, 7, -1)", "sp.hstack([a[:, -7:], a[:, :-7]])"),
    call("xp.roll(a, 7)", on=COUNTABLE),
]

DIAGONALS = [
    call("xp.diagonal(a, 0, -2, -1)", "a.diagonal()"),
    call("xp.diag(a, 1)", "a.diagonal(1)", on=PLANES),
    call("xp.trace(a)", "a.trace()", on=PLANES, dtypes=NUMBERS),
    call("xp.tril(a)", "sp.tril(a)"),
    call("xp.triu(a, 1)", "sp.triu(a, 1)"),
    _written("after(a.setdiag(band), a)", SAME, reference=(), on=MATRICES),
    _written(
        "after(sparsa.setdiag(a, 0), a)",
        "after(a.setdiag(0) or a.eliminate_zeros(), a)",
        reference=(),
    ),
    _written("after(xp.fill_diagonal(a, 1), a)", "after(a.setdiag(1), a)", on=MATRICES),
]

INDEXING = [
    call("a[spot]", SAME, SAME, fresh=False),
    call("a.item(*spot)", "a[spot]", on=SPARSE, interfaces=EAGER, fresh=False),
    call("a[spot[0]]", SAME, SAME, fresh=False),
    call("a[[spot[0]]]", SAME, fresh=False),
    call("[*islice(a, 20)]", SAME, SAME, interfaces=EAGER),
    call("a[:, spot[1]]", SAME, SAME),
    call("a[shape[0] // 4 : shape[0] // 2]", SAME),
    call("a[:, shape[1] // 4 : shape[1] // 2]", SAME),
    call("a[..., : shape[-1] // 2]", SAME, on=(*TENSORS, "channels")),
    call("a[: shape[0] // 2, : shape[1] // 2]", SAME),
    call("a[::3]", SAME),
    call("a[:, ::3]", SAME),
    call("a[rows]", SAME, "a.index_select(0, rows).coalesce()"),
    call("a[:, columns]", "in_order(a[:, columns])", "a.index_select(1, columns).coalesce()"),
    call("a[rows[:, None], columns]", "in_order(a[rows][:, columns])"),
    call("a.T[columns]", "in_order(a.T[columns])", on=PLANES),
    call("a[spots]", SAME),
    call("a[probes]", SAME),
    call("a[row_mask]", SAME, on=BOUNDED),
    call("a[:, column_mask]", SAME, on=BOUNDED),
    call("a[b > 1.25]", SAME, on=SPARSE, dtypes=("float64", "float32"), interfaces=NUMPY),
    call("xp.take(a, rows, 0)", "a[rows]"),
    call("xp.take(a, flat)", "a[np.unravel_index(flat, shape)]", on=COUNTABLE),
    call("xp.compress(row_mask, a, 0)", "a[row_mask]", on=BOUNDED),
]

ASSIGNING = [
    _written("assigned(a, spot, 3)", SAME),
    _written("assigned(a, (0,) * len(spot), 3)", SAME),
    _written("assigned(a, spots, 3)", SAME),
    _written("assigned(a, probes, 3)", SAME),
    _written("assigned(a, rows, 0)", "cleared(a, rows)"),
    _written("assigned(a, (slice(None), columns), 0)"),
    _written("assigned(a, spot[0], 3)", SAME, on=(*SQUARE, "batch", "channels")),
    _written("assigned(a, slice(10), b[:10])", SAME),
    _written("assigned(a, b > 1.25, 3)", SAME, on=SPARSE, dtypes=("float64", "float32")),
]

ROWS = [*BUILDING, *CONVERTING, *RESHAPING, *JOINING, *DIAGONALS, *INDEXING, *ASSIGNING]
SUITES = area(ROWS, globals())
