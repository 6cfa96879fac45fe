"""The CPU back end: a kernel for each primitive and for most fusions, on NumPy's arrays.

`apply`, `copy`, `counting`, `divided`, `evaluate`, `full` and `scaled` are not primitives. They are
faster forms of NumPy's functions, which `sparsa.dense` and `core.axes` use on large arrays.
"""

from sparsa.backends.cpu.kernels.copying import contiguous, copy, full, gather, put, scatter
from sparsa.backends.cpu.kernels.elementwise.arithmetic import (
    apply,
    apply_at,
    apply_merged,
    apply_rows,
)
from sparsa.backends.cpu.kernels.elementwise.formulas import evaluate
from sparsa.backends.cpu.kernels.products.attention import attention, attention_grad
from sparsa.backends.cpu.kernels.products.convolution import convolve, correlate
from sparsa.backends.cpu.kernels.products.dispatch import sddmm, spmm, spmm_grad
from sparsa.backends.cpu.kernels.products.mttkrp import mttkrp, sampled_product
from sparsa.backends.cpu.kernels.products.spmm_extreme import extreme_grad, extreme_spmm
from sparsa.backends.cpu.kernels.products.spmm_transposed import spmm_transposed
from sparsa.backends.cpu.kernels.reductions import map_reduce, segment_reduce
from sparsa.backends.cpu.kernels.reductions.by_key import bincount, first_gaps
from sparsa.backends.cpu.kernels.reductions.softmax import segment_softmax, segment_softmax_grad
from sparsa.backends.cpu.kernels.spgemm import spgemm, spgemm_symbolic
from sparsa.backends.cpu.kernels.spgemm.masked import masked_spgemm
from sparsa.backends.cpu.kernels.spgemm.topk import topk_spgemm
from sparsa.backends.cpu.kernels.structure.concatenate import concatenate
from sparsa.backends.cpu.kernels.structure.counting_sort import counting_sort, csr_to_csc, transpose
from sparsa.backends.cpu.kernels.structure.densify import densify
from sparsa.backends.cpu.kernels.structure.index_arithmetic import counting, divided, scaled
from sparsa.backends.cpu.kernels.structure.indptr import coo_to_csr, csr_to_coo, ranges
from sparsa.backends.cpu.kernels.structure.merging import merge
from sparsa.backends.cpu.kernels.structure.nonzero import select
from sparsa.backends.cpu.kernels.structure.rulebook import build_rulebook
from sparsa.backends.cpu.kernels.structure.searching import equal_ranges, locate
from sparsa.backends.cpu.kernels.structure.sorting import sort_coords
from sparsa.backends.cpu.kernels.structure.take_columns import match, take_columns
from sparsa.backends.cpu.kernels.structure.take_rows import take_rows

__all__ = [
    "apply",
    "apply_at",
    "apply_merged",
    "apply_rows",
    "attention",
    "attention_grad",
    "bincount",
    "build_rulebook",
    "concatenate",
    "contiguous",
    "convolve",
    "coo_to_csr",
    "copy",
    "correlate",
    "counting",
    "counting_sort",
    "csr_to_coo",
    "csr_to_csc",
    "densify",
    "divided",
    "equal_ranges",
    "evaluate",
    "extreme_grad",
    "extreme_spmm",
    "first_gaps",
    "full",
    "gather",
    "locate",
    "map_reduce",
    "masked_spgemm",
    "match",
    "merge",
    "mttkrp",
    "put",
    "ranges",
    "sampled_product",
    "scaled",
    "scatter",
    "sddmm",
    "segment_reduce",
    "segment_softmax",
    "segment_softmax_grad",
    "select",
    "sort_coords",
    "spgemm",
    "spgemm_symbolic",
    "spmm",
    "spmm_grad",
    "spmm_transposed",
    "take_columns",
    "take_rows",
    "topk_spgemm",
    "transpose",
]
