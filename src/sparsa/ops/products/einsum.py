"""`einsum`. `subscripts` reads its notation, `network` orders its steps, and `terms` takes them."""

from typing import Any

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.ops.casting import check_cast
from sparsa.ops.elementwise.general import call
from sparsa.ops.operands import as_operand, together, values_of
from sparsa.ops.outputs import deliver
from sparsa.ops.products import direct
from sparsa.ops.products.network import evaluate
from sparsa.ops.products.subscripts import as_matmul, parse, split_arguments
from sparsa.ops.products.terms import Term
from sparsa.ops.views import as_copy, as_view

__all__ = ["einsum"]

ORDERS = (*"KACFkacf", None)


def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
) -> Any:
    """NumPy's Einstein summation, over any mix of sparse and dense operands.

    An absent zero stays zero, even against inf and NaN. `"ij,ik,jk->ij"` is computed only at the
    entries of a sparse first operand, and `"ijk,jr,kr->ir"` (MTTKRP) in one pass over them.

    The result's type is that of the same product written with `sum`, `*` and `@`. Of several
    tensors alone it is sparse. With a dense operand it is sparse if some tensor with fill 0 has
    none of its sparse axes summed over, or if those are summed only between such tensors.

    Parameters
    ----------
    *operands
        The subscripts and then the operands; or each operand followed by a list of its subscripts,
        and perhaps the output's list.
    out : array or SparseTensor, optional
        What to write the result into. A tensor takes only a sparse result.
    optimize
        Has no effect: the order of contraction is always chosen, by the operands' entry counts.
    dtype : dtype, optional
        Compute in this dtype, to which `casting` must allow every operand to be cast.
    order : {"K", "A", "C", "F"}
        "C" and "F" set the memory order of a dense result.
    casting : {"safe", "same_kind", "unsafe", "equiv", "no"}

    Examples
    --------
    >>> import sparsa
    >>> t = sparsa.coo([[0, 1], [1, 0], [0, 1]], [2, 3], (2, 2, 2))
    >>> b = np.array([[1, 2], [3, 4]])
    >>> einsum("ijk,jr,kr->ir", t, b, b)
    array([[ 6, 16],
           [ 9, 24]])
    """
    subscripts, given = split_arguments(operands)
    given = [as_operand(x, "einsum") for x in given]
    if len(given) == 2 and out is dtype is None and order == "K":
        plain = as_matmul(subscripts, given[0].ndim, given[1].ndim)
        if plain:
            first, i, j = plain
            if (product := direct.over(given[first], i, given[1 - first], j)) is not None:
                return product
    given = together(given, "einsum")
    inputs, labels = parse(subscripts, tuple([tuple(x.shape) for x in given]))
    if order not in ORDERS:
        raise ValueError(f"einsum: order is {order!r}, but it must be 'K', 'A', 'C' or 'F'")
    if dtype is None:
        target = [out] if isinstance(out, (np.ndarray, SparseTensor)) else []
        dtype = arrays.common_dtype([*map(values_of, given + target)], "einsum", product=True)
    else:
        dtype = dtypes.supported(dtype, "einsum")
        for kind in map(arrays.dtype_of, given):
            check_cast(kind, dtype, casting, "einsum")
    result = evaluate([*map(Term, _with_numbers_applied(given), inputs)], labels, dtype, "einsum")
    if len(given) == 1 and isinstance(result, SparseTensor):
        # As in NumPy, what only reorders axes or takes diagonals is a view.
        result = (as_view if set(inputs[0]) == set(labels) else as_copy)(result, given[0])
    if out is not None:
        return deliver(result, out, "einsum", casting)
    if order in ("C", "c", "F", "f") and isinstance(result, np.ndarray):
        return np.asarray(result, order=order)
    return result


def _with_numbers_applied(operands: list[Any]) -> list[Any]:
    """`operands`, with each plain inf or NaN multiplied into the first tensor, and 1 in its place.

    An absent zero annihilates a dense factor, but meets a plain number as it does in NumPy.
    """
    first = next((k for k, x in enumerate(operands) if isinstance(x, SparseTensor)), None)
    operands = operands.copy()
    for k, x in enumerate(operands):
        if first is not None and arrays.is_number(x) and not np.isfinite(x):
            with np.errstate(all="ignore"):
                operands[first], operands[k] = (
                    call(np.multiply, operands[first], x),
                    np.ones_like(x),
                )
    return operands
