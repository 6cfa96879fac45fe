"""Checks and times the products of one matrix, with each library in a separate process.

That keeps one library's idle threads from slowing the next, and its crash from ending the race.
`python -m sparsa.bench.race LIBRARY FILE WIDTH REPORT` is such a process.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sparsa
from sparsa.bench import timing
from sparsa.bench.libraries import LIBRARIES, Library
from sparsa.core.tensor import SparseTensor
from sparsa.host import memory
from sparsa.ops.convert import require_zero_fill, resplit
from sparsa.ops.operands import as_operand

# For each product, a time in seconds or the cause of its failure.
Times = dict[str, float | str]

MOST_TERMS = 10**8  # of a sparse product, whose result could otherwise outgrow memory


class Product(NamedTuple):
    """`form` is the field of `Library` that computes it. A `width` of None means a vector."""

    form: str
    width: int | None = None


def as_matrix(a: SparseTensor) -> SparseTensor:
    """The structure of `a` with all axes but the last as rows, and values that check well."""
    require_zero_fill(a, "bench")
    if a.ndim < 2 or not a.nnz or not a.size:
        raise ValueError(f"bench: needs a matrix with entries, not shape {a.shape} with {a.nnz}")
    memory.require(8 * (a.size // a.shape[-1] + a.shape[-1]), f"bench: vectors for {a.shape}")
    pattern = resplit(a, a.ndim).pattern._reshaped((a.size // a.shape[-1], a.shape[-1]))
    dtype = a.dtype if a.dtype.char in "fdFD" else np.dtype(float)
    return sparsa.csr(pattern.indptr, pattern.indices, _random(pattern.nnz, dtype), pattern.shape)


def products(a: SparseTensor, width: int) -> dict[str, Product]:
    """What is timed on `a`, by name."""
    memory.require(3 * sum(a.shape) * width * a.dtype.itemsize, f"bench: width {width}")
    with_dense = {
        "a @ v": Product("times_dense"),
        "a.T @ v": Product("transposed"),
        "a @ x": Product("times_dense", width),
        "a.T @ x": Product("transposed", width),
    }
    terms = np.square(np.bincount(a.indices), dtype=float).sum()
    return with_dense | ({"a @ b": Product("times_sparse")} if terms <= MOST_TERMS else {})


def race(
    a: SparseTensor, libraries: Sequence[str], width: int, progress: Callable[[float], object]
) -> dict[str, Times]:
    """The times of each library. `a` comes from `as_matrix`."""
    names, times = products(a, width), {}
    with tempfile.TemporaryDirectory() as folder:
        matrix = Path(folder, "matrix")
        matrix.write_bytes(pickle.dumps(a))
        for done, library in enumerate(libraries):
            progress(done / len(libraries))
            report = Path(folder, library)
            report.touch()
            arguments = map(str, (library, matrix, width, report))
            command = [sys.executable, "-P", "-m", __name__, *arguments]
            process = subprocess.run(command, capture_output=True, errors="replace", check=False)
            last_words = process.stderr.strip().rpartition("\n")[2]
            crashed = dict.fromkeys(names, f"exit status {process.returncode}: {last_words}")
            times[library] = crashed | dict(map(json.loads, report.read_text().splitlines()))
    return times


def measure(library: Library, a: SparseTensor, width: int) -> Iterator[tuple[str, float | str]]:
    """Each product's name, with its time or the cause of its failure."""
    for name, product in products(a, width).items():
        try:
            yield name, _checked_time(library, a, product)
        except Exception as error:  # whatever a library lacks must not stop its other products
            yield name, f"{type(error).__name__}: {error}".partition("\n")[0]


def _checked_time(library: Library, a: SparseTensor, product: Product) -> float:
    left = a.to_scipy().T if product.form == "transposed" else a.to_scipy()
    if product.form == "times_sparse":
        right, operand = left.T, library.sparse(a.mT.copy())
    else:
        right = _random((left.shape[1], product.width or 1), a.dtype)
        operand = library.dense(right if product.width else right[:, 0])
    call, operands = getattr(library, product.form), (library.sparse(a), operand)
    _check(library.export(call(*operands)), left, right)
    return min(timing.time_in_loop(call, operands) for _ in range(timing.ROUNDS))


def _check(result: Any, left: Any, right: Any) -> None:
    """Compare a random sum along each row with SciPy's. Nothing cancels, as all is positive."""
    weights = _random(right.shape[1], np.dtype(float))
    # Not `right @ weights`: the threads of BLAS would still be spinning when the timing starts.
    expected = left @ (right * weights).sum(axis=1)
    result = as_operand(result, "bench")
    result = result.to_scipy() if sparsa.is_sparse(result) else np.asarray(result)
    sums = result.reshape(len(expected), len(weights)) * weights
    if not np.allclose(sums.sum(axis=1), expected, np.finfo(left.dtype).eps ** 0.4, 0):
        raise ValueError("the result is wrong")


def _random(shape: Any, dtype: np.dtype) -> np.ndarray:
    return np.random.default_rng(0).uniform(1, 2, shape).astype(dtype, copy=False)


def _work(library: str, matrix: str, width: str, report: str) -> None:
    a = pickle.loads(Path(matrix).read_bytes())
    with open(report, "w", buffering=1) as lines:
        for line in measure(LIBRARIES[library][1](a.dtype), a, int(width)):
            print(json.dumps(line), file=lines)


if __name__ == "__main__":
    _work(*sys.argv[1:])
