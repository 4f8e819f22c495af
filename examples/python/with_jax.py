"""Data-parallel training with JAX. Run it with `tutti run -n 2 python with_jax.py`."""

import jax
import jax.numpy as jnp
import numpy as np
import tutti.jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

tutti.jax.enable()
jax.distributed.initialize()

samples = np.random.default_rng(0).normal(size=(64 * jax.device_count(), 4)).astype(np.float32)
by_rows = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))
inputs = jax.make_array_from_callback(samples.shape, by_rows, lambda rows: samples[rows])


def step(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    def loss(weights: jax.Array) -> jax.Array:
        return jnp.mean((inputs @ weights - inputs @ jnp.arange(1.0, 5.0)) ** 2)

    return weights - 0.3 * jax.grad(loss)(weights)


weights = jnp.zeros(4)
for _ in range(40):
    weights = jax.jit(step)(weights, inputs)
print(f"process {jax.process_index()} has learnt {[round(weight, 3) for weight in weights.tolist()]}")
