"""JAX arrays as values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as xp
import jax.scipy.special
import numpy as np

from sparsa.dtypes import with_plain_booleans
from sparsa.frameworks import Call, jax_kernels, lacking

NAME = "JAX"


def check(x: jax.Array, operation: str) -> None:
    """Refuse an array that cannot be values."""
    tracer = isinstance(x, jax.core.Tracer)
    platforms = [jax.default_backend()] if tracer else [d.platform for d in x.devices()]
    if any(platform != "cpu" for platform in platforms):
        raise ValueError(
            f"{operation}: JAX arrays on a {platforms[0]} are not supported; "
            "move them to the CPU, or set JAX_PLATFORMS=cpu"
        )


def is_dense(x: jax.Array) -> bool:
    return True


def held(dtype: np.dtype) -> np.dtype:
    """`dtype`, or its 32-bit form unless 64 bits are enabled."""
    return jax.dtypes.canonicalize_dtype(dtype)


def device_of(x: jax.Array) -> None:
    return None


def full(shape: tuple[int, ...], value: object, dtype: np.dtype, like: Any) -> jax.Array:
    return xp.broadcast_to(from_numpy(np.full((), value, dtype)), shape)


def uniform(like: jax.Array, rng: Any, operation: str) -> jax.Array:
    """Numbers from 0 up to 1 in the shape of `like`, from a key."""
    if not isinstance(rng, jax.Array):
        # Anything else would be drawn from once, when the function is traced.
        raise TypeError(f"{operation}: rng is {rng!r}, but JAX values need a jax.random.key")
    return jax.random.uniform(rng, like.shape)


def detached(x: jax.Array) -> jax.Array:
    # What is left of a tracer may be the NumPy array that the user differentiates by.
    return xp.asarray(jax.lax.stop_gradient(x))


def indexed(x: jax.Array, key: Sequence[Any]) -> jax.Array:
    return x[tuple(key)]


def astype(x: jax.Array, dtype: np.dtype) -> jax.Array:
    return x.astype(held(dtype))


def copy(x: jax.Array) -> jax.Array:
    """A real one, which outlives the donation of `x`."""
    return x.copy()


def is_row_major(x: jax.Array) -> bool:
    return True


# JAX's arrays never change, so none is written into, and none shows another's writes.


def bounds(x: jax.Array) -> tuple[int, int]:
    return 0, 0


def strides(x: jax.Array) -> tuple[int, ...]:
    return ()


def is_parameter(x: jax.Array) -> bool:
    return False


def write_protected(x: jax.Array) -> jax.Array:
    return x


def is_traced(x: jax.Array) -> bool:
    """Whether the numbers in `x` are unknown, as under `jit` and `vmap`."""
    return isinstance(x, jax.core.Tracer) and x.to_concrete_value() is None


def to_numpy(x: jax.Array, operation: str = "") -> np.ndarray:
    """The same memory, without the gradient."""
    if is_traced(x):
        raise TypeError(
            f"{operation}: the pattern would depend on traced values, but under jit and vmap "
            "patterns are static; make the tensor outside, and use with_values inside"
        )
    return jax_kernels.on_host(x.to_concrete_value() if isinstance(x, jax.core.Tracer) else x)


to_plain = to_numpy


def beside(x: np.ndarray, like: jax.Array) -> jax.Array:
    return from_numpy(x)


def from_numpy(x: np.ndarray) -> jax.Array:
    if x.dtype.kind in "iu" and (dtype := held(x.dtype)) != x.dtype:
        narrow = x.astype(dtype)
        if (lost := narrow != x).any():
            raise OverflowError(
                f"{x[lost].flat[0]} does not fit JAX's {dtype}; set jax_enable_x64 for 64 bits"
            )
        x = narrow
    return xp.asarray(with_plain_booleans(x))


def from_result(x: np.ndarray) -> jax.Array:
    """`from_numpy` of a new array, whose memory JAX may keep."""
    return jax.device_put(x, may_alias=True)


def promoted(x: np.dtype, y: np.dtype) -> np.dtype:
    return held(xp.promote_types(x, y))


def product_dtype(x: jax.Array) -> np.dtype:
    return x.dtype


def apply(name: str, *operands: Any, **options: Any) -> Any:
    """The function that NumPy or `scipy.special` has under `name`, of arrays and numbers."""
    own = {"psi": "digamma"}.get(name, name)
    function = getattr(xp if hasattr(np, name) else jax.scipy.special, own, None)
    if function is None:
        raise lacking(NAME, f"function for {name}")
    return function(*operands, **options)


def activation(name: str, x: jax.Array, *limits: Any) -> None:
    """None, since `jit` fuses a formula by itself."""


def is_tracked(operands: Sequence[jax.Array]) -> bool:
    """Whether some transformation follows `operands`."""
    return any(isinstance(x, jax.core.Tracer) for x in operands)


def compute(forward: Callable[..., Any], operands: Sequence[jax.Array]) -> Any:
    """`forward` of the operands as NumPy arrays."""
    return forward(*map(to_numpy, operands))


def run(
    call: Call, operands: tuple[jax.Array, ...], gate: Callable[..., Any]
) -> tuple[jax.Array, ...]:
    check(operands[0], "sparsa")
    function: Callable[..., Any] = functools.partial(_primitive, call, gate)
    if jax.sharding.get_abstract_mesh().manual_axes:
        # Outside `jit`, `shard_map` refuses a `custom_vjp` that asks for symbolic zeros.
        function = jax.jit(function)
    return function(*jax_kernels.aligned(operands))


def _forward(call: Call, *operands: jax.Array) -> tuple[jax.Array, ...]:
    results = tuple((tuple(shape), held(dtype)) for shape, dtype in call.results)
    return jax_kernels.launch(call.forward, results, operands)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _primitive(call: Call, gate: Any, *operands: jax.Array) -> tuple[jax.Array, ...]:
    return _forward(call, *operands)


def _remember(call: Call, gate: Any, *given: Any) -> tuple[tuple[jax.Array, ...], Any]:
    operands = tuple(x.value for x in given)
    results = (
        _primitive(call, gate, *operands) if is_tracked(operands) else _forward(call, *operands)
    )
    # Which gradients are needed is static, so it travels as the structure of the residuals.
    needed = [() if x.perturbed else None for x in given]
    return results, (needed, [(operands + results)[k] for k in call.kept])


def _pull_back(call: Call, gate: Any, residuals: Any, gradients: Any) -> tuple[Any, ...]:
    def entered(x: Any) -> jax.Array:
        """JAX hands a rule whatever the user gave it, NumPy's arrays included."""
        if isinstance(x, jax.custom_derivatives.SymbolicZero) or x.dtype == jax.dtypes.float0:
            return jax_kernels.zeros(getattr(x, "aval", None) or jax.typeof(x))
        x = gate(x, "vjp")
        return x if isinstance(x, jax.Array) else from_numpy(x)

    needed, kept = residuals
    gradients, kept = (tuple(map(entered, arrays)) for arrays in (gradients, kept))
    return tuple(call.pullback(gradients, [flag is not None for flag in needed], *kept))


_primitive.defvjp(_remember, _pull_back, symbolic_zeros=True)
