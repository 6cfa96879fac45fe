"""A catalogue of differentiable operations, and the means to run each in any library.

Each is a function of tensors `a` and `b` and of dense arrays `x` and `y`, written as a user would.
"""

from typing import NamedTuple

import numpy as np
import scipy.special
from oracle import make

import sparsa

ROWS = np.array([2, 0, 2])


class Operation(NamedTuple):
    function: object
    a: tuple = (3, 4)
    b: tuple | None = None
    x: tuple | None = None
    y: tuple | None = None
    split: int | None = None
    complex: bool = True
    traceable: bool = True


def real(function, *args, **kwargs):
    return Operation(function, *args, **kwargs, complex=False)


def assigned(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def with_diagonal(a, x):
    a = a.copy()
    a.setdiag(x)
    return a


def added_in_place(a, b):
    a = a.copy()
    a += b
    return a


M, T = (3, 4), (2, 3, 4)
OPERATIONS = {
    # Build and derive
    "to_dense": Operation(lambda a: a.mT.conj()),
    "coo": Operation(lambda a, x: sparsa.coo([[2, 0, 2, 1], [1, 3, 1, 0]], x, M), x=(4,)),
    "coo of one number": Operation(lambda a, x: sparsa.coo([[2, 0], [1, 3]], x, M), x=()),
    "csr": Operation(lambda a, x: sparsa.csr([0, 3, 4], [2, 0, 2, 1], x, (2, 3, 2)), x=(4, 2)),
    "from_dense": Operation(lambda a, x: sparsa.from_dense(x, threshold=1), x=M, traceable=False),
    "diags": Operation(lambda a, x: sparsa.diags([x, x[1:]], [0, -1]), x=(3,)),
    "prune": Operation(lambda a: a.prune(1), traceable=False),
    "view copied": Operation(lambda a: a.mT.copy(), T),
    "map": Operation(lambda a, b, x: a.map(lambda v, p, q: v * p + q, b, x), M, M, (4,)),
    # Elementwise
    "add": Operation(lambda a, b: sparsa.add(a, b, alpha=2, beta=-3), M, M),
    "add broadcast": Operation(lambda a, b: a - b, T, (3, 1)),
    "add dense": Operation(lambda a, x: a + x, x=(4,)),
    "add in place": Operation(added_in_place, M, M),
    "multiply": Operation(lambda a, b: a * b.mT, M, (4, 3)),
    "multiply broadcast": Operation(lambda a, b: a * b, (3, 1, 4), (2, 4)),
    "multiply filled": Operation(lambda a, b: (a + 1) * b, M, M),
    "scale rows": Operation(lambda a, x: x * a, x=(3, 1)),
    "scale columns": Operation(lambda a, x: a / x, x=(4,)),
    "scale blocks": Operation(lambda a, x: a * x, T, x=(3, 4), split=2),
    "scale by an array's scalar": Operation(lambda a, x: a * x, x=()),
    "dense over sparse": Operation(lambda a, x: x / (a + 5), x=M),
    "exp": Operation(lambda a: np.exp(a) - 2),
    "powers": Operation(lambda a: a**2 + 2**a + (a + 5) ** 0.5),
    "parts": Operation(lambda a: a.real + 2 * a.imag + abs(a)),
    "maximum": real(lambda a, b: np.maximum(a, b), M, M),
    "where": real(lambda a, b, x: sparsa.where(a > 0, b, 0) + sparsa.where(x > 0, a, 0), M, M, M),
    "clip": real(lambda a: sparsa.clip(a, -1.1, 0.9)),
    "activations": real(lambda a: sparsa.relu(a) + sparsa.sigmoid(a) + sparsa.hard_sigmoid(a)),
    "nan_to_num": real(lambda a: sparsa.nan_to_num(a) + sparsa.round(a, 1)),
    # Reduce
    "sum": Operation(lambda a: a.sum()),
    "sum of rows": Operation(lambda a: a.sum(1)),
    "sum of columns": Operation(lambda a: (a + 1).sum(0)),
    "sum to a tensor": Operation(lambda a: a.sum(1, keepdims=True), T),
    "sum of blocks": Operation(lambda a: a.sum((0, 2)), T, split=2),
    "prod": Operation(lambda a: (a + 2).prod(1) + a.prod(1, stored=True)),
    "max": real(lambda a: a.max(0) - a.min(0, stored=True) + a.max()),
    "mean": Operation(lambda a: a.mean(0) + a.mean(stored=True) + sparsa.nanmean(a, 0)),
    "var": Operation(lambda a: a.var(0) + a.std(0, ddof=1) + a.var(stored=True)),
    "nanmax": real(lambda a: sparsa.nanmax(a, 1) + sparsa.nansum(a, 1) + sparsa.nanstd(a, 1)),
    "logsumexp": real(lambda a: sparsa.logsumexp(a, 1) + sparsa.logsumexp(a, stored=True)),
    "norm": Operation(lambda a: sum(sparsa.norm(a, k, 0) for k in (1, 2, 3, np.inf))),
    # Index and assign
    "elements": Operation(lambda a: sum(a[1, j] for j in range(4))),
    "slices": Operation(lambda a: a[1:, 1:3]),
    "reversed": Operation(lambda a: a[::-1, None, ::-2], T, split=1),
    "reversed blocks": Operation(lambda a: a[..., ::-2], T, split=2),
    "rows": Operation(lambda a: a[ROWS][:, ROWS]),
    "rows in a window": Operation(lambda a: a[ROWS, 1:]),
    "pairs": Operation(lambda a: a[:, ROWS, ROWS], T),
    "pairs across the split": Operation(lambda a: a[:, ROWS, ROWS], T, split=2),
    "picks of blocks": Operation(lambda a: a[..., ROWS], T, split=2),
    "rows of a view": Operation(lambda a: a.mT[1:]),
    "mask": real(lambda a: a[a > 0], traceable=False),
    "take": Operation(lambda a: sparsa.take(a, [11, 0, 5, 0])),
    "assign an element": Operation(lambda a, x: assigned(a, (1, 2), x), x=()),
    "assign a number": Operation(lambda a: assigned(assigned(a, (1, 2), 7), (0, ...), 3)),
    "assign dense": Operation(lambda a, x: assigned(a, ROWS, x), x=M),
    "assign sparse": Operation(lambda a, b: assigned(a, np.s_[1:], b), M, (2, 4)),
    "setdiag": Operation(with_diagonal, x=(3,)),
    # Shape
    "reshape": Operation(lambda a: a.reshape(4, 3, 2), T, split=2),
    "transpose": Operation(lambda a: a.transpose(2, 0, 1), T, split=2),
    "broadcast_to": Operation(lambda a: sparsa.broadcast_to(a, T), (3, 1)),
    "concatenate": Operation(lambda a, b: sparsa.hstack([a, b, a + 1]), M, (3, 2)),
    "concatenate blocks": Operation(lambda a, b: sparsa.concatenate([a, b], 2), T, T, split=2),
    "concatenate dense": Operation(lambda a, x: sparsa.vstack([a, x]), x=(4,)),
    "stack": Operation(lambda a, b: sparsa.stack([a, b]), M, M),
    "tile and repeat": Operation(lambda a: sparsa.tile(a, (2, 1)).repeat(2, 1), split=1),
    "pad": Operation(lambda a: sparsa.pad(sparsa.pad(a, 1, "reflect"), 1, constant_values=2)),
    "flip and roll": Operation(lambda a: sparsa.roll(sparsa.flip(a), (1, 1), (0, 2)), T, split=2),
    "diagonal": Operation(lambda a: sparsa.diag(a.diagonal(1)) * a.trace()),
    "triangles": Operation(lambda a: sparsa.tril(a) + 2 * sparsa.triu(a + 1, 1)),
    "block_diag": Operation(lambda a, x: sparsa.block_diag(a, x), x=(2, 2)),
    "kron": Operation(sparsa.kron, (2, 3), (2, 2)),
    "atleast": Operation(lambda a: np.atleast_3d(np.atleast_2d(a)).flatten(), (4,)),
    "turns": Operation(lambda a: np.rot90(np.fliplr(a)) + 2 * np.flipud(a).T),
    "split": Operation(lambda a: sparsa.split(a, 2, 1)[1] * np.unstack(a)[0][:2]),
    "delete": Operation(lambda a: np.delete(a, [0, 2], 1)),
    "block": Operation(lambda a, b: sparsa.block([[a, b], [b, a]]), M, (3, 2)),
    "more stacks": Operation(
        lambda a, x: np.append(np.dstack([a, a]), np.column_stack([a, x])), x=(3,)
    ),
    "broadcast_arrays": Operation(lambda a, x: sum(np.broadcast_arrays(a, x)), (3, 1), x=(4,)),
    "diff": Operation(lambda a, x: np.diff(a, 2, prepend=0, append=x), x=()),
    "sort": real(lambda a: np.sort(a + a * a / 7, 0), traceable=False),
    "ptp": real(lambda a: np.ptp(a, 1)),
    "average": Operation(lambda a, x: np.average(a, 1, x * x + 3) + np.average(a), x=(4,)),
    "isin": real(lambda a: a * np.isin(a, [0.0], invert=True), traceable=False),
    "angle": Operation(lambda a: np.angle(a, True) * a / 180),
    # Products
    "matrix_power": Operation(
        lambda a: np.linalg.matrix_power(a / 2, 3) + np.linalg.matrix_power(a, 0), (3, 3)
    ),
    "multi_dot": Operation(lambda a, b, x: np.linalg.multi_dot([a, b, x]), M, (4, 2), (2,)),
    "vecdot": Operation(lambda a, x: np.vecdot(a, x, axis=0), x=(3,)),
    "linalg": Operation(lambda a: np.linalg.trace(a) + np.linalg.matrix_norm(a), T),
    "spmv": Operation(lambda a, x: (a @ x) @ a.conj(), x=(4,)),
    "vector @ sparse": Operation(lambda a, x: x @ a, x=(3,)),
    "spmm": Operation(lambda a, x: a.mT @ (a @ x), x=(4, 2)),
    "dense @ sparse": Operation(lambda a, x: x @ a, x=(2, 3)),
    "ragged spmm": Operation(lambda a, x: a @ x, T, x=(2, 4, 2)),
    "spmm over heads": Operation(lambda a, x: a @ x, x=(2, 4, 2)),
    "product of blocks": Operation(lambda a, x: a @ x, T, x=(4, 2), split=2),
    "filled spmm": Operation(lambda a, x: (a + 1) @ x, x=(4, 2)),
    "spgemm": Operation(lambda a, b: a @ b.mT, M, (2, 4)),
    "batched spgemm": Operation(lambda a, b: a @ b, T, (4, 2)),
    "filled spgemm": Operation(lambda a, b: (a + 1) @ (b - 2), M, (4, 2)),
    "sddmm": Operation(lambda a, x, y: sparsa.matmul(x, y, mask=a), x=(3, 2), y=(2, 4)),
    "boolean mask": real(lambda a, x, y: sparsa.matmul(x, y, mask=a > 0), x=(2, 3, 2), y=(2, 4)),
    "masked spgemm": Operation(lambda a, b: sparsa.matmul(a, b, mask=a), M, (4, 4)),
    "gemm": Operation(lambda a, x, y: sparsa.gemm(a, x, y, alpha=2, beta=3), x=(4, 2), y=(3, 2)),
    "topk": real(lambda a, b: sparsa.matmul_topk(a, b, 2), M, (4, 4), traceable=False),
    "tensordot": Operation(lambda a, x: sparsa.tensordot(a, x), T, x=M),
    "mttkrp": Operation(
        lambda a, x, y: sparsa.einsum("ijk,ir,kr->jr", a, x, y), T, x=(2, 2), y=(4, 2)
    ),
    "sampled product": Operation(
        lambda a, x, y: sparsa.einsum("ijk,ir,jr,kr->ijk", a, x, y[:3], y), T, x=(2, 2), y=(4, 2)
    ),
    "einsum of tensors": Operation(lambda a, b: sparsa.einsum("ij,ik,kj->ij", a, a, b), M, (4, 4)),
    "einsum by heads": Operation(
        lambda a, x: sparsa.einsum("ijk,jk->i", a, x), (2, 2, 2), x=(2, 2), split=2
    ),
    "einsum by blocks": Operation(lambda a: sparsa.einsum("ijh,kjh->ikh", a, a), T, split=2),
    "product with a diagonal": Operation(lambda a, x: a @ sparsa.diags([x], [0]), M, x=(4,)),
    "einsum with traces": Operation(
        lambda a, x: sparsa.einsum("ii,jjk->k", a, x), (3, 3), x=(2, 2, 2)
    ),
    "softmax": real(lambda a: sparsa.softmax(a) + sparsa.softmax(a, 0)),
    "softmax of heads": real(lambda a: sparsa.softmax(a, 1) * sparsa.softmax(a, 2), T, split=2),
    "softmax_grad": real(lambda a, b: sparsa.softmax_grad(sparsa.softmax(a), b), M, M),
}


def prepared(operation, dtype="f8", seed=0):
    """`operation` as a function from arrays of any library to a dense result, and such arrays."""
    rng = np.random.default_rng(seed)

    def numbers(shape):
        """Distinct, and away from 0, where many operations have a kink."""
        x = rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape)
        x = x + 1j * rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "c" else x
        return np.asarray(x).astype(dtype)

    shapes = [shape for shape in (operation.a, operation.b) if shape is not None]
    tensors = [make(rng, shape, sparse_ndim=operation.split, density=0.6) for shape in shapes]
    dense = [shape for shape in (operation.x, operation.y) if shape is not None]

    def function(*given):
        operands = [a.with_values(values) for a, values in zip(tensors, given, strict=False)]
        return sparsa.to_dense(operation.function(*operands, *given[len(tensors) :]))

    return function, [numbers(shape) for shape in [a.values.shape for a in tensors] + dense]


def ufuncs_answered(dense, convert, left_out=()):
    """How many ufuncs take values made by `convert`. Each gives NumPy's answer or a TypeError."""
    ufuncs = {f for m in (np, scipy.special) for f in vars(m).values() if isinstance(f, np.ufunc)}
    answered, wrong = 0, set()
    ufuncs = {f for f in ufuncs if f.__name__ not in left_out}
    for ufunc in (f for f in ufuncs if f.signature is None and f.nin <= 2):
        operands = [sparsa.asarray(dense), sparsa.asarray(dense[::-1]) + 1][: ufunc.nin]
        moved = [a.with_values(convert(a.values), fill_value=a.fill_value) for a in operands]
        try:
            due, found = ufunc(*operands), ufunc(*moved)
        except TypeError:
            continue
        if ufunc is np.reciprocal:  # of an integer it is a float in both frameworks
            due = 1 / operands[0].to_dense()
        answered += 1
        for x, y in zip(*((z if ufunc.nout > 1 else [z]) for z in (found, due)), strict=True):
            x, y = (np.asarray(sparsa.to_dense(z)) for z in (x, y))
            if not np.allclose(x, y, 1e-5, 1e-6, equal_nan=True):
                wrong.add(ufunc.__name__)
    assert not wrong, wrong
    return answered
