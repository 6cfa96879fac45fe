"""`einsum`. `subscripts` reads its notation, `network` orders its steps, and `terms` takes them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, destinations, dtypes
from sparsa.dense.arrays import Array
from sparsa.ops.casting import check_cast
from sparsa.ops.elementwise.general import call
from sparsa.ops.operands import as_operand, together, values_of
from sparsa.ops.outputs import deliver, is_output
from sparsa.ops.products.network import labelled_product
from sparsa.ops.products.subscripts import parse, split_arguments
from sparsa.ops.views import as_copy, as_view

__all__ = ["einsum"]

ORDERS = (*"KACFkacf", None)


def einsum(
    *operands: Any,
    out: SparseTensor | Array | None = None,
    optimize: Any = False,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    casting: str = "safe",
) -> SparseTensor | Array:
    """NumPy's Einstein summation, of any mix of sparse and dense operands.

    An absent zero annihilates stored and dense numbers, even inf and NaN. SDDMM, `"ij,ik,jk->ij"`,
    is computed only at the entries of a sparse first operand, and MTTKRP, `"ijk,jr,kr->ir"`, in one
    pass over them.

    Parameters
    ----------
    *operands : str, SparseTensor, array or list of int
        The subscripts and then the operands. Or each operand followed by a list of its subscripts,
        and optionally the list of the result.
    out : SparseTensor or array, optional
        Where to write the result. A tensor can take only a sparse result.
    optimize : bool or str, default False
        It has no effect. The order of contraction is always chosen, from the operands' numbers of
        entries.
    dtype : dtype, optional
        The dtype to compute in.
    order : {"K", "A", "C", "F"}, default "K"
        "C" and "F" set the memory order of a dense result.
    casting : {"safe", "same_kind", "unsafe", "equiv", "no"}, default "safe"
        Which casts to `dtype` and to `out` are allowed.

    Returns
    -------
    SparseTensor or array
        It is sparse if the same product written with `sum`, `*` and `@` would be. So a product of
        several tensors alone is sparse. One with a dense operand is sparse if some tensor with fill
        0 has no sparse axis summed over, or if such axes are summed only between such tensors.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> t = sparsa.coo([[0, 1], [1, 0], [0, 1]], [2, 3], (2, 2, 2))
    >>> b = np.array([[1, 2], [3, 4]])
    >>> sparsa.einsum("ijk,jr,kr->ir", t, b, b)
    array([[ 6, 16],
           [ 9, 24]])
    """
    subscripts, factors = split_arguments(operands)
    factors = [as_operand(x, "einsum") for x in factors]
    inputs, labels = parse(subscripts, tuple([tuple(x.shape) for x in factors]))
    if order not in ORDERS:
        raise ValueError(f"einsum: order is {order!r}, but it must be 'K', 'A', 'C' or 'F'")
    if dtype is not None:
        dtype = dtypes.supported(dtype, "einsum")
        for x in factors:
            check_cast(arrays.dtype_of(x), dtype, casting, "einsum")
    elif () in inputs or (out is not None and is_output(out)):
        # The dtype also holds that of `out`, and those of numbers before they are multiplied in.
        held = together(factors, "einsum") + ([out] if is_output(out) else [])
        dtype = arrays.common_dtype([*map(values_of, held)], "einsum", product=True)
    terms = _with_numbers_applied(factors) if () in inputs else factors
    result = labelled_product(terms, inputs, labels, "einsum", dtype)
    if len(factors) == 1 and isinstance(result, SparseTensor):
        # As in NumPy, what only reorders axes or takes diagonals is a view.
        result = (as_view if set(inputs[0]) == set(labels) else as_copy)(result, factors[0])
    if out is not None:
        return deliver(result, out, "einsum", casting)
    return destinations.in_order(result, order)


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
