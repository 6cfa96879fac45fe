"""A CP decomposition of a sparse tensor by alternating least squares, checked against NumPy."""

import argparse
import string
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sparsa

Factors = list[np.ndarray]


def generated_tensor(groups: int = 8, size: int = 20) -> sparsa.SparseTensor:
    """Blocks of rank one on random rows of a large tensor, and as many faint entries elsewhere."""
    rng, shape = np.random.default_rng(0), (5000, 300, 4000)
    coords = [rng.integers(0, shape, (groups * size**3, 3)).T]
    values = [rng.normal(0, 0.05, groups * size**3)]
    for _ in range(groups):
        block = np.meshgrid(*(rng.choice(n, size, replace=False) for n in shape), indexing="ij")
        coords.append(np.reshape(block, (3, -1)))
        values.append(np.einsum("i,j,k", *rng.uniform(0.5, 1.5, (3, size))).ravel())
    return sparsa.coo(np.hstack(coords), np.concatenate(values), shape)


def read_tensor(path: Path) -> sparsa.SparseTensor:
    """The tensor in a FROSTT file."""
    tensor = sparsa.load(path)
    if tensor.ndim < 2 or not tensor.nnz:
        raise ValueError(f"{path} must have at least two axes and an entry")
    return tensor.astype(float)


def mttkrp(tensor: sparsa.SparseTensor, factors: Factors, axis: int) -> np.ndarray:
    """The tensor times all factors but one; for the first of three axes, "abc,bR,cR->aR"."""
    labels = string.ascii_lowercase[: tensor.ndim]
    others = [k for k in range(tensor.ndim) if k != axis]
    subscripts = ",".join([labels, *(f"{labels[k]}R" for k in others)]) + f"->{labels[axis]}R"
    return np.asarray(sparsa.einsum(subscripts, tensor, *(factors[k] for k in others)))


def numpy_mttkrp(tensor: sparsa.SparseTensor, factors: Factors, axis: int) -> np.ndarray:
    """The same from the coordinates, with a row of temporaries for every entry."""
    rows = [x[tensor.coords[k]] for k, x in enumerate(factors) if k != axis]
    result = np.zeros_like(factors[axis])
    np.add.at(result, tensor.coords[axis], tensor.values[:, None] * np.prod(rows, axis=0))
    return result


def decompose(
    tensor: sparsa.SparseTensor, rank: int, sweeps: int, product: Callable[..., np.ndarray]
) -> tuple[Factors, float]:
    """The factors, and the share of the tensor's norm that they explain."""
    rng = np.random.default_rng(0)
    factors = [rng.random((n, rank)) for n in tensor.shape]
    grams = [x.T @ x for x in factors]
    for _ in range(sweeps):
        for axis in range(tensor.ndim):
            projected = product(tensor, factors, axis)
            others = np.prod(grams[:axis] + grams[axis + 1 :], axis=0)
            factors[axis] = projected @ np.linalg.pinv(others, hermitian=True)
            grams[axis] = factors[axis].T @ factors[axis]
    # |T - M|² = |T|² - 2 <T, M> + |M|², and none of the three needs M itself.
    square = tensor.values @ tensor.values
    residual = square - 2 * np.vdot(projected, factors[-1]) + np.prod(grams, axis=0).sum()
    return factors, 1 - np.sqrt(max(residual, 0) / square)


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensor", nargs="?", type=Path, help="a FROSTT .tns file, gzipped or not")
    parser.add_argument("--rank", type=int, default=8)
    parser.add_argument("--sweeps", type=int, default=10)
    options = parser.parse_args()
    if min(options.rank, options.sweeps) < 1:
        parser.error("the rank and the sweeps must be at least 1")
    try:
        tensor = read_tensor(options.tensor) if options.tensor else generated_tensor()
    except (OSError, ValueError) as error:
        sys.exit(f"cp_decomposition: {error}")
    print(f"Tensor of shape {tensor.shape} with {tensor.nnz:,} entries, rank {options.rank}")

    decompose(tensor, options.rank, 1, mttkrp)  # compiles the kernels, or loads them
    fits = []
    for name, product in (("sparsa", mttkrp), ("NumPy", numpy_mttkrp)):
        start = time.perf_counter()
        factors, fit = decompose(tensor, options.rank, options.sweeps, product)
        print(f"{name:<7} fit {fit:.6f} in {time.perf_counter() - start:.3f} s")
        fits.append(fit)
    pairs = [[f(tensor, factors, k) for f in (mttkrp, numpy_mttkrp)] for k in range(tensor.ndim)]
    same = all(np.allclose(x, y, rtol=0, atol=1e-9 * np.abs(y).max()) for x, y in pairs)
    if not same or abs(fits[0] - fits[1]) > 1e-6:
        sys.exit("cp_decomposition: sparsa and NumPy disagree")
    print("The result matches NumPy's.")


if __name__ == "__main__":
    main()
