"""One process of a JAX job on tutti. Its arguments name the checks to run."""
# ruff: noqa: E402

import os
import sys

if os.environ.get("IMPORTS_JAX_FIRST"):
    import jax

import tutti.jax

tutti.jax.enable()
tutti.jax.enable()

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tutti
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_enable_x64", True)
if coordinator := os.environ.get("COORDINATOR"):
    # The numbers are the reverse of the launcher's.
    size = int(os.environ["TUTTI_SIZE"])
    rank = size - 1 - int(os.environ["TUTTI_RANK"])
    jax.distributed.initialize(coordinator, size, rank, coordinator_bind_address=coordinator)
else:
    jax.distributed.initialize()
rank, size = jax.process_index(), jax.process_count()


def own_result(function, rows, mesh=None):
    """Of the function on this process's row."""
    mesh = mesh or Mesh(jax.devices(), "i")
    spec = PartitionSpec(mesh.axis_names)
    whole = jax.make_array_from_callback(rows.shape, NamedSharding(mesh, spec), lambda index: rows[index])
    mapped = jax.shard_map(
        lambda x: function(x[0])[None], mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
    )
    return np.asarray(jax.jit(mapped)(whole).addressable_data(0))[0]


def check(function, rows, expected, mesh=None):
    np.testing.assert_array_equal(own_result(function, rows, mesh), expected.astype(rows.dtype), strict=True)


def sums():
    rows = np.arange(size * 50_000.0).reshape(size, -1)
    check(lambda x: lax.psum(x, "i"), rows, rows.sum(0))
    assert "MPITRAMPOLINE_LIB" not in os.environ


def collectives():
    numbers = np.random.default_rng(0).integers(0, 9, (size, size * 3))
    own = slice(rank * 3, rank * 3 + 3)
    for dtype in (*"bBhHiIlLfdFD", jnp.bfloat16):
        rows = (numbers * (1 + 2j) if dtype in ("F", "D") else numbers).astype(dtype)
        check(lambda x: lax.psum(x, "i"), rows, rows.sum(0))
        check(lambda x: lax.all_gather(x, "i"), rows, rows)
        check(lambda x: lax.psum_scatter(x, "i", tiled=True), rows, rows.sum(0)[own])
    for dtype in ("i", "f", "e", jnp.bfloat16):
        rows = numbers.astype(dtype)
        check(lambda x: lax.all_to_all(x, "i", 0, 0, tiled=True), rows, rows[:, own].ravel())
        ring = [(i, (i + 1) % size) for i in range(size)]
        check(lambda x, ring=ring: lax.ppermute(x, "i", ring), rows, rows[rank - 1])
    rows = numbers - 4
    check(lambda x: lax.pmax(x, "i"), rows, rows.max(0))
    check(lambda x: lax.pmin(x, "i"), rows, rows.min(0))

    rows = numbers[:, :2] * (1 + 1j) + 1
    sharding = NamedSharding(Mesh(jax.devices(), "i"), PartitionSpec("i"))
    whole = jax.make_array_from_callback(rows.shape, sharding, lambda index: rows[index])
    np.testing.assert_array_equal(jax.jit(lambda x: x.prod(0))(whole), rows.prod(0))


def meshes():
    mesh, rows = Mesh(np.reshape(jax.devices(), (2, 2)), ("x", "y")), np.arange(8.0).reshape(4, 2)
    by_y, by_x = rows.reshape(2, 2, 2).sum(1)[rank // 2], rows.reshape(2, 2, 2).sum(0)[rank % 2]
    check(lambda a: jnp.stack([lax.psum(a, "y"), lax.psum(a, "x")]), rows, np.stack([by_y, by_x]), mesh)
    if rank < 2:
        with pytest.raises(RuntimeError, match="must use all 4"):
            own_result(lambda a: lax.psum(a, "i"), rows[:2], Mesh(jax.devices()[:2], "i"))


def half_new_groups():
    """After `meshes`. Processes 0 and 1 have their group already, and go on to the next computation."""
    rows = np.arange(8.0).reshape(4, 2)
    with pytest.raises(Exception, match="groups of different collectives"):
        own_result(lambda a: lax.psum(a, "i", axis_index_groups=[[0, 1], [3, 2]]), rows)
        own_result(lambda a: lax.psum(a, "i"), rows)


def half_new_groups_before_old_ones():
    """After `sums` and `meshes`, with a short timeout."""
    rows = np.arange(8.0).reshape(4, 2)
    with pytest.raises(Exception, match="must all be new" if rank > 1 else "tutti"):
        own_result(lambda a: lax.psum(a, "i", axis_index_groups=[[0, 1], [3, 2]]), rows)
        own_result(lambda a: lax.psum(a, "i"), rows)


def mismatch():
    with pytest.raises(Exception, match=r"tutti: (?s:.*)3 x float64"):
        own_result(lambda x: lax.psum(x, "i"), np.ones((size, 2 + rank)))


def arrays():
    """JAX's arrays in tutti's own calls."""
    world = tutti.join()
    for dtype in (jnp.float32, jnp.bfloat16):
        ones = jnp.ones(3, dtype)
        np.testing.assert_array_equal(world.allreduce(ones), np.full(3, size, dtype), strict=True)
        np.testing.assert_array_equal(ones, np.ones(3))
        assert world.allgather(ones).shape == (3 * size,)
        with pytest.raises(ValueError, match="read-only"):
            world.allreduce(ones, out=jnp.ones(3, dtype))


for name in sys.argv[1:]:
    globals()[name]()
print(f"process {rank} has passed")
