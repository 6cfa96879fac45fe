"""JAX on two CPU devices, which only a new process can have."""

import json

import pytest
from processes import run

PROGRAM = """
    import json, jax, numpy as np, sparsa
    from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

    eye, ones, rows = sparsa.eye(2), np.ones(2, "f4"), np.float32([[1, 2], [10, 20]])
    found = {}

    def by_values(w, row):
        return (eye.with_values(w) @ row).sum()

    def by_dense(x, row):
        return (eye.with_values(row) @ x).sum()

    def by_both_results(w, row):
        # The variance gets no gradient, so its rule is handed a symbolic zero.
        return 2 * sparsa.nn.moments(eye.with_values(w * row))[0]

    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((2,), ("d",), axis_types=(kind,))
        w, x = (jax.device_put(z, NamedSharding(mesh, s)) for z, s in ((ones, P()), (rows, P("d"))))

        def mapped(f, **options):
            def shard(w, x):
                return jax.lax.psum(f(w, x[0]), "d")
            return jax.shard_map(shard, in_specs=(P(), P("d")), out_specs=P(), **options)

        def inside(w, x):
            return jax.grad(by_values)(w, x[0])

        def batched(w, x):
            return jax.vmap(by_values, (None, 0))(w, x).sum()

        with jax.set_mesh(mesh):
            for name, slope in {
                "values": jax.jit(jax.grad(mapped(by_values))),
                "values, eagerly": jax.grad(mapped(by_values)),
                "dense": jax.jit(jax.grad(mapped(by_dense))),
                "two results": jax.jit(jax.grad(mapped(by_both_results))),
                "unchecked": jax.jit(jax.grad(mapped(by_values, check_vma=False))),
                "inside": jax.jit(jax.shard_map(inside, in_specs=(P(), P("d")), out_specs=P())),
                "sharded": jax.jit(jax.grad(lambda w, x: by_values(w, x.T))),
                "vmap": jax.jit(jax.grad(batched)),
                "vmap, eagerly": jax.grad(batched),
            }.items():
                found[f"{name}, {kind.name}"] = slope(w, x).tolist()

    for f in (by_values, by_dense):
        slope = jax.grad(lambda w: jax.pmap(f, in_axes=(None, 0))(w, rows).sum())
        found[f"pmap {f.__name__}"] = slope(ones).tolist()
    print(json.dumps(found))
"""


def test_the_gradient_of_a_replicated_operand_is_summed_over_the_devices():
    found = json.loads(run(PROGRAM, XLA_FLAGS="--xla_force_host_platform_device_count=2"))
    assert len(found) == 20
    assert found == dict.fromkeys(found, pytest.approx([11, 22]))
