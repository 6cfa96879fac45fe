"""A dense input through a sparse weight."""

import operator

from sparsa import primitives
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, frameworks
from sparsa.dense.arrays import Array
from sparsa.ops.operands import as_operand
from sparsa.ops.products.matmul import matmul


def linear(x: Array, weight: SparseTensor, bias: Array | None = None) -> Array:
    """`x @ weight.T + bias`, for a dense `x` of any rank and a weight shaped (out, in).

    Examples
    --------
    >>> import sparsa
    >>> linear([1.0, 2.0], sparsa.asarray([[0, 3.0], [0, 0]]), [0.5, 0.5])
    array([6.5, 0.5])
    """
    x, weight = as_operand(x, "linear"), as_operand(weight, "linear")
    if isinstance(x, SparseTensor) or not isinstance(weight, SparseTensor):
        raise TypeError(
            f"linear: x is a {type(x).__name__} and weight a {type(weight).__name__}, but x must "
            "be dense and weight sparse; @ takes any mix"
        )
    if weight.ndim != 2 or tuple(x.shape[-1:]) != weight.shape[1:]:
        raise ValueError(
            f"linear: x has shape {tuple(x.shape)} and weight has shape {weight.shape}, "
            "but they must be (..., in) and (out, in)"
        )
    if bias is None and x.ndim == 1:
        return matmul(weight, x)
    bias = None if bias is None else arrays.as_array(bias, "linear")
    if bias is not None and tuple(bias.shape) != weight.shape[:1]:
        raise ValueError(
            f"linear: bias has shape {tuple(bias.shape)}, but weight has shape {weight.shape}"
        )
    frameworks.common((x, weight.storage.values, bias), "linear of x, weight and bias")
    xp, shape = arrays.namespace(x), (*x.shape[:-1], weight.shape[0])
    if weight.fill_value != 0 or weight.dense_shape or 0 in x.shape or not weight.nnz:
        out = matmul(x, weight.mT)
        return out if bias is None else operator.add(*arrays.promote(out, bias))
    pattern, values, _, _, transposed, conjugated = weight.storage
    layout = pattern.layout((1,), (0,)) if transposed else pattern.matrix
    operands = [arrays.conj(values) if conjugated else values]
    operands += [x if x.ndim == 2 else xp.reshape(x, (-1, x.shape[-1]))]
    operands += [] if bias is None else [bias]
    arrays.require_one_device(operands, "linear")
    dtype = arrays.common_dtype(operands, "linear", product=True)
    values, rows, *offsets = (arrays.astype(z, dtype) for z in arrays.unify(*operands))
    out = primitives.spmm(layout, values, rows, 1, *offsets)
    return out if x.ndim == 2 else arrays.namespace(out).reshape(out, shape)
