"""The primitives on arrays that are `OnDevice`."""

from sparsa.backends.cuda.attention import attention, attention_grad
from sparsa.backends.cuda.convolution import convolve, correlate, shifted_pairs
from sparsa.backends.cuda.linear import project
from sparsa.backends.cuda.merging import merge
from sparsa.backends.cuda.moving import concatenate, contiguous, put, scatter, take
from sparsa.backends.cuda.products import (
    extreme_spmm,
    head_spmm,
    mttkrp,
    sampled_product,
    spmm,
    spmv,
)
from sparsa.backends.cuda.reductions import segment_reduce
from sparsa.backends.cuda.sampling import head_sddmm, sddmm
from sparsa.backends.cuda.selection import match, take_columns, take_rows
from sparsa.backends.cuda.softmax import segment_softmax, segment_softmax_grad
from sparsa.backends.cuda.spgemm import masked_spgemm, spgemm, topk_spgemm
from sparsa.backends.cuda.structure import (
    bucket,
    bucket_rows,
    compress,
    equal_ranges,
    expand,
    first_gaps,
    group,
    keyed_sizes,
    locate,
    ranges,
    sort,
)

__all__ = [
    "attention",
    "attention_grad",
    "bucket",
    "bucket_rows",
    "compress",
    "concatenate",
    "contiguous",
    "convolve",
    "correlate",
    "equal_ranges",
    "expand",
    "extreme_spmm",
    "first_gaps",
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
    "sampled_product",
    "scatter",
    "sddmm",
    "segment_reduce",
    "segment_softmax",
    "segment_softmax_grad",
    "shifted_pairs",
    "sort",
    "spgemm",
    "spmm",
    "spmv",
    "take",
    "take_columns",
    "take_rows",
    "topk_spgemm",
]
