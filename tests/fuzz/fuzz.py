"""Fuzz a reader: `python fuzz.py mtx|tns|npz|h5 CORPUS [libFuzzer's flags]`. See `make fuzz`.

Every input must give a valid tensor, a `ValueError` or a `MemoryError`. Kernels check their bounds
and memory is capped. A changed byte would only fail a zip's checksum or exercise HDF5 itself, so
for those formats an input lists the members, and is packed into a sound container.
"""

import gc
import os
import resource
import sys
import tempfile
import zipfile
from pathlib import Path
from types import FunctionType

import atheris
import h5py
import numpy as np
import scipy.sparse

import sparsa

# Coverage guides the search through these. Kernels are compiled from bytecode, which must stay.
WATCHED = ("sparsa.io.", "sparsa.ops.create", "sparsa.validation", "sparsa.interop.")
MEMORY = 3 << 30
NEXT = b"\n@@"  # starts a member: its name, a newline and its bytes
BANNERS = [
    "matrix coordinate real symmetric\n% note\n3 3 2\n1 1 2.5D+02\n3 2 -inf",
    "matrix coordinate integer skew-symmetric\n3 3 1\n2 1 9007199254740993",
    "matrix coordinate pattern general\r\n2 99999999999 1\r\n1 2\r\n",
    "matrix array complex hermitian\n2 2\n1 0\n2 1e-3\n3 0",
    "vector array unsigned-integer general\n2\n1e+05\n0",
]


def members(data):
    parts = (part.partition(b"\n") for part in data.split(NEXT)[1:])
    return {name.decode("latin-1"): content for name, _, content in parts}


def listed(named):
    return b"".join(NEXT + name.encode() + b"\n" + content for name, content in named.items())


def packed(path, data):
    """Write the file that `data` stands for."""
    if path.suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members(data).items():
                archive.writestr(name, content)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.attrs["binsparse"] = data.partition(NEXT)[0].decode()
            for name, content in members(data).items():
                dtype, _, raw = content.partition(b"\n")
                file[name] = np.frombuffer(raw, dtype.decode())
    else:
        path.write_bytes(data)


def unpacked(path):
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            return listed({name: archive.read(name) for name in archive.namelist()})
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            named = {k: f"{x.dtype.str}\n".encode() + x[:].tobytes() for k, x in file.items()}
            return file.attrs["binsparse"].encode() + listed(named)
    return path.read_bytes()


def seeds(path):
    matrix = sparsa.random((4, 6), 0.3, rng=0)
    blocks = sparsa.random((3, 2, 2), 0.5, sparse_ndim=2, rng=0) + 1
    huge = sparsa.coo([[2**40], [1], [2]], [7], (2**41, 3, 3))
    for a in (matrix, matrix[1], matrix * 1j, matrix > 0, blocks, huge, huge[:, :, 2]):
        try:
            sparsa.save(path, a)
        except ValueError:  # the format cannot hold it
            continue
        yield unpacked(path)
    if path.suffix == ".npz":
        for format in ("csc", "coo", "bsr", "dia"):
            scipy.sparse.save_npz(path, matrix.to_scipy(format))
            yield unpacked(path)
    if path.suffix == ".mtx":
        yield from (f"%%MatrixMarket {rest}".encode() for rest in BANNERS)
    if path.suffix == ".tns":
        yield b"3 2\n4 4 4\n1 1 1 9007199254740993\n# note\n4 2 1 3\n"


def check(path, data):
    try:
        packed(path, data)
    except Exception:  # no container holds these members
        return
    try:
        a = sparsa.load(path)
    except (ValueError, MemoryError):
        return
    assert a.values.shape == (a.nnz, *a.dense_shape)
    positions = [*map(tuple, a.coords.T.tolist())]
    assert positions == sorted(set(positions))
    assert all(0 <= k < n for at in positions for k, n in zip(at, a.shape, strict=False))


def watch():
    for function in gc.get_objects():
        if type(function) is FunctionType and str(function.__module__).startswith(WATCHED):
            atheris.instrument_func(function)


def main(format, corpus, *flags):
    os.environ["NUMBA_BOUNDSCHECK"] = "1"  # sparsa imports Numba on first use
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    Path(corpus).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"input.{format}")
        for number, data in enumerate([*seeds(path)]):
            Path(corpus, f"seed-{number}").write_bytes(data)
            packed(path, data)
            sparsa.load(path)
        watch()
        atheris.Setup([sys.argv[0], corpus, *flags], lambda data: check(path, data))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
