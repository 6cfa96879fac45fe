"""A batch of dense rows through a sparse matrix: SpMM and SDDMM of transposed operands."""

from torch import Tensor

from sparsa.backends.cuda.passing import Rows, primitive
from sparsa.backends.cuda.products import multiply
from sparsa.backends.cuda.sampling import dots


@primitive
def project(
    layout: Rows, values: Tensor, x: Tensor, bias: Tensor | None, y: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    columns = x.T.contiguous()
    out = multiply(layout, values, columns).T.contiguous()
    sampled = None if y is None else dots(layout, y.T, columns)
    return out if bias is None else out.add_(bias), sampled
