"""jax.experimental.sparse under `jit`, and what any library needs for JAX's values."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

from benchmarks.entries import Array, Dense, Entries, UnsuitableError
from benchmarks.table import Case

jax.config.update("jax_enable_x64", True)

VERSION, FORMATS, xp = jax.__version__, ("bcsr", "bcoo"), jnp


def convert(operand: Any, format: str, case: Case) -> Any:
    if not isinstance(operand, Entries):
        return jnp.asarray(operand.array) if isinstance(operand, Dense) else operand
    facts = {"shape": operand.shape, "indices_sorted": True, "unique_indices": True}
    if format == "bcoo":
        return sparse.BCOO((operand.values, operand.coords.T), **facts)
    if not operand.is_csr:
        raise UnsuitableError("CSR holds only matrices")
    return sparse.BCSR((operand.values, operand.coords[1], operand.indptr), **facts)


def export(result: Any, case: Case) -> Entries | Array:
    result = result.to_bcoo() if isinstance(result, sparse.BCSR) else result
    if not isinstance(result, sparse.BCOO):
        return np.asarray(result)
    coords = np.asarray(result.indices)
    real = (coords < result.shape[: result.n_sparse]).all(axis=1)  # the rest are padding
    return Entries(coords[real].T, result.shape, np.asarray(result.data)[real])


def wrap(call: Callable[..., Any], operands: Sequence[Any], case: Case) -> Callable[..., Any]:
    """`call` under `jit`, with any operand that holds no JAX array as a constant."""
    leaves = map(jax.tree.leaves, operands)
    places = [k for k, parts in enumerate(leaves) if any(isinstance(x, jax.Array) for x in parts)]

    @jax.jit
    def compiled(*traced: Any) -> Any:
        return call(*(dict(enumerate(operands)) | dict(zip(places, traced, strict=True))).values())

    return lambda *operands: jax.block_until_ready(compiled(*[operands[k] for k in places]))
