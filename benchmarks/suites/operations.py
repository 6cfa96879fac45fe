"""The main tables: products, other operations on matrices and on tensors, and files."""

import random
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from benchmarks import inputs
from benchmarks.entries import Anew, Dense, Entries, Triples, signed
from benchmarks.libraries.scipy import in_order
from benchmarks.operands import Operands, after, new, scratch  # noqa: F401
from benchmarks.table import MEDIUM_NNZ, SAME, SMALL_NNZ, Case, Form, Row, Suite, coo, csr

WIDTHS, RANKS, TOP_K = (7, 16, 64, 100, 256), (16, 32), 10
PERMUTATION = (2, 0, 1)

# The products run on every matrix, and the other operations on a few inputs from small to large.
EVERY_MATRIX = (
    *("tiny", "uniform-400k", "uniform-20m", "stencil", "powerlaw-150k", "powerlaw-3m"),
    *("pruned-wide", "pruned-tall", "window", *inputs.REAL_MATRICES),
)
MATRICES = (
    *("tiny", "bips98_606", "lp_cre_b", "bcsstk16"),
    *("usroads", "email-Enron", "stencil", "powerlaw-3m"),
)
# Matrices whose whole square fits in memory, which the reference needs.
FACTORS = (
    *("tiny", "bips98_606", "wb-cs-stanford", "bcsstk13"),
    *("wiki-Vote", "powerlaw-150k", "lp_cre_b", "usroads"),
)
BATCHES = ("ragged-512x48", "ragged-32x512", "ragged-6x10000")
TENSORS = (
    *("cube-2k", "kinship", "counts-50k", "ragged-512x48"),
    *("wn18rr", "cube-200k", "ragged-6x10000", "counts-1m"),
)

# These caps hold a whole run to minutes on two cores.
MAX_DENSE_ELEMENTS, MAX_MULTIPLICATIONS, MAX_PRODUCT_ENTRIES = 16_000_000, 200_000_000, 60_000_000
SAMPLED_ROWS = 2_000  # enough to estimate the size of a product to within a few tens of percent


def _fits(row: Row, pattern: Entries, width: int) -> bool:
    if row.name == "spgemm":
        a, step = pattern.to_scipy(), max(1, pattern.shape[0] // SAMPLED_ROWS)
        product = a[::step] @ (a if a.shape[0] == a.shape[1] else a.T)
        return product.nnz * step <= MAX_PRODUCT_ENTRIES
    rows = prod(pattern.shape[:-2]) * max(pattern.shape[-2:])
    small = rows * width <= MAX_DENSE_ELEMENTS and pattern.nnz * width <= MAX_MULTIPLICATIONS
    return small or row.on is TENSORS


def sampled(row: Row, options: Namespace) -> Iterator[Case]:
    """For each input a few of the dtypes and widths that fit, whatever else the run selects."""
    if options.cold:  # on enough entries to use every thread
        name = "ragged-150k" if row.on in (BATCHES, TENSORS) else "uniform-150k"
        yield Case(row.name, name, row.dtypes[0], width=16 if len(row.widths) > 1 else 1)
    for name in filter(inputs.is_at_hand, row.on):
        if name not in options.where.get("input", [name]):
            continue
        pattern = inputs.pattern(options.cache, name, 0, options.seed)
        rng = random.Random(f"{row.name} {name}")
        rng.shuffle(widths := [width for width in row.widths if _fits(row, pattern, width)])
        pairs = zip(cycle(widths), cycle(rng.sample(row.dtypes, len(row.dtypes))))
        for width, dtype in sorted(set(islice(pairs, row.cases_per_input))):
            yield Case(row.name, name, dtype, width=width, seed=options.seed)


def positive(pattern: Entries, dtype: Any, seed: int = 0) -> Entries:
    """Values that cannot cancel, since SciPy drops the entries of a product that do."""
    return replace(pattern, values=(signed((pattern.nnz,), dtype, seed) + 1.25).astype(dtype))


def _neighbour(o: Operands) -> Entries:
    """`a` with about half of its entries moved one column on, so that the two overlap in part."""
    moved = positive(o.pattern, o.case.dtype, seed=1).to_scipy().tocoo()
    columns = moved.coords[-1] + (signed((moved.nnz,), np.float32, seed=4) > 0)
    moved.coords = *moved.coords[:-1], columns.clip(max=o.shape[-1] - 1)
    moved.has_canonical_format = False
    return Entries.of(in_order(moved.tocsr() if moved.ndim == 2 else moved))


def _shuffled(o: Operands) -> Triples:
    order = np.random.default_rng(0).permutation(o["a"].nnz)
    return Triples(o["a"].coords.take(order, axis=1), o["a"].values[order], o.shape)


def _block_diagonal(o: Operands) -> Entries:
    (count, height, width), (k, i, j) = o.shape, o["a"].coords
    coords = np.stack([k * height + i, k * width + j])
    return Entries(coords, (count * height, count * width), o["a"].values)


def _written(o: Operands) -> Path:
    scipy.io.mmwrite(path := scratch("old.mtx"), o["a"].to_scipy(), symmetry="general")
    return path


OPERANDS = {
    "a": lambda o: positive(o.pattern, o.case.dtype),
    "b": lambda o: o.kept(f"neighbour {o.case.dtype}", lambda: _neighbour(o)),
    # The right factor of a sparse product.
    "r": lambda o: o["a"] if o.shape[0] == o.shape[1] else Entries.of(o["a"].to_scipy().T),
    "shuffled": _shuffled,
    "dtype": lambda o: np.dtype(o.case.dtype),
    # Dense, for `u @ a`, `a @ v`, `a @ x`, `a.T @ y`, `z @ a`, and `y @ k.T` at the entries of `a`.
    "u": lambda o: o.signed(o.shape[0]),
    "v": lambda o: o.signed(o.shape[1]),
    "x": lambda o: o.signed(*o.shape[:-2], o.shape[-1], o.case.width),
    "y": lambda o: o.signed(o.shape[0], o.case.width),
    "z": lambda o: o.signed(o.case.width, o.shape[0]),
    "k": lambda o: o.signed(o.shape[1], o.case.width, seed=2),
    "column": lambda o: o.signed(o.shape[0], 1),
    # A batch and its dense operand, each as one matrix.
    "blocks": _block_diagonal,
    "stacked": lambda o: Dense(o["x"].array.reshape(-1, o.case.width)),
    # The factors of a CP decomposition.
    "f1": lambda o: o.signed(o.shape[1], o.case.width),
    "f2": lambda o: o.signed(o.shape[2], o.case.width, seed=2),
    # A minibatch: a quarter of the rows, in random order.
    "rows": lambda o: np.random.default_rng(0).permutation(min(o.shape))[: min(o.shape) // 4],
    # Half of the first axis and half of the last.
    "box": lambda o: (
        slice(o.shape[0] // 4, 3 * o.shape[0] // 4),
        *(slice(0, o.shape[1]), slice(0, o.shape[2] // 2)),
    ),
    "mtx": _written,
    "vacant": lambda o: Anew(lambda: new(".mtx")),
    "occupied": lambda o: scratch("new.mtx"),
}


def _row(name: str, code: str, reference: str = "", **fields: Any) -> Row:
    """The reference is SciPy's in float64, by default its first spelling."""
    row = Row(code, name=name, **{"on": MATRICES, "dtypes": ("float32", "float64")} | fields)
    return replace(row, reference=Form(reference or row.forms("scipy")[0].code, "float64"))


def _product(name: str, code: str, reference: str = "", **fields: Any) -> Row:
    widths = {"widths": WIDTHS} if "cases_per_input" in fields else {"cases_per_input": 2}
    return _row(name, code, reference, **{"on": EVERY_MATRIX, "fresh": False} | widths | fields)


def _tensor(name: str, code: str, **fields: Any) -> Row:
    return _row(name, code, on=TENSORS, **fields)


def _file(name: str, code: str, scipy: str, fresh: bool = False) -> Row:
    return _row(name, code, "a", scipy=scipy, dtypes=("float64",), fresh=fresh)


def _graphblas(product: str) -> tuple[Form, ...]:
    return Form(f"accumulate({product})"), Form(f"finish({product})", max_nnz=SMALL_NNZ)


def _tensorflow(x: str, transposed: bool = False) -> tuple[Form, ...]:
    return (
        csr(f"ops.SparseMatrixMatMul(a=a, b={x}, transpose_a={transposed})"),
        coo(f"tf.sparse.sparse_dense_matmul(a, {x}, adjoint_a={transposed})", SMALL_NNZ),
    )


PRODUCTS = [
    _product(
        "spmv",
        "a @ v",
        scipy=SAME,
        mkl="dot(a, v)",
        torch=csr("torch.mv(a, v)"),
        tensorflow=_tensorflow("v"),
        graphblas=_graphblas("a.mxv(v)"),
    ),
    _product(
        "spmv_t",
        "a.T @ u",
        scipy=SAME,
        first="a.T.tocsr() @ u",
        # The binding sets MKL's transpose flag for a dense left operand. `a.T` is no faster.
        mkl="dot(u.T, a).T",
        torch=(csr("a.t() @ u", SMALL_NNZ), coo("a.t() @ u", SMALL_NNZ)),
        tensorflow=_tensorflow("u", transposed=True),
        graphblas=_graphblas("a.T.mxv(u)"),
    ),
    _product(
        "spmm",
        "a @ x",
        scipy=SAME,
        mkl="dot(a, x)",
        # With a reduction named, PyTorch runs its kernel instead of MKL's.
        torch=(csr("torch.mm(a, x)"), csr("torch.sparse.mm(a, x, 'sum')")),
        tensorflow=_tensorflow("x"),
        graphblas=_graphblas("a.mxm(x)"),
        cases_per_input=3,
    ),
    _product(
        "spmm_t",
        "a.T @ y",
        scipy=SAME,
        first="a.T.tocsr() @ y",
        # MKL's transposed SpMM is so slow that transposing anew in every call usually beats it.
        mkl=("dot(a.T.tocsr(), y)", csr("dot(y.T, a).T", MEDIUM_NNZ)),
        torch=(csr("a.t() @ y", MEDIUM_NNZ), coo("a.t() @ y", SMALL_NNZ)),
        tensorflow=_tensorflow("y", transposed=True),
        graphblas=_graphblas("a.T.mxm(y)"),
        cases_per_input=3,
    ),
    _product(
        "spmm_batch",
        "a @ x",
        scipy="blocks @ stacked",
        mkl="dot(blocks, stacked)",
        # PyTorch's batched CSR cannot hold a ragged batch.
        torch=(
            *map(csr, ("torch.mm(blocks, stacked)", "torch.sparse.mm(blocks, stacked, 'sum')")),
            coo("torch.bmm(a, x)"),
        ),
        tensorflow=tuple(
            csr(f"ops.SparseMatrixMatMul({x})") for x in ("a=a, b=x", "a=blocks, b=stacked")
        ),
        graphblas=_graphblas("blocks.mxm(stacked)"),
        on=BATCHES,
        cases_per_input=4,
    ),
    _product(
        "dense_sparse",
        "z @ a",
        scipy=SAME,
        mkl="dot(z, a)",
        torch=(csr("torch.mm(z, a)", MEDIUM_NNZ), coo("torch.mm(z, a)", SMALL_NNZ)),
        tensorflow=(
            csr(
                "ops.SparseMatrixMatMul("
                "a=a, b=z, transpose_a=True, transpose_b=True, transpose_output=True)"
            ),
            coo("tf.sparse.sparse_dense_matmul(z, a)", SMALL_NNZ),
        ),
        graphblas=_graphblas("z.mxm(a)"),
        cases_per_input=1,
    ),
    _product(
        "sddmm",
        "sparsa.matmul(y, k.T, mask=a)",
        "sddmm(a, y, k)",
        torch=csr("torch.sparse.sampled_addmm(a, y, k.t(), beta=0)"),
        graphblas="finish(y.mxm(k.T), a.S)",
        cases_per_input=3,
    ),
    _row(
        "spgemm",
        "a @ r",
        scipy="sorted_rows(a @ r)",
        mkl="dot(a, r, reorder_output=True)",
        torch=(csr("sorted_rows(a @ r)"), coo("torch.sparse.mm(a, r)", SMALL_NNZ)),
        tensorflow=csr("ops.SparseMatrixSparseMatMul(a=a, b=r, type=dtype)"),
        graphblas="finish(a.mxm(r))",
        on=EVERY_MATRIX,
    ),
    _product(
        "softmax",
        "sparsa.softmax(a)",
        "row_softmax(a)",
        torch=coo("torch.sparse.softmax(a, 1)"),
        # SparseMatrixSoftmax and SparseMatrixAdd have no CPU kernels.
        tensorflow=coo("tf.sparse.softmax(a)"),
    ),
]

_COALESCED = "torch.sparse_coo_tensor(*shuffled).coalesce()"
# It sorts without summing duplicates, which these inputs do not have.
_REORDERED = coo("tf.sparse.reorder(shuffled)", MEDIUM_NNZ)

ON_MATRICES = [
    _row(
        "add",
        "a + b",
        scipy=SAME,
        torch=(csr(SAME), coo(SAME, MEDIUM_NNZ)),
        tensorflow=coo("tf.sparse.add(a, b)"),
        graphblas="finish(a.ewise_add(b, gb.monoid.plus))",
    ),
    _row(
        "multiply",
        "a * b",
        scipy=SAME,
        torch=coo(SAME, MEDIUM_NNZ),
        graphblas="finish(a.ewise_mult(b, gb.binary.times))",
    ),
    _row(
        "transpose",
        "sparsa.transpose(a)",  # not `a.T`, which is a view
        scipy="a.T.tocsr()",
        torch=csr("a.t().to_sparse_csr()", MEDIUM_NNZ),
        tensorflow=csr("ops.SparseMatrixTranspose(input=a, type=dtype)"),
        graphblas="finish(a.T)",
    ),
    _row(
        "build",
        "sparsa.coo(*shuffled)",
        scipy="from_triples(*shuffled).tocsr()",
        torch=coo(_COALESCED, MEDIUM_NNZ),
        tensorflow=_REORDERED,
        graphblas="from_triples(*shuffled)",
    ),
    _row(
        "column_max",
        "a.max(axis=0)",
        scipy=("a.max(axis=0).toarray()", "column_max(a)"),
        first="a.max(axis=0).toarray()",
        # It ignores absent zeros, which positive values hide.
        tensorflow=coo("tf.sparse.reduce_max(a, 0)", SMALL_NNZ),
        graphblas="finish(a.reduce_columnwise(gb.monoid.max))",
    ),
    _row(
        "row_sum",
        "a.sum(axis=1)",
        scipy=(SAME, "sums(a, 1)"),
        first=SAME,
        torch=(
            csr("a.mv(torch.ones(a.shape[1], dtype=a.dtype))"),
            csr("a.sum(1, keepdim=True).to_dense()[:, 0]"),
        ),
        tensorflow=coo("tf.sparse.reduce_sum(a, 1)", SMALL_NNZ),
        graphblas="finish(a.reduce_rowwise(gb.monoid.plus))",
        fresh=False,
    ),
    _row(
        "row_scale",
        "a * column",
        scipy=(SAME, "holding(a, a.data * each(a, column[:, 0]))"),
        first=SAME,
        torch=coo(SAME, MEDIUM_NNZ),
        tensorflow=coo(SAME, MEDIUM_NNZ),
        graphblas="finish(u.diag().mxm(a))",
        fresh=False,
    ),
    _row(
        "row_gather",
        "a[rows]",
        scipy=SAME,
        torch=coo("a.index_select(0, rows).coalesce()", MEDIUM_NNZ),
        graphblas="finish(a[rows, :])",
    ),
    _row(
        "submatrix",
        "a[rows][:, rows]",
        scipy="sorted_rows(a[rows][:, rows])",
        torch=coo("a.index_select(0, rows).index_select(1, rows).coalesce()", MEDIUM_NNZ),
        graphblas="finish(a[rows, rows])",
    ),
    _row(
        "topk",
        "sparsa.matmul_topk(a, r, TOP_K)",
        "largest_in_rows(a @ r, TOP_K)",
        sparse_dot_topn=("top_k(a, r, TOP_K, CORES)", "top_k(a, r, TOP_K, None)"),
        on=FACTORS,
        dtypes=("float64",),  # in float32, rounding would decide between nearly equal entries
    ),
]

ON_TENSORS = [
    _tensor(
        "nd_build",
        "sparsa.coo(*shuffled)",
        scipy="in_order(from_triples(*shuffled))",
        torch=coo(_COALESCED),
        tensorflow=_REORDERED,
        pydata="sparse.COO(*shuffled)",
    ),
    _tensor(
        "nd_permute",
        "a.transpose(PERMUTATION)",
        scipy="in_order(a.transpose(PERMUTATION))",
        torch=coo("a.permute(PERMUTATION).coalesce()"),
        tensorflow=coo("tf.sparse.transpose(a, PERMUTATION)"),
        pydata=SAME,
    ),
    _tensor(
        "nd_add",
        "a + b",
        scipy="in_order(a + b)",
        torch=coo(SAME),
        tensorflow=coo("tf.sparse.add(a, b)"),
        pydata=SAME,
    ),
    _tensor(
        "nd_reduce",
        "a.sum(axis=1)",
        # Its `sum` is dense, which most inputs have no room for.
        scipy="sp.csr_array((a.data, a.coords[::2]), shape=a.shape[::2])",
        torch=coo("torch.sparse.sum(a, 1)"),
        tensorflow=coo("tf.sparse.reduce_sum(a, 1, output_is_sparse=True)", MEDIUM_NNZ),
        pydata=SAME,
    ),
    _tensor(
        "nd_marginal",
        "a.sum(axis=(0, 1))",
        scipy=(SAME, "np.bincount(a.coords[2], a.data, a.shape[2]).astype(a.dtype, copy=False)"),
        first=SAME,
        torch=coo("torch.sparse.sum(a, (0, 1)).to_dense()"),
        tensorflow=coo("tf.sparse.reduce_sum(a, (0, 1))", MEDIUM_NNZ),
        pydata="a.sum(axis=(0, 1)).todense()",
    ),
    _tensor(
        "nd_slice",
        "a[box]",
        scipy=SAME,
        torch=coo("sliced(a, box)"),
        tensorflow=coo("sliced(a, box)"),
        pydata=SAME,
    ),
    _tensor(
        "nd_reshape",
        "a.reshape(a.shape[0], -1)",
        scipy=SAME,
        tensorflow=coo("tf.sparse.reshape(a, (a.shape[0], -1))"),
        pydata="a.reshape((a.shape[0], -1))",
    ),
    _tensor(
        "mttkrp",
        "sparsa.einsum('ijk,jr,kr->ir', a, f1, f2)",
        scipy="mttkrp(a, 0, f1, f2)",
        torch=coo("mttkrp(a, f1, f2)"),
        # Its einsum broadcasts every operand to all the axes, so larger inputs run out of memory.
        pydata=coo("sparse.einsum('ijk,jr,kr->ir', a, f1, f2).todense()", 5_000),
        widths=RANKS,
        fresh=False,
    ),
]

# Without a symmetry named, SciPy would first look for one.
_SAVE = (
    "after(sparsa.save({0}, a), {0})",
    "after(scipy.io.mmwrite({0}, a, symmetry='general'), {0})",
)
ON_FILES = [
    _file("load", "sparsa.load(mtx)", "scipy.io.mmread(mtx, spmatrix=False).tocsr()"),
    _file("save", *(code.format("vacant") for code in _SAVE), fresh=True),
    # Only sparsa waits for the disk, so that a power cut cannot lose the old file and the new.
    _file("overwrite", *(code.format("occupied") for code in _SAVE)),
]

# Above the rounding of a plain sum over the longest row, and below the effect of one lost entry.
TOLERANCES = {"float32": 1e-4, "float64": 1e-11}
_TABLES = {"products": PRODUCTS, "matrices": ON_MATRICES, "tensors": ON_TENSORS, "files": ON_FILES}
SUITES = {
    name: Suite(rows, globals(), OPERANDS, sampled, tolerances=TOLERANCES, exact=True)
    for name, rows in _TABLES.items()
}
