"""Other libraries, files, pictures, Dask and the command."""

import gzip
import io
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from benchmarks.entries import UnsuitableError
from benchmarks.libraries.scipy import in_order
from benchmarks.operands import Operands, new, scratch  # noqa: F401
from benchmarks.suites.sweep import COMMAND, EVERY, HUGE, MATRICES, TENSORS, area, call

SHARED = ("float64", "float32", "complex128", "int64", "int8", "bool")  # which all libraries hold
BLOCK = 2, 2
BLOCKS = 4  # of a Dask array


def _matrix(o: Operands) -> Any:
    a = o["a"]
    return sp.coo_array((a.values, tuple(a.coords)), shape=a.shape)


def _even(o: Operands) -> Any:
    return _matrix(o).tocsr()[: o.shape[0] // 2 * 2, : o.shape[1] // 2 * 2]


def _banded(o: Operands) -> Any:
    n = o.case.size // 9 + 5
    return sp.dia_array((o.numbers(9, n), range(-4, 5)), shape=(n, n))


def _tensor(o: Operands) -> Any:
    import sparsa

    return sparsa.coo(o["a"].coords, o["a"].values, o["a"].shape)


def _saved(suffix: str) -> Callable[[Operands], Path]:
    def build(o: Operands) -> Path:
        import sparsa

        sparsa.save(path := scratch(f"old{suffix}"), _tensor(o))
        return path

    return build


def _compressed(o: Operands) -> Path:
    sp.save_npz(path := scratch("compressed.npz"), _matrix(o).tocsr())
    return path


def _in_blocks(o: Operands) -> Any:
    import sparsa.dask

    return sparsa.dask.from_tensor(_tensor(o), -(-o.shape[0] // BLOCKS))


def _blocks_on_disk(o: Operands) -> Path:
    import sparsa.dask

    sparsa.dask.save(path := scratch("old blocks"), _in_blocks(o))
    return path


def _installed(name: str) -> bool:
    if not find_spec(name):
        raise UnsuitableError(f"{name} is not installed")
    return True


OPERANDS = dict(
    **{f"as_{name}": lambda o, name=name: _matrix(o).asformat(name) for name in ("csr", "csc")},
    as_coo=_matrix,
    as_lil=lambda o: _matrix(o).tolil(),
    as_dok=lambda o: _matrix(o).todok(),
    as_bsr=lambda o: _even(o).tobsr(BLOCK),
    as_dia=_banded,
    torch_coo=lambda o: _tensor(o).to_torch(),
    torch_csr=lambda o: _tensor(o).to_torch("csr"),
    jax_bcoo=lambda o: _tensor(o).to_jax(),
    jax_bcsr=lambda o: _tensor(o).to_jax("bcsr"),
    pydata_coo=lambda o: _tensor(o).to_pydata(),
    pydata_gcxs=lambda o: _tensor(o).to_pydata("gcxs"),
    mtx=_saved(".mtx"),
    mtx_gz=_saved(".mtx.gz"),
    tns=_saved(".tns"),
    npz=_saved(".npz"),
    h5=_saved(".h5"),
    deflated=_compressed,
    in_blocks=_in_blocks,
    blocks_on_disk=_blocks_on_disk,
    tensorflow=lambda o: _installed("tensorflow"),
    paddle=lambda o: _installed("paddle"),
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


def command(*words: Any) -> None:
    """Run `sparsa` in a new process."""
    subprocess.run([sys.executable, "-m", "sparsa", *words], check=True, capture_output=True)


def script(code: str, *paths: Path) -> None:
    """Run `code` in a new process, with `a` read from the first of the `paths`."""
    start = "import sys, scipy.io, scipy.sparse as sp; a = scipy.io.mmread(sys.argv[1]).tocsr()"
    subprocess.run([sys.executable, "-c", f"{start}; {code}", *paths], check=True)


_host = partial(call, reference=(), on=MATRICES, dtypes=SHARED, interfaces=("numpy",))
_listed = partial(_host, on=("matrix",), max_entries=500_000)  # with a Python object for each entry
_any = partial(_host, on=(*MATRICES, *TENSORS))
_jax = partial(_host, dtypes=("float32", "int32", "bool"))
_text = partial(_host, dtypes=("float64", "float32", "int64"), max_entries=5_000_000)
_zipped = partial(_text, max_entries=500_000)
_command = partial(_text, on=("matrix", "real"), interfaces=COMMAND)
_dask = partial(_host, on=("matrix", "3-D"), dtypes=("float64", "float32"), max_entries=5_000_000)

ROWS = [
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
    _host("done(repr(a))", scipy="done(repr(a))", on=EVERY),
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
    _dask("sparsa.dask.save(scratch('blocks'), in_blocks)"),
    _dask("sparsa.dask.load(blocks_on_disk).compute()"),
    _dask("sparsa.dask.load(mtx, into=scratch('read')).compute()", on=("matrix",)),
]
SUITES = area(ROWS, globals())
