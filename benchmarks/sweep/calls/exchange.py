"""Other libraries, files, pictures, Dask and the command."""

import gzip
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from benchmarks.sweep.call import COMMAND, EVERY, HUGE, MATRICES, TENSORS, Call
from benchmarks.sweep.idioms import command, in_order  # noqa: F401
from benchmarks.sweep.operands import Given, UnsuitableError, define

SHARED = ("float64", "float32", "complex128", "int64", "int8", "bool")  # which all libraries hold
BLOCK = 2, 2
BLOCKS = 4  # of a Dask array


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def new(suffix: str) -> Path:
    """A path where there is no file."""
    (path := Path(_folder().name, f"new{suffix}")).unlink(missing_ok=True)
    return path


def _matrix(g: Given) -> Any:
    a = g["a"]
    return sp.coo_array((a.values, tuple(a.coords)), shape=a.shape)


def _even(g: Given) -> Any:
    return _matrix(g).tocsr()[: g.shape[0] // 2 * 2, : g.shape[1] // 2 * 2]


def _banded(g: Given) -> Any:
    n = g.case.size // 9 + 5
    return sp.dia_array((g.numbers(9, n), range(-4, 5)), shape=(n, n))


def _tensor(g: Given) -> Any:
    import sparsa

    return sparsa.coo(g["a"].coords, g["a"].values, g["a"].shape)


def _saved(suffix: str) -> Callable[[Given], Path]:
    def build(g: Given) -> Path:
        import sparsa

        sparsa.save(path := Path(_folder().name, f"old{suffix}"), _tensor(g))
        return path

    return build


def _compressed(g: Given) -> Path:
    sp.save_npz(path := Path(_folder().name, "compressed.npz"), _matrix(g).tocsr())
    return path


def _in_blocks(g: Given) -> Any:
    import sparsa.dask

    return sparsa.dask.from_tensor(_tensor(g), -(-g.shape[0] // BLOCKS))


def _blocks_on_disk(g: Given) -> Path:
    import sparsa.dask

    sparsa.dask.save(path := Path(_folder().name, "old blocks"), _in_blocks(g))
    return path


def _installed(name: str) -> bool:
    if not find_spec(name):
        raise UnsuitableError(f"{name} is not installed")
    return True


define(
    **{f"as_{name}": lambda g, name=name: _matrix(g).asformat(name) for name in ("csr", "csc")},
    as_coo=_matrix,
    as_lil=lambda g: _matrix(g).tolil(),
    as_dok=lambda g: _matrix(g).todok(),
    as_bsr=lambda g: _even(g).tobsr(BLOCK),
    as_dia=_banded,
    torch_coo=lambda g: _tensor(g).to_torch(),
    torch_csr=lambda g: _tensor(g).to_torch("csr"),
    jax_bcoo=lambda g: _tensor(g).to_jax(),
    jax_bcsr=lambda g: _tensor(g).to_jax("bcsr"),
    pydata_coo=lambda g: _tensor(g).to_pydata(),
    pydata_gcxs=lambda g: _tensor(g).to_pydata("gcxs"),
    mtx=_saved(".mtx"),
    mtx_gz=_saved(".mtx.gz"),
    tns=_saved(".tns"),
    npz=_saved(".npz"),
    h5=_saved(".h5"),
    deflated=_compressed,
    in_blocks=_in_blocks,
    blocks_on_disk=_blocks_on_disk,
    tensorflow=lambda g: _installed("tensorflow"),
    paddle=lambda g: _installed("paddle"),
)


def done(_: Any) -> None:
    """For a result that the sweep cannot compare."""


def write_gzip(path: Path, a: Any) -> None:
    with gzip.open(path, "wb", compresslevel=6) as file:
        scipy.io.mmwrite(file, a)


def read_table(path: Path, shape: Any) -> Any:
    *coords, values = np.loadtxt(path, ndmin=2, unpack=True)
    return in_order(sp.coo_array((values, [x.astype(np.int64) - 1 for x in coords]), shape=shape))


def write_table(path: Path, a: Any) -> None:
    a = a.tocoo()
    columns = np.stack([*(x + 1 for x in a.coords), a.data], axis=1)
    np.savetxt(path, columns, ["%d"] * a.ndim + ["%.17g"])


def read_hdf5(path: Path, shape: Any) -> Any:
    import h5py

    with h5py.File(path) as file:
        parts = tuple(file[name][:] for name in ("values", "indices_1", "pointers_to_1"))
    return checked(sp.csr_array(parts, shape=shape))


def write_hdf5(path: Path, a: Any) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file["values"], file["indices_1"], file["pointers_to_1"] = a.data, a.indices, a.indptr


def checked(a: Any) -> Any:
    """SciPy's array once its indices are known to be in range and in order, as sparsa's are."""
    a = a if a.format == "coo" else a.tocsr()
    if a.format == "csr":
        a.check_format()
    return in_order(a)


def drawn(draw: Callable[[], Any]) -> None:
    """A picture, as far as a PNG."""
    os.environ.setdefault("MPLBACKEND", "agg")
    from matplotlib import pyplot

    draw().figure.savefig(io.BytesIO())
    pyplot.close("all")


def spy_on(a: Any) -> Any:
    from matplotlib import pyplot

    return pyplot.figure().gca().spy(a, markersize=1)


def script(code: str, *paths: Path) -> None:
    """Run `code` in a new process, with `a` read from the first of the `paths`."""
    start = "import sys, scipy.io, scipy.sparse as sp; a = scipy.io.mmread(sys.argv[1]).tocsr()"
    subprocess.run([sys.executable, "-c", f"{start}; {code}", *paths], check=True)


_host = partial(Call, dense=(), on=MATRICES, dtypes=SHARED, interfaces=("numpy",))
_listed = partial(_host, on=("matrix",), max_entries=500_000)  # with a Python object for each entry
_any = partial(_host, on=(*MATRICES, *TENSORS))
_jax = partial(_host, dtypes=("float32", "int32", "bool"))
_text = partial(_host, dtypes=("float64", "float32", "int64"), max_entries=5_000_000)
_zipped = partial(_text, max_entries=500_000)
_command = partial(_text, on=("matrix", "real"), interfaces=COMMAND)
_dask = partial(_host, on=("matrix", "3-D"), dtypes=("float64", "float32"), max_entries=5_000_000)

CALLS = [
    *(
        _host(f"sparsa.asarray(as_{name})", scipy=f"checked(sp.csr_array(as_{name}, copy=True))")
        for name in ("csr", "csc", "coo", "bsr", "dia")
    ),
    *(
        _listed(f"sparsa.asarray(as_{name})", scipy=f"checked(as_{name}.tocsr())")
        for name in ("lil", "dok")
    ),
    _any("sparsa.asarray(torch_coo)"),
    _host("sparsa.asarray(torch_csr)"),
    _jax("sparsa.asarray(jax_bcoo)"),
    _jax("sparsa.asarray(jax_bcsr)"),
    _any("sparsa.asarray(pydata_coo)"),
    _host("sparsa.asarray(pydata_gcxs)"),
    _host("a.to_scipy()", scipy="a.copy()", on=(*MATRICES, *TENSORS, *HUGE)),
    _host("a.to_scipy('coo')", scipy="a.tocoo(copy=True)"),
    _host("a.to_scipy('csc')", scipy="a.tocsc()"),
    _host("done(a.to_scipy('bsr'))", scipy="done(a.tobsr())"),
    _host("done(a.to_scipy('dia'))", scipy="done(a.todia())", on=("pruned",), max_entries=50_000),
    _listed("a.to_scipy('lil')", scipy="a.tolil()"),
    _listed("a.to_scipy('dok')", scipy="a.todok()"),
    _any(
        "a.to_torch(share=True)",
        torch="torch.sparse_coo_tensor(a.indices().clone(), a.values(), shape, is_coalesced=True)",
        interfaces=("numpy", "torch"),
    ),
    _host(
        "a.to_torch('csr', share=True)",
        torch="torch.sparse_csr_tensor("
        "a.crow_indices().clone(), a.col_indices().clone(), a.values(), shape)",
        interfaces=("numpy", "torch"),
    ),
    _host("a.to_torch('csc')", torch="a.to_sparse_csc()"),
    _host(
        "done(a[:shape[0] // 2 * 2, :shape[1] // 2 * 2].to_torch('bsr', blocksize=BLOCK))",
        scipy="done(a[:shape[0] // 2 * 2, :shape[1] // 2 * 2].tobsr(BLOCK).sort_indices())",
    ),
    _jax("a.to_jax().data.block_until_ready()"),
    _jax("a.to_jax('bcsr').data.block_until_ready()"),
    _any("a.to_pydata().coords"),
    _host("a.to_pydata('gcxs').indices"),
    _jax("tensorflow and done(a.to_tensorflow())"),
    _jax("paddle and done(a.to_paddle())"),
    _text("sparsa.load(mtx)", scipy="in_order(scipy.io.mmread(mtx).tocsr())"),
    _zipped("sparsa.load(mtx_gz)", scipy="in_order(scipy.io.mmread(mtx_gz).tocsr())"),
    _text("sparsa.load(tns)", scipy="read_table(tns, shape)", on=(*TENSORS[::-1], "matrix")),
    _any("sparsa.load(npz)", scipy="checked(sp.load_npz(npz))"),
    _host("sparsa.load(deflated)", scipy="checked(sp.load_npz(deflated))", max_entries=500_000),
    _any("sparsa.load(h5)", scipy="read_hdf5(h5, shape)"),
    _text("sparsa.save(new('.mtx'), a)", scipy="scipy.io.mmwrite(new('.mtx'), a)"),
    _zipped("sparsa.save(new('.mtx.gz'), a)", scipy="write_gzip(new('.mtx.gz'), a)"),
    _zipped("sparsa.save(new('.tns'), a)", scipy="write_table(new('.tns'), a)", on=TENSORS[::-1]),
    _host("sparsa.save(new('.npz'), a)", scipy="sp.save_npz(new('.npz'), a, False)", on=EVERY),
    _host("sparsa.save(new('.h5'), a)", scipy="write_hdf5(new('.h5'), a)", on=EVERY),
    _text("drawn(lambda: sparsa.spy(a))", scipy="drawn(lambda: spy_on(a))", max_entries=500_000),
    _host("done(repr(a))", scipy="done(repr(a))", on=EVERY, whole=False),
    _host("done(a._repr_html_())", on=EVERY),
    _host("sparsa.set_num_threads(sparsa.get_num_threads())", max_entries=100),
    _host("sparsa.release_memory()", max_entries=100),
    _command("command('info', mtx)", scipy="script('(a != a.T).nnz', mtx)"),
    _command(
        "command('convert', mtx, new('.npz'))",
        scipy="script('sp.save_npz(sys.argv[2], a, False)', mtx, new('.npz'))",
    ),
    _command("command('spy', mtx)"),
    _command("command('bench', mtx, '--peers')", max_entries=100),
    _dask("done(sparsa.dask.from_tensor(a, -(-shape[0] // BLOCKS)))"),
    _dask("sparsa.dask.softmax(in_blocks).compute()"),
    _dask("sparsa.dask.save(Path(_folder().name, 'blocks'), in_blocks)"),
    _dask("sparsa.dask.load(blocks_on_disk).compute()"),
    _dask("sparsa.dask.load(mtx, into=Path(_folder().name, 'read')).compute()", on=("matrix",)),
]
