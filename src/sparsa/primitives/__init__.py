"""The waist: the few operations on flat arrays that every N-D operation is made of.

`backend.py` lists the primitives. `declaration.py` says how they and the `fusions` are declared.
Nothing is checked here: operands have matching dtypes and lengths, and indices are in range.
"""

from sparsa.primitives.extremes import extreme_spmm
from sparsa.primitives.fusions.arranging import concatenate, densify, transpose
from sparsa.primitives.fusions.attention import attention, attention_grad
from sparsa.primitives.fusions.convolution import convolve, correlate
from sparsa.primitives.fusions.elementwise import apply_at, apply_merged, apply_rows
from sparsa.primitives.fusions.mttkrp import mttkrp, sampled_product
from sparsa.primitives.fusions.reductions import map_reduce, read, segment_sizes
from sparsa.primitives.fusions.selection import (
    first_gaps,
    locate,
    nonzero,
    select,
    take_columns,
    take_rows,
)
from sparsa.primitives.fusions.spgemm import spgemm, topk_spgemm
from sparsa.primitives.products import masked_spgemm, sddmm, spmm, spmm_transposed
from sparsa.primitives.softmax import segment_softmax, segment_softmax_grad
from sparsa.primitives.structure import (
    build_rulebook,
    coo_to_csr,
    counting_sort,
    csr_to_coo,
    csr_to_csc,
    equal_ranges,
    match,
    merge,
    ranges,
    sort_coords,
    spgemm_symbolic,
)
from sparsa.primitives.values import (
    contiguous,
    gather,
    put,
    scatter,
    segment_broadcast,
    segment_reduce,
    segment_sum,
    take,
    total,
)

__all__ = [
    "apply_at",
    "apply_merged",
    "apply_rows",
    "attention",
    "attention_grad",
    "build_rulebook",
    "concatenate",
    "contiguous",
    "convolve",
    "coo_to_csr",
    "correlate",
    "counting_sort",
    "csr_to_coo",
    "csr_to_csc",
    "densify",
    "equal_ranges",
    "extreme_spmm",
    "first_gaps",
    "gather",
    "locate",
    "map_reduce",
    "masked_spgemm",
    "match",
    "merge",
    "mttkrp",
    "nonzero",
    "put",
    "ranges",
    "read",
    "sampled_product",
    "scatter",
    "sddmm",
    "segment_broadcast",
    "segment_reduce",
    "segment_sizes",
    "segment_softmax",
    "segment_softmax_grad",
    "segment_sum",
    "select",
    "sort_coords",
    "spgemm",
    "spgemm_symbolic",
    "spmm",
    "spmm_transposed",
    "take",
    "take_columns",
    "take_rows",
    "topk_spgemm",
    "total",
    "transpose",
]
