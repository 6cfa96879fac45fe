"""The waist: the few operations on flat arrays that every N-D operation is made of.

Each function here states a contract and hands over to the back end where its arrays live. Nothing
is checked: operands have matching dtypes and lengths, and indices are in range.
"""

from sparsa.backends.cpu.memory import require
from sparsa.primitives.arranging import *  # noqa: F403
from sparsa.primitives.combining import *  # noqa: F403
from sparsa.primitives.contractions import *  # noqa: F403
from sparsa.primitives.products import masked_spgemm, sddmm, spgemm, spmm, spmv
from sparsa.primitives.reductions import *  # noqa: F403
from sparsa.primitives.selection import *  # noqa: F403
from sparsa.primitives.structure import bucket, compress, expand, group, locate, merge, ranges
from sparsa.primitives.values import (
    contiguous,
    put,
    scatter,
    segment_softmax,
    segment_softmax_grad,
    segment_sum,
    spread,
    take,
)

__all__ = [
    "bucket",
    "compress",
    "contiguous",
    "expand",
    "group",
    "locate",
    "masked_spgemm",
    "merge",
    "put",
    "ranges",
    "require",
    "scatter",
    "sddmm",
    "segment_softmax",
    "segment_softmax_grad",
    "segment_sum",
    "spgemm",
    "spmm",
    "spmv",
    "spread",
    "take",
]
