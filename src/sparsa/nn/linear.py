"""The linear layer with a sparse weight."""

import operator

from sparsa import primitives
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, traits
from sparsa.dense.arrays import Array
from sparsa.ops.operands import as_operand
from sparsa.ops.products.matmul import matmul


def linear(x: Array, weight: SparseTensor, bias: Array | None = None) -> Array:
    """Apply a linear layer with a sparse weight: `x @ weight.T + bias`.

    Parameters
    ----------
    x : array, shape (..., in_features)
        The dense input.
    weight : SparseTensor, shape (out_features, in_features)
        The weight, in PyTorch's layout.
    bias : array, shape (out_features,), optional
        It is added to each output.

    Returns
    -------
    array, shape (..., out_features)

    Examples
    --------
    >>> import sparsa
    >>> sparsa.nn.linear([1.0, 2.0], sparsa.asarray([[0, 3.0], [0, 0]]), [0.5, 0.5])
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
    traits.require_one_library((x, weight._storage.values, bias), "linear of x, weight and bias")
    xp, shape = arrays.namespace(x), (*x.shape[:-1], weight.shape[0])
    if weight.fill_value != 0 or weight.dense_shape or 0 in x.shape or not weight.nnz:
        out = matmul(x, weight.mT)
        return out if bias is None else operator.add(*arrays.promote(out, bias))
    layout, values = weight._storage.as_csr()
    operands = [values, x if x.ndim == 2 else xp.reshape(x, (-1, x.shape[-1]))]
    operands += [] if bias is None else [bias]
    arrays.require_one_device(operands, "linear")
    dtype = arrays.common_dtype(operands, "linear", product=True)
    values, samples, *biases = (arrays.astype(z, dtype) for z in arrays.unify(*operands))
    out = primitives.spmm(layout, values, samples, 1, *biases)
    return out if x.ndim == 2 else arrays.namespace(out).reshape(out, shape)
