"""Arguments for each primitive that has operands, and for each fusion."""

import numpy as np

import sparsa
from sparsa import primitives
from sparsa.primitives.layouts import Keyed

ROWS, COLUMNS, HEADS, WIDTH = 6, 7, 2, 3


def cases(seed=0):
    """Pairs of the name of a declaration and its arguments, in float64. Some rows are empty."""
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return rng.standard_normal(shape)

    def matrix(rows, columns):
        selected = rng.random((rows, columns)) < 0.5
        selected[1], selected[0, 0] = False, True
        return sparsa.from_dense(selected).pattern._csr

    a, other, b = matrix(ROWS, COLUMNS), matrix(ROWS, COLUMNS), matrix(COLUMNS, ROWS)
    values, by_heads, b_values = numbers(a.nnz), numbers(a.nnz, HEADS), numbers(b.nnz)
    x, stack = numbers(COLUMNS, WIDTH), numbers(HEADS, COLUMNS, WIDTH)
    heads_x, heads_g = numbers(COLUMNS, HEADS, WIDTH), numbers(ROWS, HEADS, WIDTH)
    distinct, repeating = rng.permutation(a.nnz), rng.integers(a.nnz, size=20)
    rows, columns = rng.integers(ROWS, size=9), rng.integers(COLUMNS, size=9)
    keyed = Keyed(a.indices, COLUMNS)

    yield "gather", (by_heads, repeating, None)
    yield "gather", (values, np.append(distinct[:4], -1), 2.0)
    yield "gather", (values, np.append(repeating, -1), 2.0)
    yield "scatter", (by_heads, distinct, a.nnz + 2, 3.0)
    yield "put", (numbers(4), distinct[:4], values)
    yield "contiguous", (by_heads.T,)
    for kind in ("sum", "squares", "prod", "max", "min"):
        yield "segment_reduce", (kind, a, by_heads, 0.5, COLUMNS, None)
    yield "segment_softmax", (a, by_heads)
    yield "segment_softmax_grad", (a, primitives.segment_softmax(a, values), numbers(a.nnz))
    for own, dense, axis in [
        (values, x[:, 0], 0),
        (values, x, 0),
        (values, stack, 1),
        (values, x.T.copy(), 1),
        (by_heads, heads_x, 0),
    ]:
        yield "spmm", (a, own, dense, axis, None, None)
        g = numbers(*primitives.spmm(a, own, dense, axis).shape)
        yield "spmm_grad", (a, g, own, dense, axis)
    yield "spmm", (a, values, x.T.copy(), 1, numbers(ROWS), None)
    yield "spmm_transposed", (a, values, numbers(ROWS, WIDTH))
    yield "sddmm", (a, numbers(ROWS, WIDTH), x)
    yield "sddmm", (a, heads_g, heads_x)
    yield "masked_spgemm", (a, values, b, b_values, matrix(ROWS, ROWS))
    yield "extreme_spmm", ("max", a, by_heads, heads_x, True)
    extreme = primitives.declaration.DECLARATIONS["extreme_spmm"]
    winners = extreme("max", a, by_heads, heads_x, True)[1]
    yield "extreme_grad", (a, heads_g, by_heads, heads_x, winners, True)

    yield "segment_broadcast", (a, numbers(ROWS, HEADS))
    q, k, v = numbers(HEADS, ROWS, WIDTH), stack, numbers(HEADS, COLUMNS, 4)
    for bias in None, numbers(1, a.nnz):
        yield "attention", (a, q, k, v, bias, 0.5)
        g = numbers(HEADS, ROWS, 4)
        yield "attention_grad", (a, g, q, k, v, bias, 0.5, bias is not None)
    sites = np.array([0, 1, 2, 4, 5, 9])
    rulebook = primitives.build_rulebook(sites, sites, [-1, 0, 1])
    yield "convolve", (rulebook, heads_g, numbers(3, HEADS, WIDTH, 4), numbers(HEADS, 4))
    yield "correlate", (rulebook, heads_g, numbers(ROWS, HEADS, 4))
    met, factors = [a.indices, a.indices // 2], (x, numbers(COLUMNS, WIDTH))
    yield "mttkrp", (a, met, values, *factors)
    yield "sampled_product", (met, *factors)
    for ufunc in (np.subtract, np.multiply, np.divide):
        yield "apply_at", (ufunc, values, numbers(COLUMNS), a.indices)
        yield "apply_rows", (ufunc, values, numbers(ROWS), a.indptr)
    for union in (False, True):
        yield "apply_merged", (np.add, a, values, other, numbers(other.nnz), (1.0, 2.0), union)
    yield "spgemm", (a, values, b, b_values)
    yield "topk_spgemm", (a, values, b, b_values, 2, -0.5)
    yield "topk_spgemm", (a, np.ones(a.nnz), b, np.ones(b.nnz), 2, 0.0)
    real = np.dtype(float)
    for name in ("size", "offset", "weight"):
        centres = None if name == "size" else np.full(ROWS, 9.0)
        yield "map_reduce", ("sum", a, values, 0, 1, real, name, None, centres, None)
    yield "bincount", (keyed,)
    yield "select", (values, a.indptr, 0.5)
    yield "select", (values > 0, None, 0)
    yield "locate", (a, rows, columns)
    yield "locate", (a.T, columns, rows)
    yield "first_gaps", (a.ids, a.indices, ROWS)
    yield "take_rows", (a.indptr, a.indices, by_heads, rows, (1, 5))
    yield "take_rows", (a.indptr, a.indices, values, None, None)
    yield "take_columns", (a.indptr, a.indices, rows, columns, COLUMNS)
    yield "concatenate", (None, 0, values, b_values)
    yield "concatenate", ([0, 9], 20, rows, columns)
    yield "transpose", (a, values)
    yield "densify", (a, values, np.float64(2))
    yield "channel_moments", (x,)
    yield "rescale_channels", (x, numbers(WIDTH), numbers(WIDTH), numbers(WIDTH))
    yield "selected_by_mask", (np.array([0.0, 2.0]),)
