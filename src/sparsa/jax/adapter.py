"""The adapter through which JAX's arrays are values. `sparsa.dense` calls its functions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as xp
import jax.scipy.special
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Primitive

from sparsa.dense import arrays
from sparsa.dense.dtypes import with_plain_booleans
from sparsa.dense.frameworks import lacking
from sparsa.jax import kernels
from sparsa.primitives.declaration import Call

NAME = "JAX"

_probe = Primitive("sparsa_probe")  # gives None when it is run, and a tracer when it is traced
_probe.def_impl(lambda: None)
_probe.def_abstract_eval(lambda: ShapedArray((), np.dtype(bool)))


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


def seed_for(rng: Any, operation: str) -> None:
    """Refuse to draw NumPy's random numbers while JAX traces, which would make them a constant."""
    if _probe.bind() is not None:
        raise TypeError(
            f"{operation}: JAX is tracing, as under jit or checkpoint, and would keep NumPy's "
            "random numbers as a constant; pass an integer seed, or to dropout a jax.random.key"
        )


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


def parameter_of(x: jax.Array) -> None:
    return None


def write_protected(x: jax.Array) -> jax.Array:
    return x


def is_traced(x: jax.Array) -> bool:
    """Whether the numbers in `x` are unknown, as under `jit` and `vmap`."""
    return isinstance(x, jax.core.Tracer) and x.to_concrete_value() is None


def has_numbers(x: jax.Array) -> bool:
    return not isinstance(x, jax.core.Tracer) and not x.is_deleted()


def to_numpy(x: jax.Array, operation: str = "") -> np.ndarray:
    """The same memory, without the gradient."""
    if is_traced(x):
        raise TypeError(
            f"{operation}: the pattern would depend on traced values, but under jit and vmap "
            "patterns are static; make the tensor outside, and use with_values inside"
        )
    return kernels.on_host(x.to_concrete_value() if isinstance(x, jax.core.Tracer) else x)


to_plain = to_numpy


def asarray_like(x: np.ndarray, like: jax.Array) -> jax.Array:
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
    if x.dtype.kind in "iu" and held(x.dtype) != x.dtype:
        return from_numpy(x)
    return jax.device_put(x, may_alias=True)


def promoted(x: np.dtype, y: np.dtype) -> np.dtype:
    return held(xp.promote_types(x, y))


def product_dtype(x: jax.Array) -> np.dtype:
    return x.dtype


def apply(name: str, *operands: Any, **options: Any) -> Any:
    """The function that NumPy or `scipy.special` has under `name`, of arrays and numbers."""
    spelling = {"psi": "digamma"}.get(name, name)
    function = getattr(xp if hasattr(np, name) else jax.scipy.special, spelling, None)
    if function is None:
        raise lacking(NAME, f"function for {name}")
    return function(*operands, **options)


def activation(name: str, x: jax.Array, *limits: Any) -> None:
    """None, since `jit` fuses a formula by itself."""


def is_tracked(operands: Sequence[jax.Array]) -> bool:
    """Whether some transformation follows `operands`."""
    return any(isinstance(x, jax.core.Tracer) for x in operands)


def compute(function: Callable[..., Any], operands: Sequence[jax.Array]) -> Any:
    """`function` of the operands as NumPy arrays."""
    return function(*map(to_numpy, operands))


def run(call: Call, operands: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
    """The results of `call`, under whatever transformations follow the `operands`."""
    check(operands[0], "sparsa")
    function: Callable[..., Any] = functools.partial(_primitive, call)
    if jax.sharding.get_abstract_mesh().manual_axes:
        # Outside `jit`, `shard_map` refuses a `custom_vjp` that asks for symbolic zeros.
        function = jax.jit(function)
    return function(*kernels.aligned(operands))


def _launch(call: Call, *operands: jax.Array) -> tuple[jax.Array, ...]:
    results = tuple((shape, held(dtype)) for shape, dtype in call.results)
    return kernels.launch(call.run, results, operands, call.batched)


_primitive = jax.custom_vjp(_launch, nondiff_argnums=(0,))


def _remember(call: Call, *primals: Any) -> tuple[tuple[jax.Array, ...], Any]:
    operands = tuple(x.value for x in primals)
    results = (_primitive if is_tracked(operands) else _launch)(call, *operands)
    # Which gradients are needed is static, so it travels as the structure of the residuals.
    needed = [() if x.perturbed else None for x in primals]
    return results, (needed, call.kept(operands, results))


def _pull_back(call: Call, residuals: Any, gradients: Any) -> tuple[Any, ...]:
    needed = [flag is not None for flag in residuals[0]]
    gradients, kept = tuple(map(_entered, gradients)), tuple(map(_entered, residuals[1]))
    if call.declaration.derivative is not None:
        return tuple(call.reverse(needed, gradients, kept))
    results = jax.vjp(call.compose, *kept)[1](gradients)
    return tuple(g if need else None for g, need in zip(results, needed, strict=True))


def _entered(x: Any) -> jax.Array:
    """JAX hands a rule whatever the user gave it, NumPy's arrays included."""
    if isinstance(x, jax.custom_derivatives.SymbolicZero) or x.dtype == jax.dtypes.float0:
        return kernels.zeros(getattr(x, "aval", None) or jax.typeof(x))
    x = arrays.as_array(x, "vjp")
    return x if isinstance(x, jax.Array) else from_numpy(x)


_primitive.defvjp(_remember, _pull_back, symbolic_zeros=True)
