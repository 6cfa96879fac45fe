"""What an installed sparsa must do: `python jobs.py bare`, or the name of the one extra it has."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import sparsa

X = np.array([[4.0, 0, 1], [0, 0, 0], [2, 3, 0]])
V = np.array([1.0, 10, 100])
A = sparsa.coo([[2, 0, 2, 0], [1, 2, 0, 0]], [3.0, 1, 2, 4], X.shape)
same = np.testing.assert_array_equal


def command(*arguments):
    """What the installed `sparsa` command prints."""
    return subprocess.check_output([Path(sys.executable).with_name("sparsa"), *arguments])


def bare():
    sparsa.save("a.mtx.gz", A)
    a = sparsa.load("a.mtx.gz")
    same(a @ V, X @ V)
    same((a @ a).to_dense(), X @ X)
    same((a + a.mT).sum(axis=1), (X + X.T).sum(axis=1))
    same(a.to_scipy().toarray(), X)
    command("convert", "a.mtx.gz", "a.npz")
    assert json.loads(command("info", "a.npz", "--json"))["nnz"] == 4
    for extra, job in EXTRAS.items():
        message = f'pip install ".\\[{extra}\\]"'
        np.testing.assert_raises_regex(ModuleNotFoundError, message, job)


def hdf5():
    sparsa.save("a.h5", A)
    same(sparsa.load("a.h5").to_dense(), X)


def plot():
    sparsa.spy(A).figure.savefig("a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def dask():
    sparsa.dask.save("blocks", sparsa.dask.from_tensor(A, chunks=2))
    same((sparsa.dask.load("blocks") @ V).compute(), X @ V)


def jax():
    same(A.to_jax().todense(), X)
    import jax

    gradient = jax.jit(jax.grad(lambda a: (a @ jax.numpy.asarray(V)).sum()))(A)
    same(gradient.to_dense(), V * (X != 0))


def torch():
    layer = sparsa.torch.Linear.from_weight(A)
    import torch

    result = layer(torch.tensor(V))
    result.sum().backward()
    same(result.detach(), X @ V)
    same(layer.weight.with_values(layer.values.grad).to_dense(), V * (X != 0))


def cuda():
    """A product on the GPU or, without one, the reason. The kernels load either way."""
    sparsa.dense.devices.cuda("kernels")
    import torch

    if torch.cuda.is_available():
        same((A.to_device("cuda") @ torch.tensor(V, device="cuda")).cpu(), X @ V)
    else:
        np.testing.assert_raises_regex(RuntimeError, "cannot use cuda", A.to_device, "cuda")


EXTRAS = {job.__name__: job for job in (hdf5, plot, dask, jax, torch, cuda)}

if __name__ == "__main__":
    package = Path(sparsa.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    assert (package / "py.typed").exists()
    (EXTRAS | {"bare": bare})[sys.argv[1]]()
