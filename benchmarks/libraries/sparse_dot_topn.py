"""sparse_dot_topn, which offers the top-k product alone."""

import os
from importlib.metadata import version
from typing import Any

import scipy.sparse as sp
from sparse_dot_topn import sp_matmul_topn

from benchmarks.entries import Entries
from benchmarks.table import Case

VERSION, FORMATS = version("sparse_dot_topn"), ("csr",)
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def convert(operand: Any, format: str, case: Case) -> Any:
    return sp.csr_matrix(operand.to_scipy()) if isinstance(operand, Entries) else operand


def top_k(a: sp.csr_matrix, b: sp.csr_matrix, count: int, threads: int | None) -> sp.csr_matrix:
    result = sp_matmul_topn(a, b, count, n_threads=threads)
    result.sort_indices()
    return result
