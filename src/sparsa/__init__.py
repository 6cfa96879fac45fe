"""A fast N-D sparse tensor that gives NumPy's answers."""

import importlib
from types import ModuleType

from sparsa import interop as interop
from sparsa import io as io
from sparsa import nn as nn
from sparsa import ops as ops
from sparsa.backends.cpu.memory import release_memory
from sparsa.backends.cpu.threads import get_num_threads, set_num_threads
from sparsa.io.formats import load, save
from sparsa.io.pickling import restore_pattern as restore_pattern
from sparsa.io.pickling import restore_tensor as restore_tensor
from sparsa.ops.align import patterns as _patterns  # noqa: F401 (for the operators of a pattern)
from sparsa.ops.convert import asarray, from_dense, to_dense
from sparsa.ops.create import coo, csr, zeros, zeros_like
from sparsa.ops.diagonals.banded import diags, eye
from sparsa.ops.diagonals.reading import diag, diagonal, trace
from sparsa.ops.diagonals.triangles import tril, triu
from sparsa.ops.diagonals.writing import fill_diagonal, setdiag
from sparsa.ops.elementwise.functions import (
    allclose,
    array_equal,
    clip,
    conj,
    hard_sigmoid,
    imag,
    isclose,
    nan_to_num,
    real,
    relu,
    round,
    sigmoid,
    where,
)
from sparsa.ops.elementwise.general import add
from sparsa.ops.indexing import setitem as _setitem  # noqa: F401 (for the tensor's methods)
from sparsa.ops.indexing.getitem import compress, take
from sparsa.ops.indexing.nonzero import argwhere, nonzero
from sparsa.ops.operands import is_sparse
from sparsa.ops.products.dots import dot, inner, outer, tensordot, vdot
from sparsa.ops.products.einsum import einsum
from sparsa.ops.products.kronecker import kron
from sparsa.ops.products.matmul import gemm, matmul
from sparsa.ops.products.topk import matmul_topk
from sparsa.ops.protocols import functions as _protocols  # noqa: F401 (likewise)
from sparsa.ops.random import random
from sparsa.ops.reduce import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    logsumexp,
    max,
    mean,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
    norm,
    prod,
    sparsity,
    std,
    sum,
    var,
    vector_norm,
)
from sparsa.ops.shape.flipping import flip, roll
from sparsa.ops.shape.joining import block, block_diag, concatenate, hstack, stack, vstack
from sparsa.ops.shape.padding import pad
from sparsa.ops.shape.repeating import repeat, tile
from sparsa.ops.shape.reshaping import broadcast_to, expand_dims, ravel, reshape, squeeze
from sparsa.ops.shape.splitting import split
from sparsa.ops.shape.transposing import matrix_transpose, moveaxis, swapaxes, transpose
from sparsa.ops.softmax import softmax, softmax_grad
from sparsa.ops.sorting import sort
from sparsa.pattern import Pattern
from sparsa.pictures.plot import spy
from sparsa.tensor import SparseTensor

interop.announce()


def __getattr__(name: str) -> ModuleType:
    # These import the library that they are named after, so they wait until they are used.
    if name in ("dask", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = "0.2.0"

__all__ = [
    "Pattern",
    "SparseTensor",
    "add",
    "all",
    "allclose",
    "any",
    "argmax",
    "argmin",
    "argwhere",
    "array_equal",
    "asarray",
    "block",
    "block_diag",
    "broadcast_to",
    "clip",
    "compress",
    "concatenate",
    "conj",
    "coo",
    "count_nonzero",
    "csr",
    "diag",
    "diagonal",
    "diags",
    "dot",
    "einsum",
    "expand_dims",
    "eye",
    "fill_diagonal",
    "flip",
    "from_dense",
    "gemm",
    "get_num_threads",
    "hard_sigmoid",
    "hstack",
    "imag",
    "inner",
    "is_sparse",
    "isclose",
    "kron",
    "load",
    "logsumexp",
    "matmul",
    "matmul_topk",
    "matrix_transpose",
    "max",
    "mean",
    "min",
    "moveaxis",
    "nan_to_num",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "nonzero",
    "norm",
    "outer",
    "pad",
    "prod",
    "random",
    "ravel",
    "real",
    "release_memory",
    "relu",
    "repeat",
    "reshape",
    "roll",
    "round",
    "save",
    "set_num_threads",
    "setdiag",
    "sigmoid",
    "softmax",
    "softmax_grad",
    "sort",
    "sparsity",
    "split",
    "spy",
    "squeeze",
    "stack",
    "std",
    "sum",
    "swapaxes",
    "take",
    "tensordot",
    "tile",
    "to_dense",
    "trace",
    "transpose",
    "tril",
    "triu",
    "var",
    "vdot",
    "vector_norm",
    "vstack",
    "where",
    "zeros",
    "zeros_like",
]
