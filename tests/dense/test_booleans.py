"""A boolean is true if its byte is not 0. NumPy lets it be any byte, and 1-bit images have 255."""

import numpy as np
import pytest
from oracle import assert_same, dense, densified

import sparsa
from sparsa import nn
from sparsa.backends.cpu.text.printing import printed

pytestmark = pytest.mark.usefixtures("several_threads")


def with_any_bytes(rng, truth):
    """No two of the bytes 1, 2 and 128 share a bit, and two of 128 add up to 0."""
    return (truth * rng.choice(np.uint8([1, 2, 128, 255]), truth.shape)).view(bool)


def operands(side, density, any_bytes):
    """Two matrices, which store some False, a band, a matrix of blocks, and a dense matrix."""
    rng, scrambler = np.random.default_rng(0), np.random.default_rng(1)

    def booleans(*shape, share=0.7):
        truth = rng.random(shape) < share
        return with_any_bytes(scrambler, truth) if any_bytes else truth

    def tensor(where, *dense_shape):
        return sparsa.from_dense(where).with_values(booleans(where.sum(), *dense_shape))

    a, b = (rng.random((side, side)) < density for _ in "ab")
    a[1] = True
    band = abs(np.subtract.outer(range(side), range(side))) < 12
    blocks = tensor(a[:9, :40], 70)
    return tensor(a), tensor(b), tensor(band), blocks, booleans(side, side, share=0.1)


def assigned(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def twice(function):
    """A pattern may choose another route once it has been used."""
    return lambda *x: np.stack([function(*x) for _ in range(2)])


def along_each_axis(function):
    def along(a, b, band, blocks, x):
        results = [function(z, axis=k) for z in (a, blocks) for k in (*range(z.ndim), None)]
        return np.concatenate([dense(result).ravel() for result in results])

    return along


REDUCTIONS = [np.sum, np.prod, np.max, np.min, np.any, np.all, np.mean, np.var, np.count_nonzero]
REDUCTIONS += [np.argmax, np.argmin, np.logical_xor.reduce, np.bitwise_and.reduce]
REDUCTIONS += [np.bitwise_or.reduce, np.bitwise_xor.reduce]
BINARY = [np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.maximum]
BINARY += [np.minimum, np.equal, np.less, np.greater_equal]

AS_IN_NUMPY = {
    **{f"{getattr(f, '__self__', f).__name__} along axes": along_each_axis(f) for f in REDUCTIONS},
    **{
        f"{f.__name__} of tensors": lambda a, b, band, blocks, x, f=f: f(a, b) ^ f(a, a[::-1][::-1])
        for f in BINARY
    },
    **{f"{f.__name__} with an array": lambda a, b, band, blocks, x, f=f: f(a, x) for f in BINARY},
    **{
        f"cast to {code}": lambda a, b, band, blocks, x, code=code: a.astype(code)
        for code in ("u1", "i8", "f2", "f4", "c16")
    },
    "invert": lambda a, b, band, blocks, x: ~a,
    "times a number": lambda a, b, band, blocks, x: a * 2.5,
    "plus a number": lambda a, b, band, blocks, x: a + 1,
    "times floats": lambda a, b, band, blocks, x: a * np.arange(len(x), dtype="f4"),
    "rows times floats": lambda a, b, band, blocks, x: a * np.arange(len(x), dtype="f4")[:, None],
    "floats times booleans": lambda a, b, band, blocks, x: (a * 2.0) * x[0] * x[:, :1],
    "plus a tensor of floats": lambda a, b, band, blocks, x: a + b * 0.5,
    "where": lambda a, b, band, blocks, x: np.where(a, b * 2.0, 1) + np.where(x, a, b),
    "isclose": lambda a, b, band, blocks, x: np.isclose(a, b),
    "clip": lambda a, b, band, blocks, x: np.clip(a, 0.25, 7),
    "array_equal": lambda a, b, band, blocks, x: np.bool_(np.array_equal(a, a != 0)),
    "norm": lambda a, b, band, blocks, x: np.linalg.norm(a, axis=1) + np.linalg.norm(a, 1, 0),
    "times a vector": twice(lambda a, b, band, blocks, x: a @ x[0]),
    "band times a vector": twice(lambda a, b, band, blocks, x: band @ x[0]),
    "transposed times a vector": lambda a, b, band, blocks, x: a.mT @ x[0],
    "times a vector of floats": lambda a, b, band, blocks, x: a @ np.arange(len(x), dtype="f4"),
    "times a matrix": lambda a, b, band, blocks, x: a @ x[:, :5],
    "floats times a matrix": lambda a, b, band, blocks, x: (a * 1.0) @ x,
    "sparse product": lambda a, b, band, blocks, x: a[:40] @ b,
    "filled product": lambda a, b, band, blocks, x: ~a @ x[:, :5],
    "einsum": lambda a, b, band, blocks, x: np.einsum("ij,ij->i", a, x),
    "product of blocks": lambda a, b, band, blocks, x: blocks @ np.resize(x, (70, 2)),
    "trace": lambda a, b, band, blocks, x: np.trace(band),
    "kron": lambda a, b, band, blocks, x: np.kron(a[:5, :5], b[:40]),
    "sort": lambda a, b, band, blocks, x: np.sort(a),
    "unique": lambda a, b, band, blocks, x: np.unique(a),
    "counts": lambda a, b, band, blocks, x: np.unique_counts(a).counts,
    "isin": lambda a, b, band, blocks, x: np.isin(a, [True]),
    "nonzero": lambda a, b, band, blocks, x: np.argwhere(a),
    "dense mask": lambda a, b, band, blocks, x: a[x],
    "sparse mask": lambda a, b, band, blocks, x: a[b],
    "mask of rows": lambda a, b, band, blocks, x: a[x[0]],
    "compress": lambda a, b, band, blocks, x: np.compress(x[0], a, 1),
    "assignment": lambda a, b, band, blocks, x: assigned(a, np.s_[:3], x[:3]).sum(1),
    "assignment by a mask": lambda a, b, band, blocks, x: assigned(a, b, True),
    "sum where": lambda a, b, band, blocks, x: (a * 1.0).sum(1, where=x),
    "diff": lambda a, b, band, blocks, x: np.diff(a),
}
# These have no counterpart in NumPy, so they are compared with themselves on the bytes 0 and 1.
OTHERS = {
    "from_dense": lambda a, b, band, blocks, x: sparsa.from_dense(x).mean(),
    "from_dense with a fill": lambda a, b, band, blocks, x: (
        sparsa.from_dense(x, fill_value=True).coords
    ),
    "duplicates": lambda a, b, band, blocks, x: sparsa.coo(a.coords // 2, a.values).sum(0),
    "prune": lambda a, b, band, blocks, x: a.prune().coords,
    "pattern of a sort": lambda a, b, band, blocks, x: (
        sparsa.sort(a.with_values(a.values, fill_value=True)).coords
    ),
    "descending sort": lambda a, b, band, blocks, x: sparsa.sort(a, descending=True),
    "top k": lambda a, b, band, blocks, x: sparsa.matmul_topk(a, b, 3).coords,
    "masked product": lambda a, b, band, blocks, x: sparsa.matmul(x, x, mask=a),
    "masked sparse product": lambda a, b, band, blocks, x: sparsa.matmul(b, b, mask=a),
    "softmax": lambda a, b, band, blocks, x: sparsa.softmax(a),
    "logsumexp": lambda a, b, band, blocks, x: sparsa.logsumexp(a, 0),
    "mean of neighbours": lambda a, b, band, blocks, x: nn.aggregate(a, x, "mean"),
    "least neighbour": lambda a, b, band, blocks, x: nn.aggregate(a, x, "min"),
    "attention": lambda a, b, band, blocks, x: nn.attention(*[x[:, :4] * 1.0] * 3, a),
    "max_pool": lambda a, b, band, blocks, x: nn.max_pool(blocks, 2).sum(-1),
    "avg_pool": lambda a, b, band, blocks, x: nn.avg_pool(blocks, 2),
    "moments": lambda a, b, band, blocks, x: np.stack(nn.moments(blocks)),
    "pruning": lambda a, b, band, blocks, x: nn.prune_magnitude(x, 0.95).coords,
}


@pytest.fixture(scope="module", params=[(41, 0.2), (1030, 0.55)], ids=["small", "large"])
def both(request):
    """The operands with any bytes, and with the usual ones. The large ones pass every threshold."""
    return [operands(*request.param, any_bytes) for any_bytes in (True, False)]


@pytest.mark.parametrize("name", AS_IN_NUMPY)
def test_as_numpy_on_the_usual_bytes(name, both):
    found, expected = AS_IN_NUMPY[name](*both[0]), AS_IN_NUMPY[name](*densified(both[1]))
    assert_same(dense(found), expected, rtol=1e-12 if expected.dtype == "f8" else None)


@pytest.mark.parametrize("name", OTHERS)
def test_as_on_the_usual_bytes(name, both):
    assert_same(*(dense(OTHERS[name](*given)) for given in both))


def test_bytes_that_are_written_later():
    a = sparsa.asarray(np.ones((300, 300), bool))
    a.values.view(np.uint8)[:] = 128
    assert (a.sum(), a.mean(), (a @ np.ones(300)).max()) == (90_000, 1, 300)


def test_text():
    ((_, pieces),) = printed([], [np.uint8([0, 1, 2, 255]).view(bool)])
    assert b"".join(pieces).split() == [b"0", b"1", b"1", b"1"]
