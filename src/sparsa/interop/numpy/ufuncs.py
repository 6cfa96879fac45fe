"""Python's operators and NumPy's ufunc protocol: which operands sparsa takes, and the keywords."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes, frameworks
from sparsa.ops.casting import cast, check_cast
from sparsa.ops.convert import to_dense
from sparsa.ops.elementwise.choosing import select
from sparsa.ops.elementwise.general import call, elementwise, prepare
from sparsa.ops.elementwise.shortcuts import PYTHON_NUMBERS
from sparsa.ops.operands import CONVERTERS, as_operand, is_sparse
from sparsa.ops.outputs import check_shape, deliver_broadcast, update
from sparsa.ops.products.dots import vecdot
from sparsa.ops.products.einsum import einsum
from sparsa.ops.products.matmul import matmul
from sparsa.ops.reduce.ufuncs import ufunc_reduce
from sparsa.ops.shape.reshaping import reshaped
from sparsa.ops.views import require_not_iterated
from sparsa.ops.writes import commit, lock_of

_COMMON = PYTHON_NUMBERS | {SparseTensor, np.ndarray}
_SEQUENCES_AND_NUMBERS = SparseTensor, list, tuple, range, deque, *arrays.NUMBERS

# NumPy's `**` turns these exponents into other ufuncs, which differ in dtypes and at infinity.
_POWERS = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}

# The `axes` that NumPy passes for `x @= a`, where x holds matrices and where it is a vector.
_AXES_IN_PLACE = [(-2, -1)] * 3, [(-1,), (-2, -1), (-1,)]

# Products of a matrix and a vector: their subscripts, and whether the first operand is conjugated.
_VECTOR_PRODUCTS: dict[np.ufunc, tuple[str, bool]] = {
    np.matvec: ("...ij,...j->...i", False),
    np.vecmat: ("...i,...ij->...j", True),
}


# The operators, by the names under which PyTorch asks about them.
_TORCH_OPERATORS = {
    "add": np.add,
    "div": np.divide,
    "floor_divide": np.floor_divide,
    "matmul": np.matmul,
    "mul": np.multiply,
    "pow": np.power,
    "remainder": np.remainder,
    "sub": np.subtract,
}


def torch_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any] | None) -> Any:
    """PyTorch's operators with a tensor on their right, for `SparseTensor.__torch_function__`.

    Python's reflected operators would not do: `x -= a` would rebind `x`, and not write into it.
    """
    name = getattr(function, "__name__", "")
    ufunc = _TORCH_OPERATORS.get(name.removeprefix("__i").strip("_"))
    if ufunc is None or len(args) != 2 or kwargs:
        return NotImplemented
    x, y = args
    if name.startswith("__i") or (name.endswith("_") and not name.endswith("__")):
        result = operator(ufunc, x if ufunc in (np.add, np.subtract) else x.clone(), y)
        check_shape(tuple(result.shape), x, name, exactly=True)
        return x.copy_(to_dense(result))
    return operator(ufunc, x, y)


def is_known(x: object) -> bool:
    """Whether sparsa takes `x` as an operand. If not, the type of `x` gets its turn to answer."""
    if type(x) in _COMMON or isinstance(x, _SEQUENCES_AND_NUMBERS):
        return True
    if frameworks.of(x) or arrays.is_foreign_on_gpu(x):
        return True
    if hasattr(x, "__dask_graph__"):
        return False
    if hasattr(x, "__pandas_priority__"):  # its own answer would be to make the tensor dense
        return True
    if hasattr(x, "__array_ufunc__"):
        plain = type(x).__array_ufunc__ is np.ndarray.__array_ufunc__
    else:
        plain = hasattr(x, "__array__")
    return plain or any(convert(x) is not None for convert in CONVERTERS)


def operator(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    """The binary operator that stands for `ufunc`."""
    if not (type(x) in _COMMON and type(y) in _COMMON) and not (is_known(x) and is_known(y)):
        if ufunc is np.matmul and getattr(y, "__array_ufunc__", None) and not is_known(y):
            # An `ndarray` goes through the ufunc, so libraries do not test `__rmatmul__`. That of
            # Pint computes `y @ x`.
            return np.matmul(x, y)
        if ufunc in (np.equal, np.not_equal) and _equals_no_number(y):
            return call(ufunc, x, np.nan)
        return NotImplemented
    if ufunc is np.matmul:
        return matmul(x, y)
    if ufunc is np.power and type(y) in PYTHON_NUMBERS:
        special = _POWERS.get((type(y), y))
        if special is np.square or (special and arrays.dtype_of(x).kind in "fc"):
            return call(special, x)
    return call(ufunc, x, y)


def in_place(ufunc: np.ufunc, a: SparseTensor, b: Any) -> Any:
    """`a += b` and its kin, which keep the shape and dtype of `a`.

    A view becomes an ordinary tensor, which Python then assigns back in `a[0] *= 2`.
    """
    name = ufunc.__name__
    if not is_known(b):  # Python would go on to `a = a + b`, and leave the tensor as it was
        raise TypeError(
            f"{name}: a tensor cannot be changed in place by a {type(b).__name__}; "
            "pass the array that it holds, or write a = a + b"
        )
    require_not_iterated(a, name)
    with lock_of(a):
        if type(b) not in PYTHON_NUMBERS and ufunc is not np.matmul:
            (_, b), shape = prepare([a, b], name)
            check_shape(shape, a, name)
        result = operator(ufunc, a, b)
        if ufunc is np.matmul:
            check_shape(tuple(result.shape), a, name, exactly=True)
        elif type(b) in PYTHON_NUMBERS and result.dtype == a.dtype:
            commit(a, result, name)
            return a
        check_cast(arrays.dtype_of(result), arrays.dtype_of(a), "same_kind", name)
        update(a, result, name)
    return a


def array_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """See `SparseTensor.__array_ufunc__`."""
    if method == "__call__" and not kwargs and ufunc.signature is None:
        return call(ufunc, *inputs) if all(map(is_known, inputs)) else NotImplemented
    outs = kwargs.pop("out", (None,) * ufunc.nout)
    if not all(x is None or is_known(x) for x in (*inputs, *outs, kwargs.get("where"))):
        return NotImplemented
    name = ufunc.__name__
    if method == "reduce":
        return ufunc_reduce(ufunc, inputs[0], out=outs[0], **kwargs)
    if method == "outer":
        x, y = (as_operand(x, name) for x in inputs)
        shape = (*x.shape, *[1] * y.ndim)
        inputs = reshaped(x, shape, x.sparse_ndim) if is_sparse(x) else x.reshape(shape), y
    elif method != "__call__":
        raise TypeError(f"{name}.{method} does not take a SparseTensor; call to_dense() first")
    if ufunc.nout > 1 or not isinstance(outs[0], SparseTensor):
        return _call(ufunc, inputs, outs, **kwargs)
    with lock_of(outs[0]):  # `out` is usually an input too
        return _call(ufunc, inputs, outs, **kwargs)


def _call(
    ufunc: np.ufunc,
    inputs: Sequence[Any],
    outs: Sequence[Any],
    *,
    where: Any = True,
    casting: Any = "same_kind",
    dtype: Any = None,
    signature: Any = None,
    order: Any = None,
    subok: Any = None,
    **others: Any,
) -> Any:
    """A ufunc with NumPy's keywords, of which `order` and `subok` mean nothing for a tensor."""
    name = ufunc.__name__
    axis = others.pop("axis", -1) if ufunc is np.vecdot else -1
    if ufunc is np.matmul and others.get("axes") in _AXES_IN_PLACE:
        del others["axes"]
        if (shape := np.shape(inputs[1]))[-2:] != np.shape(inputs[0])[-1:] * 2:
            raise ValueError(f"matmul: @= needs square matrices on its right, not shape {shape}")
    if others:
        raise TypeError(f"{name}: {next(iter(others))}= is not supported for a SparseTensor")
    inputs = [x if type(x) in PYTHON_NUMBERS else as_operand(x, name) for x in inputs]
    if dtype is not None:
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    if signature is not None or casting != "same_kind":
        inputs = _in_loop_dtypes(ufunc, inputs, signature, casting)
    if ufunc is np.matmul:
        result = matmul(*inputs)
    elif ufunc is np.vecdot:
        result = vecdot(*inputs, axis=axis)
    elif ufunc in _VECTOR_PRODUCTS:
        result = _vector_product(ufunc, *inputs)
    elif ufunc.signature is not None:
        return NotImplemented
    elif where is True:
        result = call(ufunc, *inputs)
    else:
        where = as_operand(where, name)
        if arrays.dtype_of(where).kind != "b":
            raise TypeError(f"{name}: where has dtype {where.dtype}, but it must be bool")
        # The elements that `where` leaves out are usually those that would warn.
        with np.errstate(all="ignore"):
            result = call(ufunc, *inputs)
    results = []
    for one, out in zip(result if ufunc.nout > 1 else [result], outs, strict=True):
        if where is not True and out is None:  # NumPy leaves the other elements unspecified
            one = elementwise(lambda w, x: select(w, x, x), (where, one), name, fill=_fill_of(one))
        elif where is not True:
            check_shape(tuple(where.shape), out, name)
        results.append(deliver_broadcast(one, out, name, casting, where))
    return tuple(results) if ufunc.nout > 1 else results[0]


def _vector_product(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    name, (subscripts, conjugated) = ufunc.__name__, _VECTOR_PRODUCTS[ufunc]
    x, y = as_operand(x, name), as_operand(y, name)
    inner = y.shape[-2:-1] if ufunc is np.vecmat else y.shape[-1:]
    if not inner or x.shape[-1:] != inner:
        raise ValueError(f"{name}: shapes {x.shape} and {y.shape} do not match")
    return einsum(subscripts, x.conj() if conjugated else x, y)


def _in_loop_dtypes(
    ufunc: np.ufunc, inputs: Sequence[Any], signature: Any, casting: Any
) -> list[Any]:
    """`inputs` in the dtypes of the loop that NumPy would choose."""
    inputs = [np.bool_(x) if type(x) is bool else x for x in inputs]
    input_dtypes = [type(x) if type(x) in PYTHON_NUMBERS else arrays.dtype_of(x) for x in inputs]
    chosen = {} if signature is None else {"signature": signature}
    loop = ufunc.resolve_dtypes((*input_dtypes, *[None] * ufunc.nout), casting=casting, **chosen)
    checked = [dtypes.supported(dtype, ufunc.__name__) for dtype in loop]
    return [cast(x, dtype) for x, dtype in zip(inputs, checked, strict=False)]


def _equals_no_number(x: object) -> bool:
    """Whether `x` is text, or like None in being equal only to itself."""
    return x is None or isinstance(x, str | bytes) or type(x).__eq__ is object.__eq__


def _fill_of(x: Any) -> Any:
    return x.fill_value if isinstance(x, SparseTensor) else None
