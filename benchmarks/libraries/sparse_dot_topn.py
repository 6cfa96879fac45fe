"""sparse_dot_topn, which offers the top-k product alone."""

from functools import partial
from importlib.metadata import version

import scipy.sparse as sp
from sparse_dot_topn import sp_matmul_topn

from benchmarks import machine
from benchmarks.libraries import Form, Library
from benchmarks.operations import TOP_K


def _top_k(a: sp.csr_matrix, b: sp.csr_matrix, threads: int | None) -> sp.csr_matrix:
    result = sp_matmul_topn(a, b, TOP_K, n_threads=threads)
    result.sort_indices()
    return result


_csr = partial(sp.csr_matrix, copy=True)
FORMS = {
    "topk": [
        Form("threads", partial(_top_k, threads=machine.cores()), (_csr, _csr)),
        Form("serial", partial(_top_k, threads=None), (_csr, _csr)),
    ]
}

LIBRARY = Library(version("sparse_dot_topn"), FORMS, sp.csr_array)
