"""A function of NumPy arrays as a JAX primitive.

Outside `jit` the function is called as it is, also under `vmap`, so nothing is compiled. Inside,
it is a callback on XLA's own buffers. Each device calls it on whole operands.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.interpreters.batching import primitive_batchers
from jax.sharding import NamedSharding, PartitionSpec

from sparsa.dense.dtypes import with_plain_booleans

Forward = Callable[..., Sequence[np.ndarray]]
Results = tuple[tuple[tuple[int, ...], np.dtype], ...]

_kernel = Primitive("sparsa_kernel")
_kernel.multiple_results = True


def launch(
    forward: Forward, results: Results, operands: Sequence[Any], batching: Any = None
) -> tuple[jax.Array, ...]:
    """`forward` of the `aligned` operands. Its `results` have these shapes and dtypes.

    Under `vmap` it runs in a loop, unless `batching` is given and has a better way.
    """
    return tuple(_kernel.bind(*operands, forward=forward, results=results, batching=batching))


def aligned(operands: Sequence[jax.Array]) -> list[jax.Array]:
    """`operands`, whole on each device, and under `shard_map` varying over the same mesh axes.

    JAX transposes these moves, which sums the gradient of an operand that was replicated.
    """
    types = [jax.typeof(x) for x in operands]
    if all(aval.sharding.mesh.empty for aval in types):
        return list(operands)
    varying = frozenset().union(*(aval.manual_axis_type.varying for aval in types))
    return [_varying(_whole(x), varying) for x in operands]


def zeros(aval: Any) -> jax.Array:
    """An array of zeros of the type `aval`, or of floats if that is the gradient of integers."""
    dtype = np.float32 if aval.dtype == jax.dtypes.float0 else aval.dtype
    return _varying(jax.numpy.zeros(aval.shape, dtype), aval.manual_axis_type.varying)


def on_host(x: Any) -> np.ndarray:
    """The memory of an array or of one of XLA's buffers, as a kernel takes it."""
    array = np.asarray(x)
    return with_plain_booleans(array)


def _whole(x: jax.Array) -> jax.Array:
    sharding = jax.typeof(x).sharding
    if not any(sharding.spec):
        return x
    return jax.sharding.reshard(x, sharding.update(spec=PartitionSpec()))


def _varying(x: jax.Array, axes: frozenset[Any]) -> jax.Array:
    missing = axes - jax.typeof(x).manual_axis_type.varying
    return jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying") if missing else x


@_kernel.def_impl
def _eagerly(*operands: Any, forward: Forward, results: Results, batching: Any) -> list[jax.Array]:
    made = zip(forward(*map(on_host, operands)), results, strict=True)
    arrays = [x.astype(dtype, copy=False) for x, (_, dtype) in made]
    # Results lie where the operands do: whole on each device of their mesh, if they have one.
    shardings = [getattr(x, "sharding", None) for x in operands]
    meshes = [s.update(spec=PartitionSpec()) for s in shardings if isinstance(s, NamedSharding)]
    return [jax.device_put(x, *meshes[:1], may_alias=True) for x in arrays]


@_kernel.def_abstract_eval
def _types(*operands: Any, forward: Forward, results: Results, batching: Any) -> list[Any]:
    like = next((aval for aval in operands if not aval.sharding.mesh.empty), operands[0])
    whole = like.sharding.update(spec=PartitionSpec())
    return [like.update(shape, dtype, False, sharding=whole) for shape, dtype in results]


def _called_back(*operands: Any, forward: Forward, results: Results, batching: Any) -> Any:
    def fill(_: Any, outs: Sequence[Any], *buffers: Any) -> None:
        for out, x in zip(outs, forward(*map(on_host, buffers)), strict=True):
            np.asarray(out)[...] = x

    # This lends XLA's own buffers, where `pure_callback` makes a JAX array of each.
    return buffer_callback(fill, [jax.ShapeDtypeStruct(*result) for result in results])(*operands)


def _batched(
    operands: Sequence[Any],
    axes: Sequence[int | None],
    *,
    forward: Forward,
    results: Results,
    batching: Any,
) -> tuple[Sequence[jax.Array], list[int]]:
    if batching is not None:
        pairs = zip(map(jax.numpy.asarray, operands), axes, strict=True)
        leading = [jax.numpy.moveaxis(x, axis, 0) if axis else x for x, axis in pairs]
        if (made := batching([axis is not None for axis in axes], leading)) is not NotImplemented:
            return made, [0] * len(results)
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    stacks = tuple(((size, *shape), dtype) for shape, dtype in results)
    return launch(partial(_loop, forward, axes, stacks), stacks, operands), [0] * len(results)


def _loop(
    forward: Forward, axes: Sequence[int | None], stacks: Results, *operands: np.ndarray
) -> list[np.ndarray]:
    """`forward` of each slice along the `axes` of the operands that have one, stacked."""
    outs = [np.empty(shape, dtype) for shape, dtype in stacks]
    pairs = list(zip(operands, axes, strict=True))
    for k in range(len(outs[0])):
        sample = [x if axis is None else x[(slice(None),) * axis + (k, ...)] for x, axis in pairs]
        for out, x in zip(outs, forward(*sample), strict=True):
            out[k] = x
    return outs


mlir.register_lowering(_kernel, mlir.lower_fun(_called_back, multiple_results=True))
primitive_batchers[_kernel] = _batched
