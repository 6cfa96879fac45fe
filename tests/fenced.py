"""Operations on arrays beside a protected page, where a stray access ends the process."""

import ctypes
import mmap

import numpy as np
from numpy.testing import assert_allclose
from oracle import make, small_numbers

import sparsa

PAGE = mmap.PAGESIZE
FENCE = 16 * PAGE  # wider than a row of any operand


def fenced(x, at_end):
    """A copy of `x` that ends where protected memory starts, or starts where it ends."""
    room = -(-x.nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * FENCE), np.uint8)
    for offset in (0, FENCE + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(FENCE), 0) == 0
    start = FENCE + (room - x.nbytes) * at_end
    copy = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def structures(rng):
    """Square patterns for each method of a product, with entries in the first and last place."""
    band = sparsa.diags([True] * 19, range(-9, 10), shape=(1001, 1001)).to_dense()
    mesh = np.kron(rng.random((67, 67)) < 0.08, np.ones((9, 9), bool))
    scattered = [
        rng.random((n, n)) < p for n, p in [(3, 0.5), (37, 0.3), (203, 0.5), (1501, 0.004)]
    ]
    for stored in (*scattered, band, mesh):
        stored[0, 0] = stored[-1, -1] = True
        yield sparsa.from_dense(stored).pattern


# Each takes two matrices, and then a dense one with as many rows.
OF_MATRICES = {
    "sparse product": lambda a, b, x: a @ b,
    "masked sparse product": lambda a, b, x: sparsa.matmul(a, a, mask=b.pattern),
    "times a vector": lambda a, b, x: a @ x[:, 0],
    "transposed times a vector": lambda a, b, x: a.mT @ x[:, 0],
    "add": lambda a, b, x: a + b,
    "multiply": lambda a, b, x: a * b,
    "scale rows": lambda a, b, x: a * x,
    "scale columns": lambda a, b, x: a * x.T,
    "sum of rows": lambda a, b, x: a.sum(1),
    "sum of columns": lambda a, b, x: a.sum(0),
    "max": lambda a, b, x: a.max(1),
    "transpose": lambda a, b, x: a.mT.copy(),
    "take rows": lambda a, b, x: a[[-1, 0]],
    "concatenate": lambda a, b, x: sparsa.concatenate([a, b], 1),
    "prune": lambda a, b, x: a.prune(),
    "to_dense": lambda a, b, x: a.to_dense(),
    "top k": lambda a, b, x: sparsa.matmul_topk(a, b, 3),
    "softmax": lambda a, b, x: sparsa.softmax(a),
}
# Each takes a matrix, one with `width` numbers in each entry, and two dense ones of that width.
OF_ROWS = {
    "times a matrix": lambda a, c, x, out: sparsa.matmul(a, x, out=out),
    "transposed times a matrix": lambda a, c, x, out: sparsa.matmul(a.mT, x, out=out),
    "dense on the left": lambda a, c, x, out: x.reshape(x.shape[::-1]) @ a,
    "sampled product": lambda a, c, x, out: sparsa.matmul(x, x.T, mask=a.pattern),
    "sum of blocks": lambda a, c, x, out: c.sum(1),
    "from_dense": lambda a, c, x, out: sparsa.from_dense(x),
    "aggregate": lambda a, c, x, out: sparsa.nn.aggregate(a, x, "max"),
    "attention": lambda a, c, x, out: sparsa.nn.attention(x[None], x[None], x[None], a.pattern),
}
# The kinds of dtype that an operation takes, if not all.
KINDS = {"max": "biuf", "top k": "iuf", "aggregate": "f", "softmax": "f", "attention": "f"}


def moved(x, at_end):
    """An array or tensor whose memory, indices included, is all `fenced`."""
    if not sparsa.is_sparse(x):
        return fenced(x, at_end)
    indptr, indices, values = (fenced(y, at_end) for y in (x.indptr, x.indices, x.values))
    return sparsa.SparseTensor.of(sparsa.Pattern.of_rows(indptr, indices, x.pattern.shape), values)


def compare(operations, operands):
    """Each operation gives on fenced operands what it gives on ordinary ones."""
    sides = [[moved(x, at_end) for x in operands] for at_end in (False, True)]
    kind = operands[0].dtype.kind
    for name, operation in operations.items():
        if kind in KINDS.get(name, kind):
            print(name, *(x.shape for x in operands), flush=True)
            expected = numbers(operation(*operands))
            # A pattern may choose another method once it has been used.
            for side in sides * 2:
                assert_allclose(numbers(operation(*side)), expected, rtol=1e-6)


def numbers(x):
    return np.array(x.values if sparsa.is_sparse(x) else x)


def check(dtype, widths):
    """Run every operation, printing its name first, so that the last line tells which one died."""
    rng = np.random.default_rng(0)
    for pattern in structures(rng):
        n, nnz = pattern.shape[0], pattern.nnz
        a, b = (sparsa.SparseTensor.of(pattern, small_numbers(rng, nnz, dtype)) for _ in "ab")
        x = small_numbers(rng, (n, 1), dtype)
        compare(OF_MATRICES, (a, b, x))
        compare(OF_MATRICES, (a, make(rng, (n, n), dtype, density=min(5 / n, 1)), x))
        for width in widths if n < 1000 else widths[:1]:
            c = a.with_values(small_numbers(rng, (nnz, width), dtype))
            x, out = small_numbers(rng, (2, n, width), dtype)
            compare(OF_ROWS, (a, c, x, out))
