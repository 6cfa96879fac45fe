"""jax.experimental.sparse under `jit`, and what any library needs for JAX's values."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

from benchmarks.sweep.cases import Case
from benchmarks.sweep.digest import Digest, of_dense, of_entries
from benchmarks.sweep.operands import Dense, Entries, UnsuitableError

jax.config.update("jax_enable_x64", True)

NAMES = {"np": np, "xp": jnp, "jax": jax, "jnp": jnp, "sparse": sparse}
FORMATS = ("bcsr", "bcoo")


def convert(operand: Any, format: str, case: Case) -> Any:
    if not isinstance(operand, Entries):
        return jnp.asarray(operand.array) if isinstance(operand, Dense) else operand
    facts = {"shape": operand.shape, "indices_sorted": True, "unique_indices": True}
    if format == "bcoo":
        return sparse.BCOO((operand.values, operand.coords.T), **facts)
    if not operand.is_csr:
        raise UnsuitableError("CSR holds only matrices")
    return sparse.BCSR((operand.values, operand.coords[1], operand.indptr), **facts)


def digest(result: Any) -> Digest | None:
    result = result.to_bcoo() if isinstance(result, sparse.BCSR) else result
    if not isinstance(result, sparse.BCOO):
        return of_dense(result)
    coords = np.asarray(result.indices)
    real = (coords < result.shape[: result.n_sparse]).all(axis=1)  # the rest are padding
    return of_entries(Entries(coords[real].T, np.asarray(result.data)[real], result.shape))


def prepare(
    function: Callable[..., Any], operands: Sequence[Any], case: Case
) -> Callable[..., Any]:
    """`function` under `jit`, with any operand that holds no JAX array as a constant."""
    places = [
        k
        for k, operand in enumerate(operands)
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(operand))
    ]

    @jax.jit
    def compiled(*traced: Any) -> Any:
        return function(
            *(dict(enumerate(operands)) | dict(zip(places, traced, strict=True))).values()
        )

    return lambda *given: jax.block_until_ready(compiled(*[given[k] for k in places]))
