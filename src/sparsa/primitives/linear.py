"""A batch of dense rows through a sparse matrix. No length is 0, and all dtypes are one.

These are `spmm` and `sddmm` of transposed operands, and a back end may make them from those.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sparsa import arrays, backends, frameworks
from sparsa.arrays import Array
from sparsa.layout import Layout
from sparsa.primitives.gradients import run
from sparsa.primitives.values import total


def project(layout: Layout, values: Array, x: Array, bias: Array | None = None) -> Array:
    """out[b, i] = bias[i] + the sum of values[p] * x[b, j] over the entries p = (i, j)."""
    if type(x) in backends.PLAIN:
        return backends.of(x).project(layout, values, x, bias, None)[0]

    def pullback(
        gradients: Sequence[Array], needed: Sequence[bool], values: Array, x: Array
    ) -> Any:
        (g,), found = gradients, [None] * len(needed)
        if needed[0]:
            found[1], found[0] = _project_and_sample(layout.T, values, g, x)
        elif needed[1]:
            found[1] = project(layout.T, values, g)
        if any(needed[2:]):
            found[2] = total(g)
        return [gradient if need else None for gradient, need in zip(found, needed, strict=True)]

    result = (len(x), layout.count), arrays.dtype_of(x)
    call = frameworks.Call(lambda *given: (project(layout, *given),), [result], pullback, (0, 1))
    return run(call, (values, x) if bias is None else (values, x, bias))[0]


def _project_and_sample(layout: Layout, values: Array, x: Array, y: Array) -> tuple[Array, ...]:
    """`project`, and for each entry (i, j) the sum of y[b, i] * x[b, j], reading `x` once."""
    if type(x) in backends.PLAIN:
        return backends.of(x).project(layout, values, x, None, y)

    def pullback(gradients: Sequence[Array], needed: Sequence[bool], *kept: Array) -> Any:
        (g, h), (values, x, y) = gradients, kept
        back, sampled = _project_and_sample(layout.T, values, g, x)
        found = sampled, back + project(layout.T, h, y), project(layout, h, x)
        return [gradient if need else None for gradient, need in zip(found, needed, strict=True)]

    results = [(tuple(z.shape), arrays.dtype_of(x)) for z in (y, values)]
    forward = partial(_project_and_sample, layout)
    return run(frameworks.Call(forward, results, pullback, (0, 1, 2)), (values, x, y))
