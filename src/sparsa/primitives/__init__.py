"""The waist: the few operations on flat arrays that every N-D operation is made of.

Each function here states a contract and hands over to the back end where its arrays live. Nothing
is checked: operands have matching dtypes and lengths, and indices are in range.
"""

from sparsa.backends.cpu.memory import require
from sparsa.primitives.arranging import concatenate, densify, sort, transpose
from sparsa.primitives.attending import attention, attention_grad
from sparsa.primitives.channels import moments, rescale
from sparsa.primitives.combining import apply, apply_at, apply_merged, apply_rows
from sparsa.primitives.contractions import mttkrp, sampled_product, topk_spgemm
from sparsa.primitives.convolution import convolve, correlate, shifted_pairs
from sparsa.primitives.gradients import at_rest
from sparsa.primitives.heads import extreme_spmm, head_sddmm, head_spmm
from sparsa.primitives.linear import project
from sparsa.primitives.products import masked_spgemm, scattered_spmm, sddmm, spgemm, spmm, spmv
from sparsa.primitives.readings import read
from sparsa.primitives.reductions import segment_reduce, segment_sizes
from sparsa.primitives.selection import match, nonzero, select, take_columns, take_rows
from sparsa.primitives.softmax import segment_softmax, segment_softmax_grad
from sparsa.primitives.structure import (
    bucket,
    compress,
    equal_ranges,
    expand,
    first_gaps,
    group,
    locate,
    merge,
    ranges,
)
from sparsa.primitives.values import (
    contiguous,
    gather,
    put,
    scatter,
    segment_sum,
    spread,
    take,
    take_along,
)

__all__ = [
    "apply",
    "apply_at",
    "apply_merged",
    "apply_rows",
    "at_rest",
    "attention",
    "attention_grad",
    "bucket",
    "compress",
    "concatenate",
    "contiguous",
    "convolve",
    "correlate",
    "densify",
    "equal_ranges",
    "expand",
    "extreme_spmm",
    "first_gaps",
    "gather",
    "group",
    "head_sddmm",
    "head_spmm",
    "locate",
    "masked_spgemm",
    "match",
    "merge",
    "moments",
    "mttkrp",
    "nonzero",
    "project",
    "put",
    "ranges",
    "read",
    "require",
    "rescale",
    "sampled_product",
    "scatter",
    "scattered_spmm",
    "sddmm",
    "segment_reduce",
    "segment_sizes",
    "segment_softmax",
    "segment_softmax_grad",
    "segment_sum",
    "select",
    "shifted_pairs",
    "sort",
    "spgemm",
    "spmm",
    "spmv",
    "spread",
    "take",
    "take_along",
    "take_columns",
    "take_rows",
    "topk_spgemm",
    "transpose",
]
