"""A tensor as a JAX pytree: `values` is its leaf, and the rest is static."""

import functools
import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from sparsa.core.axes import Axes
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, frameworks
from sparsa.ops.align.patterns import broadcast_pattern


class Static(NamedTuple):
    """What `jit` compiles a function for."""

    pattern: Pattern
    fill: Any  # a Python number; NaN is the one `math.nan`, which a tuple finds equal to itself
    values_ndim: int
    axes: Axes  # those of the pattern, in the tensor's order


class Undecided:
    """Stands for the `Storage` of a tensor whose leaf is not shaped like its values.

    JAX puts anything there for a while, and expects the same tree back. Only if the tensor is used
    is the leaf read: as a stack of values, such as `vmap` and `jacrev` return.
    """

    def __init__(self, static: Static, leaves: Sequence[Any]) -> None:
        self.static, self.leaves = static, leaves

    @property
    def _stacked(self) -> Storage:
        (pattern, _, ndim, _), values = self.static, self.leaves[0]
        shape = tuple(getattr(values, "shape", ()))
        if len(shape) <= ndim or shape[-ndim] != pattern.nnz:
            what = f"shape {shape}" if hasattr(values, "shape") else f"a {type(values).__name__}"
            raise ValueError(
                f"a JAX transformation left {what} as the values of {pattern.nnz} entries; "
                "to map over a tensor, map over an array of its values and call with_values inside"
            )
        batch = shape[:-ndim]
        stack, _ = broadcast_pattern(pattern, batch + pattern.shape)
        values = values.reshape((stack.nnz, *shape[len(batch) + 1 :]))
        return _storage(self.static._replace(pattern=stack), values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._stacked, name)

    def __repr__(self) -> str:
        try:
            return repr(SparseTensor._from_storage(self._stacked))
        except ValueError:
            return f"SparseTensor({self.static.pattern}, values={self.leaves[0]!r})"

    def __iter__(self) -> Iterator[Any]:
        return iter(self._stacked)


def register(_: ModuleType) -> None:
    """Tell JAX about `SparseTensor` and `Pattern`."""
    jax.tree_util.register_pytree_node(SparseTensor, _flatten, _unflatten)
    jax.tree_util.register_static(Pattern)


def _flatten(a: SparseTensor) -> tuple[Sequence[Any], Static]:
    storage: Any = a._storage
    if isinstance(storage, Undecided):
        return storage.leaves, storage.static
    (pattern, values, axes), fill = storage.as_stored(), storage.fill
    static = Static(pattern, fill.item() if fill == fill else math.nan, values.ndim, axes)
    # A second leaf stands for a fill that is not 0, so that differentiating by it can be noticed.
    return (values, np.float32(0)) if fill else (values,), static


def _unflatten(static: Static, leaves: Sequence[Any]) -> SparseTensor:
    values, *fill = leaves
    if fill and isinstance(fill[0], jax.core.Tracer):
        _constant(fill[0])
    storage: Any = Undecided(static, tuple(leaves))
    if _are_values(static, values):
        storage = _storage(static, values)
    return SparseTensor._from_storage(storage)


def _are_values(static: Static, leaf: Any) -> bool:
    """Whether `leaf` is an array of numbers in the shape of the values, or stands for one."""
    if not (isinstance(leaf, np.ndarray | jax.ShapeDtypeStruct) or frameworks.is_dense(leaf)):
        return False
    # JAX fills trees with arrays of objects, and with `float0` for the gradient of integers.
    return (
        (leaf.ndim, leaf.shape[:1]) == (static.values_ndim, (static.pattern.nnz,))
        and leaf.dtype != jax.dtypes.float0
        and leaf.dtype != object
    )


def _storage(static: Static, values: Any) -> Storage:
    if not isinstance(values, jax.ShapeDtypeStruct):
        values = arrays.as_array(values, "the leaf of a SparseTensor")
    fill = np.array(static.fill).astype(arrays.dtype_of(values))[()]
    a = SparseTensor._from_parts(static.pattern, values, fill)
    return a._storage if static.axes == tuple(sorted(static.axes)) else a._storage.mT()


@jax.custom_jvp
def _constant(fill: jax.Array) -> jax.Array:
    return fill


@functools.partial(_constant.defjvp, symbolic_zeros=True)
def _refuse(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
    if not isinstance(tangents[0], jax.custom_derivatives.SymbolicZero):
        raise ValueError(
            "cannot differentiate with respect to a tensor whose fill value is not 0; "
            "differentiate with respect to its values, and call with_values inside"
        )
    return primals[0], tangents[0]
