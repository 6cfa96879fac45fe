"""Kernels on arrays beside a protected page, where a stray access ends the process.

Each array that a kernel is given, be it an operand, a result or scratch space, is moved there for
the length of the call.
"""

import ctypes
import mmap
import sys
import types

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.testing import assert_allclose
from oracle import make, small_numbers

import sparsa
from sparsa import nn
from sparsa.dense import devices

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


def leaves(arguments):
    """The arguments of a kernel, with each record replaced by its fields."""
    return [leaf for x in arguments for leaf in (leaves(x) if isinstance(x, tuple) else [x])]


def with_leaves(arguments, new):
    """The reverse of `leaves`, which takes them from the iterator `new`."""
    return [x._make(with_leaves(x, new)) if isinstance(x, tuple) else next(new) for x in arguments]


def on_fenced_copies(call, arguments, at_end):
    """`call(*arguments)`, with their arrays `fenced`. Those that overlap still do."""
    spans, moved, copies = [], leaves(arguments), []
    arrays = {k: x for k, x in enumerate(moved) if type(x) is np.ndarray and x.size}
    for low, high in sorted(map(byte_bounds, arrays.values())):
        if spans and low < spans[-1][1]:
            low, high = spans[-1][0], max(high, spans.pop()[1])
        spans.append((low, high))
    for low, high in spans:
        home = np.frombuffer((ctypes.c_char * (high - low)).from_address(low), np.uint8)
        copies.append((home, copy := fenced(home, at_end)))
        for k, x in arrays.items():
            if low <= x.ctypes.data < high:
                moved[k] = np.ndarray(x.shape, x.dtype, copy, x.ctypes.data - low)
    call(*with_leaves(arguments, iter(moved)))
    for home, copy in copies:
        home[...] = copy


class Fences:
    """Wraps every kernel of this process. Unless `at_end` is None, they run on fenced arrays."""

    def __init__(self):
        self.at_end, self.unreached = None, {}
        package = devices.backend().__name__ + "."
        for path in [path for path in sys.modules if path.startswith(package)]:
            names = vars(sys.modules[path])
            for name, value in names.items():
                if isinstance(value, types.BuiltinFunctionType) and value.__name__ == "kernel":
                    self.unreached[id(value)] = f"{path.rpartition('.')[2]}.{name}"
                    names[name] = self.wrapped(value)

    def wrapped(self, kernel):
        def call(items, weights, work, *arguments, threads=None):
            def launch(*arguments):
                kernel(items, weights, work, *arguments, threads=threads)

            if self.at_end is None:
                return launch(*arguments)
            self.unreached.pop(id(kernel), None)
            return on_fenced_copies(launch, arguments, self.at_end)

        return call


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


def gradients(function, *operands):
    """The result of `function`, and the gradient of its sum by each operand, end to end."""
    if operands[0].dtype.kind != "f":
        return 0
    import torch

    inputs = [torch.tensor(numbers(x), requires_grad=True) for x in operands]
    pairs = zip(operands, inputs, strict=True)
    result = function(*(x.with_values(y) if sparsa.is_sparse(x) else y for x, y in pairs))
    result = result.values if sparsa.is_sparse(result) else result
    result.sum().backward()
    return np.concatenate([x.detach().numpy().ravel() for x in (result, *(y.grad for y in inputs))])


def convolved(c, x, groups):
    """The entries of `c` are the sites, and `x` gives the numbers of a kernel."""
    width = c.shape[-1]
    weight = np.resize(x, (width, width // groups, 1, 2))
    return gradients(lambda c, w: nn.submanifold_conv(c[None], w, groups=groups), c, weight)


def as_a_block_of_dask(a, x):
    """`a.mT @ x` as a task computes it, on one thread."""
    threads = sparsa.get_num_threads()
    sparsa.set_num_threads(1)
    result = devices.backend().spmm_transposed(a.pattern._csr, a.values, x)
    sparsa.set_num_threads(threads)
    return 0 if result is NotImplemented else result


def widened(a, step):
    """`a` with its columns `step` apart."""
    indices = a.indices.astype(np.int64) * step
    return sparsa.csr(a.indptr, indices, a.values, (a.shape[0], a.shape[1] * step))


# Each takes two matrices, and then a dense one with as many rows.
OF_MATRICES = {
    "sparse product": lambda a, b, x: a @ b,
    "masked sparse product": lambda a, b, x: sparsa.matmul(a, a, mask=b.pattern),
    "times a vector": lambda a, b, x: a @ x[:, 0],
    "transposed times a vector": lambda a, b, x: a.mT @ x[:, 0],
    "add": lambda a, b, x: a + b,
    "multiply": lambda a, b, x: a * b,
    "scale": lambda a, b, x: a * 3,
    "scale rows": lambda a, b, x: a * x,
    "scale columns": lambda a, b, x: a * x.T,
    "sum of rows": lambda a, b, x: a.sum(1),
    "sum of columns": lambda a, b, x: a.sum(0),
    "max": lambda a, b, x: a.max(1),
    "argmax": lambda a, b, x: a.argmax(0),
    "transpose": lambda a, b, x: a.mT.copy(),
    "build": lambda a, b, x: sparsa.coo(a.coords[::-1], a.values),
    "take rows": lambda a, b, x: a[[-1, 0]],
    "take a window": lambda a, b, x: a[:, 1:-1],
    "take columns": lambda a, b, x: a[:, np.arange(len(x))[::-2]],
    "look up": lambda a, b, x: a[tuple(b.coords)],
    "look up on long axes": lambda a, b, x: widened(a, 2**30).mT.copy()[[0, 2**30], [0, 1]],
    "concatenate": lambda a, b, x: sparsa.concatenate([a, b], 1),
    "reshape": lambda a, b, x: a.reshape(-1).reshape(a.shape),
    "prune": lambda a, b, x: a.prune(),
    "to_dense": lambda a, b, x: a.to_dense(),
    "top k": lambda a, b, x: sparsa.matmul_topk(a, b, 3),
    "softmax": lambda a, b, x: gradients(sparsa.softmax, a),
}
# Each takes a matrix, one with `width` numbers in each entry, and two dense ones of that width.
OF_ROWS = {
    "times a matrix": lambda a, c, x, out: sparsa.matmul(a, x, out=out),
    "transposed times a matrix": lambda a, c, x, out: sparsa.matmul(a.mT, x, out=out),
    "the same on one thread": lambda a, c, x, out: as_a_block_of_dask(a, x),
    "dense on the left": lambda a, c, x, out: x.reshape(x.shape[::-1]) @ a,
    "sampled product": lambda a, c, x, out: sparsa.matmul(x, x.T, mask=a.pattern),
    "sum of blocks": lambda a, c, x, out: c.sum(1),
    "copy": lambda a, c, x, out: c.copy(),
    "blocks to_dense": lambda a, c, x, out: c[:99].to_dense(),
    "from_dense": lambda a, c, x, out: sparsa.from_dense(x),
    "formula": lambda a, c, x, out: sparsa.where(c > 1, c, c * c).astype(bool),
    "MTTKRP": lambda a, c, x, out: gradients(
        lambda *z: sparsa.einsum("ijk,jr,kr->ir", *z), sparsa.stack([a, a]), x, out
    ),
    "heads": lambda a, c, x, out: gradients(nn.aggregate, c, np.stack([x] * 3, -1)),
    "aggregate": lambda a, c, x, out: gradients(lambda *z: nn.aggregate(*z, "max"), a, x),
    "softmax of heads": lambda a, c, x, out: gradients(lambda z: sparsa.softmax(z, 1), c),
    "linear": lambda a, c, x, out: gradients(nn.linear, x.T.copy(), a),
    "moments": lambda a, c, x, out: gradients(lambda z: nn.moments(z)[1], c),
    "convolution": lambda a, c, x, out: convolved(c, x, 1),
    "depthwise convolution": lambda a, c, x, out: convolved(c, x, c.shape[-1]),
    "attention": lambda a, c, x, out: gradients(
        lambda z: nn.attention(z, z, z, a.pattern), x[None]
    ),
}
# The kinds of dtype that an operation takes, if not all.
KINDS = {"max": "biuf", "argmax": "biuf", "top k": "iuf", "formula": "iuf"}


def compare(fences, operations, operands):
    """Each operation gives on fenced arrays what it gives on ordinary ones."""
    kind = operands[0].dtype.kind
    for name, operation in operations.items():
        if kind in KINDS.get(name, kind):
            print(name, *(x.shape for x in operands), flush=True)
            results = []
            for fences.at_end in (None, False, True):
                fresh = [anew(x) for x in operands]
                # Times a vector, a pattern may choose another method once it has been used.
                results += [numbers(operation(*fresh)) for _ in range(1 + ("vector" in name))]
            for result in results[1:]:
                assert_allclose(result, results[0], rtol=1e-6)


def anew(x):
    """`x`, without the plans that its pattern has made."""
    if not sparsa.is_sparse(x):
        return x
    pattern = sparsa.Pattern._from_csr(x.indptr, x.indices, x.pattern.shape)
    return sparsa.SparseTensor._from_parts(pattern, x.values)


def numbers(x):
    return np.array(x.values if sparsa.is_sparse(x) else x)


def check(dtype, widths):
    """Run every operation, printing its name first, so that the last line tells which one died.

    Then print the kernels that none of them has reached.
    """
    rng, fences = np.random.default_rng(0), Fences()
    for pattern in structures(rng):
        n, nnz = pattern.shape[0], pattern.nnz
        a, b = (
            sparsa.SparseTensor._from_parts(pattern, small_numbers(rng, nnz, dtype)) for _ in "ab"
        )
        x = small_numbers(rng, (n, 1), dtype)
        compare(fences, OF_MATRICES, (a, b, x))
        compare(fences, OF_MATRICES, (a, make(rng, (n, n), dtype, density=min(5 / n, 1)), x))
        for width in widths if n < 300 else widths[:1]:
            c = a.with_values(small_numbers(rng, (nnz, width), dtype))
            x, out = small_numbers(rng, (2, n, width), dtype)
            compare(fences, OF_ROWS, (a, c, x, out))
    # A result this large is written past the cache.
    x = small_numbers(rng, (25_000, 512 // np.dtype(dtype).itemsize), dtype)
    compare(fences, {"streamed": sparsa.matmul}, (sparsa.eye(len(x), dtype=dtype), x))
    print("unreached:", *sorted(fences.unreached.values()))
