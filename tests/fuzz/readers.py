"""A target for each reader. Every input must give a valid tensor or an error that names the file.

A changed byte in a container seldom gets as far as its contents. So there are two targets for each:
one that changes the container, and one whose input lists members to pack into a sound one.
"""

import bz2
import gzip
import itertools
import lzma
import struct
import zipfile

import h5py
import numpy as np
import scipy.sparse

import sparsa

NEXT = b"\n@@"  # starts a member: its name, a newline and its bytes
BANNERS = [
    "matrix coordinate real symmetric\n% note\n3 3 2\n1 1 2.5D+02\n3 2 -inf",
    "matrix coordinate integer skew-symmetric\n3 3 1\n2 1 9007199254740993",
    "matrix coordinate pattern general\r\n2 99999999999 1\r\n1 2\r\n",
    "matrix array complex hermitian\n2 2\n1 0\n2 1e-3\n3 0",
    "vector array unsigned-integer general\n2\n1e+05\n0",
]


class NoFileError(Exception):
    """An input stands for no file."""


class Reader:
    """An input is the bytes of a file called `name`."""

    name = ""
    errors = (ValueError, MemoryError)

    def __init__(self, folder):
        self.folder, self.path = folder, folder / self.name

    def seeds(self):
        matrix = sparsa.random((4, 6), 0.3, rng=0)
        blocks = sparsa.random((3, 2, 2), 0.5, sparse_ndim=2, rng=0) + 1
        huge = sparsa.coo([[2**40], [1], [2]], [7], (2**41, 3, 3))
        for a in (matrix, matrix[1], matrix * 1j, matrix > 0, blocks, huge, huge[:, :, 2]):
            try:
                sparsa.save(self.path, a)
            except ValueError:  # the format cannot hold it
                continue
            yield self.read()

    def read(self):
        return self.path.read_bytes()

    def write(self, data):
        self.path.write_bytes(data)

    def run(self, data):
        self.write(data)
        return sparsa.load(self.path)

    def check(self, data):
        try:
            a = self.run(data)
        except NoFileError:
            return
        except self.errors as error:
            assert str(self.folder) in str(error) and len(str(error)) < 2000
            return
        assert a.values.shape == (a.nnz, *a.dense_shape)
        positions = [*map(tuple, a.coords.T.tolist())]
        assert positions == sorted(set(positions))
        assert all(0 <= k < n for at in positions for k, n in zip(at, a.shape, strict=False))


class Market(Reader):
    name = "a.mtx"

    def seeds(self):
        yield from super().seeds()
        yield from (f"%%MatrixMarket {rest}".encode() for rest in BANNERS)


class Frostt(Reader):
    name = "a.tns"

    def seeds(self):
        yield from super().seeds()
        yield b"3 2\n4 4 4\n1 1 1 9007199254740993\n# note\n4 2 1 3\n"


class Compressed(Reader):
    """The first byte tells the suffix."""

    def seeds(self):
        for compress in (gzip.compress, bz2.compress, lzma.compress):
            for parts in ([b"1 2 3\n"], [b"1 2 3\n2 ", b"", b"1 4\r\n%" + bytes(70_000)]):
                streams = [*map(compress, parts)]
                yield b"".join(streams)
                yield bytes(4).join([*streams, b""])

    def write(self, data):
        suffix = {b"B": "bz2", b"\xfd": "xz"}.get(data[:1], "gz")
        self.path = self.folder / f"a.tns.{suffix}"
        super().write(data)


class Zip(Reader):
    name = "a.npz"

    def seeds(self):
        yield from super().seeds()
        # An array so long that checking its header does not read all of it.
        sparsa.save(self.path, sparsa.from_dense(np.ones((1, 1100), complex)))
        yield self.read()
        matrix = sparsa.random((4, 6), 0.3, rng=0)
        for format in ("csc", "coo", "bsr", "dia"):
            scipy.sparse.save_npz(self.path, matrix.to_scipy(format))
            yield self.read()
        rows = {"indptr": [0, 1, 1, 2], "indices": [3, 0], "compressed_axes": [1]}
        np.savez(self.path, shape=[2, 3, 2], data=[1, 2], fill_value=3, **rows)
        yield self.read()


class Members(Zip):
    """An input lists the members of a zip file, which is then written without damage."""

    def read(self):
        with zipfile.ZipFile(self.path) as archive:
            return listed({name: archive.read(name) for name in archive.namelist()})

    def write(self, data):
        try:
            with zipfile.ZipFile(self.path, "w") as archive:
                for name, content in members(data).items():
                    archive.writestr(name, content)
        except Exception:
            raise NoFileError from None


class Hdf5(Reader):
    """An input chooses a sound file, and lists places in it with a new byte for each.

    HDF5 finds everything by its address, so no byte may move. Its own code reports no coverage.
    """

    name = "a.h5"
    PATCH = struct.Struct("<HB")

    def seeds(self):
        self.files = [*super().seeds()]
        filters = {"compression": "gzip", "shuffle": True}, {"compression": "lzf"}, {}
        filters += ({"fletcher32": True}, {"compression": "szip", "compression_opts": ("nn", 2)})
        for libver, options in itertools.product(("earliest", "latest"), filters):
            sparsa.save(self.path, sparsa.eye(5))
            with h5py.File(self.path) as file:
                text, named = file.attrs["binsparse"], {k: x[:] for k, x in file.items()}
            with h5py.File(self.path, "w", libver=libver) as file:
                file.attrs["binsparse"] = np.bytes_(text)
                for name, x in named.items():
                    file.create_dataset(name, data=x, chunks=3, **options)
            self.files.append(self.read())
        return (bytes([k]) for k in range(len(self.files)))

    def write(self, data):
        content = bytearray(self.files[sum(data[:1]) % len(self.files)])
        patches = data[1:]
        for at, byte in self.PATCH.iter_unpack(patches[: len(patches) // 3 * 3]):
            content[at % len(content)] = byte
        super().write(content)


class Datasets(Reader):
    """An input is a descriptor and a list of datasets, which h5py then writes to a sound file."""

    name = "a.h5"

    def read(self):
        with h5py.File(self.path) as file:
            named = {k: f"{x.dtype.str}\n".encode() + x[:].tobytes() for k, x in file.items()}
            return file.attrs["binsparse"].encode() + listed(named)

    def write(self, data):
        try:
            with h5py.File(self.path, "w") as file:
                file.attrs["binsparse"] = data.partition(NEXT)[0].decode()
                for name, content in members(data).items():
                    dtype, _, raw = content.partition(b"\n")
                    file[name] = np.frombuffer(raw, dtype.decode())
        except Exception:
            raise NoFileError from None


class Manifest(Reader):
    """The blocks of every seed stay in the folder."""

    name = "manifest.json"
    errors = (*Reader.errors, FileNotFoundError)

    def seeds(self):
        blocks = sparsa.random((3, 2), 0.5, sparse_ndim=1, dtype="i1", rng=0) + 1
        for a in (sparsa.eye(3), blocks, sparsa.from_dense(True)):
            sparsa.dask.save(self.folder, sparsa.dask.from_tensor(a, 2))
            yield self.read()
            self.path.unlink()

    def run(self, data):
        self.write(data)
        x = sparsa.dask.load(self.folder)
        a = x.compute(scheduler="sync")
        assert (a.shape, a.dtype) == (x.shape, x.dtype)
        return a


def members(data):
    parts = (part.partition(b"\n") for part in data.split(NEXT)[1:])
    return {name.decode("latin-1"): content for name, _, content in parts}


def listed(named):
    return b"".join(NEXT + name.encode() + b"\n" + content for name, content in named.items())
