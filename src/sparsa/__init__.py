"""A fast N-D sparse tensor that gives NumPy's answers."""

# Each file of operations lists its public functions in its own `__all__`.
# ruff: noqa: F403

import importlib as _importlib
import types as _types

from sparsa import interop as interop
from sparsa import io as io
from sparsa import nn as nn
from sparsa import ops as ops
from sparsa.core.pattern import Pattern as Pattern
from sparsa.core.tensor import SparseTensor as SparseTensor
from sparsa.host.memory import release_memory as release_memory
from sparsa.host.threads import get_num_threads as get_num_threads
from sparsa.host.threads import set_num_threads as set_num_threads
from sparsa.interop.numpy import functions as _numpy_functions
from sparsa.io.formats import load as load
from sparsa.io.formats import save as save
from sparsa.io.pickling import restore_pattern as restore_pattern
from sparsa.io.pickling import restore_tensor as restore_tensor
from sparsa.ops.convert import *
from sparsa.ops.create import *
from sparsa.ops.diagonals.banded import *
from sparsa.ops.diagonals.reading import *
from sparsa.ops.diagonals.triangles import *
from sparsa.ops.diagonals.writing import *
from sparsa.ops.elementwise.functions import *
from sparsa.ops.elementwise.general import *
from sparsa.ops.indexing import setitem as _setitem  # noqa: F401 (for the tensor's methods)
from sparsa.ops.indexing.getitem import *
from sparsa.ops.indexing.nonzero import *
from sparsa.ops.operands import *
from sparsa.ops.products.dots import *
from sparsa.ops.products.einsum import *
from sparsa.ops.products.kronecker import *
from sparsa.ops.products.matmul import *
from sparsa.ops.products.topk import *
from sparsa.ops.random import *
from sparsa.ops.reduce.means import *
from sparsa.ops.reduce.norms import *
from sparsa.ops.reduce.places import *
from sparsa.ops.reduce.totals import *
from sparsa.ops.shape.flipping import *
from sparsa.ops.shape.joining import *
from sparsa.ops.shape.padding import *
from sparsa.ops.shape.repeating import *
from sparsa.ops.shape.reshaping import *
from sparsa.ops.shape.splitting import *
from sparsa.ops.shape.transposing import *
from sparsa.ops.softmax import *
from sparsa.ops.sorting import *
from sparsa.ops.statistics import *
from sparsa.plot.spy import spy as spy

__version__ = "0.2.0"

__all__ = sorted(
    name
    for name, member in globals().items()
    if callable(member) and not name.startswith(("_", "restore_"))
)

_numpy_functions.dispatch_namesakes({name: globals()[name] for name in __all__})
interop.announce()


def __getattr__(name: str) -> _types.ModuleType:
    # These import the library that they are named after, so they wait until they are used.
    if name in ("dask", "torch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
