"""Usage: with_mpi4py_fft.py POINTS ROUNDS

Transforms a cube of random numbers forward and backward with mpi4py-fft.
"""

import sys

import numpy as np
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray

WORLD = MPI.COMM_WORLD


def checksum(array: np.ndarray, random: np.random.Generator) -> float:
    """With random weights, so that it changes if elements change places."""
    return WORLD.allreduce(float(np.sum(np.abs(array) * random.random(array.shape))))


def main() -> None:
    points, rounds = map(int, sys.argv[1:])
    # Plans that FFTW measures differ from run to run, in their speed and in their last bits.
    fft = PFFT(WORLD, (points,) * 3, dtype=float, planner_effort="FFTW_ESTIMATE")
    random = np.random.default_rng(WORLD.rank)
    field, spectrum = newDistArray(fft, False), newDistArray(fft, True)
    field[:] = original = random.random(field.shape)
    for _ in range(rounds):
        fft.forward(field, spectrum)
        fft.backward(spectrum, field)
    error = np.array(np.abs(field - original).max())
    WORLD.Allreduce(MPI.IN_PLACE, error, MPI.MAX)
    assert error < 1e-12, error
    sums = f"spectrum {checksum(spectrum, random)!r} round trip {checksum(field, random)!r}"
    if WORLD.rank == 0:
        print(sums)


if __name__ == "__main__":
    main()
