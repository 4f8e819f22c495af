"""A tour of `import tutti`. Run it with `tutti run -n 3 python tour.py`."""

import asyncio

import numpy as np
import tutti

world = tutti.join(timeout="60s")

gradient = np.ones((4, 3), np.float32)
world.allreduce(gradient, op="mean")  # in place
largest = world.allreduce(gradient[:, 0], op="max", out=np.empty(4, np.float32))
everyone = world.allgather(gradient)  # a new array of 4 * world.size rows
assert everyone.shape == (4 * world.size, 3) and (everyone == 1).all() and (largest == 1).all()

options = world.broadcast_object({"rate": 0.1} if world.rank == 0 else None)
names = world.allgather_object(f"rank {world.rank}")
assert options == {"rate": 0.1} and len(set(names)) == world.size

request = world.nonblocking().allreduce(gradient)
answer = sum(range(1000))  # other work
request.wait()
assert (gradient == world.size).all()


async def pass_on(token: np.ndarray) -> np.ndarray:
    calls, received = world.nonblocking(), np.empty_like(token)
    await asyncio.gather(calls.send(token, (world.rank + 1) % world.size), calls.receive(received))
    return received


assert asyncio.run(pass_on(np.array([world.rank]))) == (world.rank - 1) % world.size

shared = tutti.empty(1 << 20, np.float32)
shared[:] = 1
world.using(allreduce="ring").allreduce(shared)
assert (shared == world.size).all() and world.last_choice()[0] == "ring"

if world.rank == 0:
    print(world.report())
    print("all results are right")
