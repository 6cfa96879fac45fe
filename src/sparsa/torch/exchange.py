"""PyTorch's sparse layouts, hybrid and batched. Gradients cross in both directions."""

import math
from typing import Any

import torch

from sparsa.core.axes import Shape
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.interop import forms
from sparsa.ops import schemes
from sparsa.ops.convert import require_zero_fill, to_batched_csr
from sparsa.ops.create import from_coords, from_rows
from sparsa.ops.operands import with_array
from sparsa.ops.views import note_sharing
from sparsa.torch import adapter, private

LAYOUTS = {
    "coo": torch.sparse_coo,
    "csr": torch.sparse_csr,
    "csc": torch.sparse_csc,
    "bsr": torch.sparse_bsr,
    "bsc": torch.sparse_bsc,
}
_FORMATS = {layout: name for name, layout in LAYOUTS.items()}
_BY_COLUMN, _IN_BLOCKS = ("csc", "bsc"), ("bsr", "bsc")


def read(x: torch.Tensor, share: bool) -> SparseTensor | None:
    """A tensor in any sparse layout."""
    format = _FORMATS.get(x.layout)
    if format is None:
        return None
    if format == "coo":
        # Not `coalesce`, which trusts the indices and adds in the values' own precision.
        values = arrays.as_array(private.uncoalesced(x)[1], "asarray")
        a = forms.taken_from(
            x, values, from_coords(private.uncoalesced(x)[0], values, x.shape, "asarray"), share
        )
    else:
        a = _from_compressed(x, format, share)
    if x.requires_grad:
        a = with_array(a, _Read.apply(x, a))
        note_sharing(a, x, _values(x))
    return a


def _values(x: torch.Tensor) -> torch.Tensor:
    return private.uncoalesced(x)[1] if x.layout is torch.sparse_coo else x.detach().values()


def _from_compressed(x: torch.Tensor, format: str, share: bool) -> SparseTensor:
    by_column, in_blocks = format in _BY_COLUMN, format in _IN_BLOCKS
    # Detached, because some views of a view of a sparse tensor fail, such as the conjugate.
    values = arrays.as_array(x.values().detach(), "asarray")
    indptr = x.ccol_indices() if by_column else x.crow_indices()
    indices = x.row_indices() if by_column else x.col_indices()
    n = indptr.ndim - 1
    indptr, indices = (arrays.as_plain(z, "asarray") for z in (indptr, indices))
    if (wrong := indptr[..., -1:] != indices.shape[-1]).any():
        raise ValueError(
            f"asarray: indptr covers {int(indptr[..., -1:][wrong][0])} entries, "
            f"but indices has {indices.shape[-1]}"
        )
    values = values.flatten(0, n)
    height, width = values.shape[1:3] if in_blocks else (1, 1)
    grid = x.shape[n] // height, x.shape[n + 1] // width
    shape = (*x.shape[:n], *(grid[::-1] if by_column else grid), *values.shape[1:])
    a = from_rows(indptr, indices.reshape(-1), values, shape, "asarray")
    a = schemes.swapped(a) if by_column else a
    a = forms.taken_from(x, values, schemes.unblocked(a) if in_blocks else a, share)
    if a.shape != x.shape:
        raise ValueError(f"asarray: values of shape {values.shape} do not fit shape {x.shape}")
    return a


def export(a: SparseTensor, format: Any, blocksize: Any, share: bool) -> torch.Tensor:
    """See `SparseTensor.to_torch`."""
    format = _FORMATS.get(format, format) if isinstance(format, torch.layout) else format
    forms.require_format(format, LAYOUTS, "to_torch")
    if (blocksize is None) == (format in _IN_BLOCKS):
        raise ValueError(
            f"to_torch: blocksize is {blocksize} for {format}, but bsr and bsc need one, "
            "and no other format takes one"
        )
    require_zero_fill(a, "to_torch")
    forms.require_countable(a, "to_torch")
    pattern, values = (a if format == "coo" else forms.as_matrices(a, "to_torch"))._parts()
    if not isinstance(values, torch.Tensor):
        values = adapter.from_numpy(arrays.as_numpy(values, "to_torch"))
    if adapter.is_tracked([values]):
        plain = SparseTensor._from_parts(pattern, values.detach())
        x = _Exported.apply(values, plain, (format, blocksize, share))
    else:
        x = _in_layout(SparseTensor._from_parts(pattern, values), format, blocksize, share)
    if share:
        note_sharing(a, x, _values(x))
    return x


def _in_layout(a: SparseTensor, format: str, blocksize: Any, share: bool) -> torch.Tensor:
    if format == "coo":
        return _to_coordinates(a if share else a.copy())
    stored = schemes.blocked(a, blocksize, "to_torch") if format in _IN_BLOCKS else a
    stored = schemes.swapped(stored) if format in _BY_COLUMN else stored
    return _to_compressed(forms.apart(stored, a.values, share), format, a.shape)


def _to_coordinates(a: SparseTensor) -> torch.Tensor:
    pattern, values = a._parts()
    coords = adapter.asarray_like(forms.owned_coords(pattern), values)
    return torch.sparse_coo_tensor(
        coords, _plain(values), a.shape, is_coalesced=True, check_invariants=False
    )


def _to_compressed(a: SparseTensor, format: str, shape: Shape) -> torch.Tensor:
    pattern, values = a._parts()
    batch, indptr, indices = pattern.shape[:-2], pattern.indptr, pattern.indices
    if batch:
        starts, indptr, *_ = to_batched_csr(a)
        counts = starts[1:] - starts[:-1]
        if (counts != counts[:1]).any():
            raise ValueError(
                f"to_torch: the batches store from {counts.min()} to {counts.max()} entries, "
                f"but {format} needs as many in each; use 'coo'"
            )
    parts = [_owned(indptr, values), _owned(indices, values), _plain(values)]
    if batch:
        count = a.nnz // (math.prod(batch) or 1)
        tails = (pattern.shape[-2] + 1,), (count,), (count, *a.dense_shape)
        parts = [part.reshape(batch + tail) for part, tail in zip(parts, tails, strict=True)]
    return torch.sparse_compressed_tensor(
        parts[0], parts[1], parts[2], shape, layout=LAYOUTS[format], check_invariants=False
    )


def _owned(indices: Any, like: torch.Tensor) -> torch.Tensor:
    return adapter.asarray_like(arrays.owned(indices), like)


def _plain(values: torch.Tensor) -> torch.Tensor:
    """PyTorch's sparse kernels heed neither strides nor lazy conjugates and negatives."""
    return values.resolve_conj().resolve_neg().contiguous()


class _Read(torch.autograd.Function):
    """The values of `a`, which was read from `x`, as a function of `x`."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, a: SparseTensor) -> torch.Tensor:
        ctx.pattern, ctx.format, ctx.blocksize = a.pattern, _FORMATS[x.layout], None
        if ctx.format in _IN_BLOCKS:
            ctx.blocksize = x.values().shape[a.sparse_ndim - 1 :][:2]
        return a.values.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return export(
            SparseTensor._from_parts(ctx.pattern, gradient), ctx.format, ctx.blocksize, True
        ), None


class _Exported(torch.autograd.Function):
    """`a` in a layout, as a function of its `values`.

    PyTorch's own constructors of compressed tensors make the gradient dense on the way back.
    """

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, a: SparseTensor, options: Any) -> torch.Tensor:
        ctx.a = a
        return _in_layout(a, *options)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return ctx.a.map(lambda _, sampled: sampled, gradient).values, None, None
