"""Softmax within groups of entries. All axes after the first are treated alike."""

from collections.abc import Callable, Sequence

from sparsa.dense import arrays
from sparsa.dense.arrays import Array
from sparsa.primitives.backend import Backend
from sparsa.primitives.declaration import Derivative, Keeps, along_last_axis, primitive
from sparsa.primitives.layouts import Groups
from sparsa.primitives.values import segment_broadcast, segment_sum

segment_softmax: Callable[..., Array] = primitive(
    Backend.segment_softmax,
    """The softmax of real floats within each group; zeros where a group is all minus infinity.""",
    operands=("values",),
    results=lambda groups, values: values,
    derivative=Derivative(  # The Jacobian is symmetric.
        Keeps.RESULT,
        lambda needed, g, y, groups, values: [segment_softmax_grad(groups, y, g)],
        lambda t, y, groups, values: segment_softmax_grad(groups, y, t[0]),
    ),
    batching=along_last_axis,
)


def _group_sums(groups: Groups, x: Array) -> Array:
    """The sum of its group, at each entry."""
    return segment_broadcast(groups, segment_sum(groups, x))


def _grad_reverse(
    needed: Sequence[bool], u: Array, _: None, groups: Groups, y: Array, g: Array
) -> list[Array]:
    of_g = segment_softmax_grad(groups, y, u) if needed[1] else None
    if not needed[0]:
        return [None, of_g]
    g = arrays.namespace(y).where(y == 0, y, g)
    return [u * (g - _group_sums(groups, y * g)) - g * _group_sums(groups, y * u), of_g]


def _grad_forward(t: Sequence[Array], _: Array, groups: Groups, y: Array, g: Array) -> Array:
    g = arrays.namespace(y).where(y == 0, y, g)
    by_y = t[0] * (g - _group_sums(groups, y * g)) - y * _group_sums(groups, t[0] * g)
    return by_y + segment_softmax_grad(groups, y, t[1])


_of_reals = primitive(
    Backend.segment_softmax_grad,
    """`y * (g - sum(y * g))` within each group: the gradient of the logits of a softmax `y`.

    `y` and its gradient `g` have one real dtype. An entry of weight 0 counts as absent, whatever
    `g` is there.
    """,
    operands=("y", "g"),
    results=lambda groups, y, g: y,
    derivative=Derivative(Keeps.OPERANDS, _grad_reverse, _grad_forward),
    batching=along_last_axis,
)


def segment_softmax_grad(groups: Groups, y: Array, g: Array) -> Array:
    """The primitive of this name, also for a complex `g` and a `y` that was cast to its dtype."""
    if arrays.dtype_of(y).kind != "c":
        return _of_reals(groups, y, g)
    return _of_reals(groups, y.real, g.real) + 1j * _of_reals(groups, y.real, g.imag)
