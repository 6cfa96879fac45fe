"""A fast N-D sparse tensor that gives NumPy's answers."""

from sparsa import interop as interop
from sparsa import nn as nn
from sparsa import ops as ops
from sparsa.backends.cpu.memory import release_memory
from sparsa.backends.cpu.threads import get_num_threads, set_num_threads
from sparsa.io.formats import load, save
from sparsa.ops import assign as _assign  # noqa: F401
from sparsa.ops import protocols as _protocols  # noqa: F401
from sparsa.ops.assemble import *  # noqa: F403
from sparsa.ops.convert import asarray, from_dense, to_dense
from sparsa.ops.create import coo, csr, diags, eye, random, zeros, zeros_like
from sparsa.ops.diagonals import *  # noqa: F403
from sparsa.ops.einsum import *  # noqa: F403
from sparsa.ops.elementwise import add
from sparsa.ops.index import *  # noqa: F403
from sparsa.ops.operands import is_sparse
from sparsa.ops.pointwise import *  # noqa: F403
from sparsa.ops.products import gemm, matmul
from sparsa.ops.reduce import *  # noqa: F403
from sparsa.ops.shape import *  # noqa: F403
from sparsa.ops.softmax import softmax, softmax_grad
from sparsa.ops.topk import *  # noqa: F403
from sparsa.ops.transpose import transpose
from sparsa.pattern import Pattern
from sparsa.tensor import SparseTensor

__version__ = "0.1.0"

__all__ = [
    "Pattern",
    "SparseTensor",
    "add",
    "asarray",
    "coo",
    "csr",
    "diags",
    "eye",
    "from_dense",
    "gemm",
    "get_num_threads",
    "is_sparse",
    "load",
    "matmul",
    "random",
    "release_memory",
    "save",
    "set_num_threads",
    "softmax",
    "softmax_grad",
    "to_dense",
    "transpose",
    "zeros",
    "zeros_like",
]
