"""The primitives on NumPy arrays. `sparsa.primitives` states the contract of each."""

from sparsa.backends.cpu.kernels.arranging import *  # noqa: F403
from sparsa.backends.cpu.kernels.combining import *  # noqa: F403
from sparsa.backends.cpu.kernels.contractions import *  # noqa: F403
from sparsa.backends.cpu.kernels.copying import contiguous, put, scatter, take
from sparsa.backends.cpu.kernels.masked import masked_spgemm, sddmm
from sparsa.backends.cpu.kernels.merging import locate, merge
from sparsa.backends.cpu.kernels.reductions import *  # noqa: F403
from sparsa.backends.cpu.kernels.rows import bucket, compress, expand, ranges
from sparsa.backends.cpu.kernels.selection import *  # noqa: F403
from sparsa.backends.cpu.kernels.softmax import segment_softmax
from sparsa.backends.cpu.kernels.sorting import group
from sparsa.backends.cpu.kernels.spgemm import spgemm
from sparsa.backends.cpu.kernels.spmm import spmm
from sparsa.backends.cpu.kernels.spmv import spmv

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
    "scatter",
    "sddmm",
    "segment_softmax",
    "spgemm",
    "spmm",
    "spmv",
    "take",
]
