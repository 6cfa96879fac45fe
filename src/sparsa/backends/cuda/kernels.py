"""The CUDA back end: a kernel for each primitive and some fusions, on `OnDevice` arrays."""

from sparsa.backends.cuda.attention import attention, attention_grad
from sparsa.backends.cuda.convolution import build_rulebook, convolve, correlate
from sparsa.backends.cuda.merging import merge
from sparsa.backends.cuda.moving import concatenate, contiguous, gather, put, scatter
from sparsa.backends.cuda.products import extreme_spmm, mttkrp, sampled_product, spmm
from sparsa.backends.cuda.reductions import segment_reduce
from sparsa.backends.cuda.sampling import sddmm
from sparsa.backends.cuda.selection import match, take_columns, take_rows
from sparsa.backends.cuda.softmax import segment_softmax, segment_softmax_grad
from sparsa.backends.cuda.spgemm import masked_spgemm, spgemm, spgemm_symbolic, topk_spgemm
from sparsa.backends.cuda.structure import (
    bincount,
    coo_to_csr,
    counting_sort,
    csr_to_coo,
    csr_to_csc,
    equal_ranges,
    first_gaps,
    locate,
    ranges,
    sort_coords,
)

__all__ = [
    "attention",
    "attention_grad",
    "bincount",
    "build_rulebook",
    "concatenate",
    "contiguous",
    "convolve",
    "coo_to_csr",
    "correlate",
    "counting_sort",
    "csr_to_coo",
    "csr_to_csc",
    "equal_ranges",
    "extreme_spmm",
    "first_gaps",
    "gather",
    "locate",
    "masked_spgemm",
    "match",
    "merge",
    "mttkrp",
    "put",
    "ranges",
    "sampled_product",
    "scatter",
    "sddmm",
    "segment_reduce",
    "segment_softmax",
    "segment_softmax_grad",
    "sort_coords",
    "spgemm",
    "spgemm_symbolic",
    "spmm",
    "take_columns",
    "take_rows",
    "topk_spgemm",
]
