import numpy as np
import tutti

world = tutti.join()
values = world.allreduce(np.array([1, world.rank]))
print(f"rank {world.rank} has {values}")
