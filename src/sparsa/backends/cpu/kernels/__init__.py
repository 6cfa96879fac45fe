"""The primitives on NumPy arrays. `sparsa.primitives` states the contract of each."""

from sparsa.backends.cpu.kernels.arranging import concatenate, densify, transpose
from sparsa.backends.cpu.kernels.attending import attention, attention_grad
from sparsa.backends.cpu.kernels.channels import centred_sums, rescale
from sparsa.backends.cpu.kernels.combining import apply, apply_at, apply_merged, apply_rows
from sparsa.backends.cpu.kernels.contractions import mttkrp, sampled_product
from sparsa.backends.cpu.kernels.convolution import convolve, correlate, shifted_pairs
from sparsa.backends.cpu.kernels.copying import contiguous, copy, full, put, scatter, take
from sparsa.backends.cpu.kernels.extremes import extreme_grad, extreme_spmm
from sparsa.backends.cpu.kernels.filtering import select
from sparsa.backends.cpu.kernels.formulas import evaluate
from sparsa.backends.cpu.kernels.heads import head_sddmm, head_spmm
from sparsa.backends.cpu.kernels.keyed import first_gaps, keyed_sizes
from sparsa.backends.cpu.kernels.linear import project
from sparsa.backends.cpu.kernels.masked import masked_spgemm, sddmm
from sparsa.backends.cpu.kernels.merging import merge
from sparsa.backends.cpu.kernels.positions import counting, divided, scaled
from sparsa.backends.cpu.kernels.reductions import segment_reduce
from sparsa.backends.cpu.kernels.rows import bucket, bucket_rows, compress, expand, ranges
from sparsa.backends.cpu.kernels.selection import (
    equal_ranges,
    locate,
    match,
    take_columns,
    take_rows,
)
from sparsa.backends.cpu.kernels.softmax import segment_softmax, segment_softmax_grad
from sparsa.backends.cpu.kernels.sorting import group, sort
from sparsa.backends.cpu.kernels.spgemm import spgemm
from sparsa.backends.cpu.kernels.spmm import spmm
from sparsa.backends.cpu.kernels.spmm_transposed import scattered_spmm
from sparsa.backends.cpu.kernels.spmv import spmv
from sparsa.backends.cpu.kernels.topk import topk_spgemm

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
