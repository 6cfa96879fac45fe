"""JAX arrays as values."""

import functools
from typing import Any

import jax
import jax.numpy as xp
import jax.scipy.special
import numpy as np

from sparsa.frameworks import Call, lacking

NAME = "JAX"


def check(x: jax.Array, operation: str) -> None:
    """Refuse an array that cannot be values."""
    platforms = [jax.default_backend()] if is_traced(x) else [d.platform for d in x.devices()]
    if any(platform != "cpu" for platform in platforms):
        raise ValueError(
            f"{operation}: JAX arrays on a {platforms[0]} are not supported; "
            "move them to the CPU, or set JAX_PLATFORMS=cpu"
        )


def dtype_of(x: jax.Array) -> np.dtype:
    return x.dtype


def native_dtype(dtype: np.dtype) -> np.dtype:
    """`dtype`, or its 32-bit form unless 64 bits are enabled."""
    return jax.dtypes.canonicalize_dtype(dtype)


def astype(x: jax.Array, dtype: np.dtype) -> jax.Array:
    return x.astype(native_dtype(dtype))


def copy(x: jax.Array) -> jax.Array:
    return x


def is_row_major(x: jax.Array) -> bool:
    return True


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
    return np.asarray(x.to_concrete_value() if isinstance(x, jax.core.Tracer) else x)


def from_numpy(x: np.ndarray) -> jax.Array:
    return xp.asarray(x)


def promoted(x: np.dtype, y: np.dtype) -> np.dtype:
    return native_dtype(xp.promote_types(x, y))


def product_dtype(dtype: np.dtype) -> np.dtype:
    return dtype


def apply(ufunc: np.ufunc, *operands: Any) -> Any:
    name = {"psi": "digamma"}.get(ufunc.__name__, ufunc.__name__)
    function = getattr(xp, name, None) or getattr(jax.scipy.special, name, None)
    if function is None:
        raise lacking(NAME, f"function for the ufunc {ufunc.__name__}")
    return function(*operands)


def run(call: Call, operands: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    if not any(isinstance(x, jax.core.Tracer) for x in operands):
        return _forward(call, *operands)
    return _primitive(call, *operands)


def _forward(call: Call, *operands: jax.Array) -> tuple[jax.Array, ...]:
    if not any(isinstance(x, jax.core.Tracer) for x in operands):
        return tuple(
            jax.device_put(x, may_alias=True) for x in call.forward(*map(np.asarray, operands))
        )
    results = tuple(jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in call.results)
    return jax.pure_callback(
        lambda *given: call.forward(*map(np.asarray, given)),
        results,
        *operands,
        vmap_method="sequential",
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _primitive(call: Call, *operands: jax.Array) -> tuple[jax.Array, ...]:
    return _forward(call, *operands)


def _remember(call: Call, *given: Any) -> tuple[tuple[jax.Array, ...], Any]:
    operands = tuple(x.value for x in given)
    results = run(call, operands)
    # Which gradients are needed is static, so it travels as the structure of the residuals.
    needed = [() if x.perturbed else None for x in given]
    return results, (needed, [(operands + results)[k] for k in call.kept])


def _pull_back(call: Call, residuals: Any, gradients: Any) -> tuple[jax.Array | None, ...]:
    needed, kept = residuals
    zero = jax.custom_derivatives.SymbolicZero
    gradients = tuple(
        xp.zeros(shape, dtype) if isinstance(g, zero) else g
        for g, (shape, dtype) in zip(gradients, call.results, strict=True)
    )
    return tuple(call.pullback(gradients, [flag is not None for flag in needed], *kept))


_primitive.defvjp(_remember, _pull_back, symbolic_zeros=True)
