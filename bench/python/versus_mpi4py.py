"""Times an allreduce in place on a NumPy array, with mpi4py and with tutti. Start it with mpiexec.

The arguments are the rounds, and the sizes in bytes. It prints pairs of batches as bench/versus does.
"""

import functools
import sys
from pathlib import Path

import numpy as np
import tutti
from mpi4py import MPI

sys.path.append(str(Path(__file__).resolve().parents[1] / "torch"))

from alternating import Variant, alternate

comm = MPI.COMM_WORLD
world = tutti.join_mpi(comm)


def batch(variant: Variant, runs: int) -> float:
    comm.Barrier()
    return float(comm.allreduce(variant.mean_seconds(runs), MPI.MAX))


def measure(size: int, rounds: int) -> None:
    theirs, ours = np.empty(size // 4, np.float32), np.empty(size // 4, np.float32)
    # With its type given, mpi4py need not work it out.
    message, in_place = [theirs, MPI.FLOAT], MPI.IN_PLACE
    variants = {
        "mpi4py": Variant(lambda: comm.Allreduce(in_place, message), lambda: theirs.fill(comm.rank)),
        "tutti": Variant(lambda: world.allreduce(ours), lambda: ours.fill(comm.rank)),
    }
    times = alternate({name: functools.partial(batch, one) for name, one in variants.items()}, rounds, 0.015)
    if not (theirs == ours).all() or ours[0] != sum(range(comm.size)):
        raise SystemExit("a sum is wrong")
    for pair in zip(*times.values(), strict=True) if comm.rank == 0 else ():
        print("pair allreduce", size, *pair)


for size in sys.argv[2:]:
    measure(int(size), int(sys.argv[1]))
