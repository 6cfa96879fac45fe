"""The primitives on NumPy arrays. `sparsa.primitives` states the contract of each."""

from sparsa.backends.cpu.kernels.copying import contiguous, copy, full, put, scatter, take
from sparsa.backends.cpu.kernels.elementwise.arithmetic import (
    apply,
    apply_at,
    apply_merged,
    apply_rows,
)
from sparsa.backends.cpu.kernels.elementwise.formulas import evaluate
from sparsa.backends.cpu.kernels.products.attention import attention, attention_grad
from sparsa.backends.cpu.kernels.products.convolution import convolve, correlate
from sparsa.backends.cpu.kernels.products.linear import project
from sparsa.backends.cpu.kernels.products.mttkrp import mttkrp, sampled_product
from sparsa.backends.cpu.kernels.products.multihead import head_sddmm, head_spmm
from sparsa.backends.cpu.kernels.products.sddmm import sddmm
from sparsa.backends.cpu.kernels.products.spmm import spmm
from sparsa.backends.cpu.kernels.products.spmm_extreme import extreme_grad, extreme_spmm
from sparsa.backends.cpu.kernels.products.spmm_transposed import scattered_spmm
from sparsa.backends.cpu.kernels.products.spmv import spmv
from sparsa.backends.cpu.kernels.reductions import segment_reduce
from sparsa.backends.cpu.kernels.reductions.by_key import first_gaps, keyed_sizes
from sparsa.backends.cpu.kernels.reductions.normalization import centred_sums, rescale
from sparsa.backends.cpu.kernels.reductions.softmax import segment_softmax, segment_softmax_grad
from sparsa.backends.cpu.kernels.spgemm import spgemm
from sparsa.backends.cpu.kernels.spgemm.masked import masked_spgemm
from sparsa.backends.cpu.kernels.spgemm.topk import topk_spgemm
from sparsa.backends.cpu.kernels.structure.buckets import bucket, bucket_rows, transpose
from sparsa.backends.cpu.kernels.structure.concatenate import concatenate
from sparsa.backends.cpu.kernels.structure.densify import densify
from sparsa.backends.cpu.kernels.structure.index_arithmetic import counting, divided, scaled
from sparsa.backends.cpu.kernels.structure.indptr import compress, expand, ranges
from sparsa.backends.cpu.kernels.structure.merging import merge
from sparsa.backends.cpu.kernels.structure.neighbours import shifted_pairs
from sparsa.backends.cpu.kernels.structure.nonzero import select
from sparsa.backends.cpu.kernels.structure.searching import equal_ranges, locate
from sparsa.backends.cpu.kernels.structure.sorting import group, sort
from sparsa.backends.cpu.kernels.structure.take_columns import match, take_columns
from sparsa.backends.cpu.kernels.structure.take_rows import take_rows

__all__ = [
    "apply",
    "apply_at",
    "apply_merged",
    "apply_rows",
    "attention",
    "attention_grad",
    "bucket",
    "bucket_rows",
    "centred_sums",
    "compress",
    "concatenate",
    "contiguous",
    "convolve",
    "copy",
    "correlate",
    "counting",
    "densify",
    "divided",
    "equal_ranges",
    "evaluate",
    "expand",
    "extreme_grad",
    "extreme_spmm",
    "first_gaps",
    "full",
    "group",
    "head_sddmm",
    "head_spmm",
    "keyed_sizes",
    "locate",
    "masked_spgemm",
    "match",
    "merge",
    "mttkrp",
    "project",
    "put",
    "ranges",
    "rescale",
    "sampled_product",
    "scaled",
    "scatter",
    "scattered_spmm",
    "sddmm",
    "segment_reduce",
    "segment_softmax",
    "segment_softmax_grad",
    "select",
    "shifted_pairs",
    "sort",
    "spgemm",
    "spmm",
    "spmv",
    "take",
    "take_columns",
    "take_rows",
    "topk_spgemm",
    "transpose",
]
