"""Usage: with_petsc.py POINTS SOLVES

Solves Poisson's equation on a square grid with PETSc's pipelined conjugate gradients, for several sources.
"""

import sys

import numpy as np
from petsc4py import PETSc


def laplacian(points: int) -> PETSc.Mat:
    """The five-point stencil, with zero on the boundary."""
    matrix = PETSc.Mat().createAIJ(points * points, nnz=(5, 2))
    rows = np.arange(*matrix.getOwnershipRange(), dtype=PETSc.IntType)
    y, x = np.divmod(rows, points)
    inside = np.stack([y > 0, x > 0, x >= 0, x < points - 1, y < points - 1], axis=1)
    columns = rows[:, None] + np.array([-points, -1, 0, 1, points], dtype=PETSc.IntType)
    values = np.broadcast_to([-1.0, -1.0, 4.0, -1.0, -1.0], inside.shape)
    starts = np.append(0, inside.sum(axis=1).cumsum()).astype(PETSc.IntType)
    matrix.setValuesCSR(starts, columns[inside], values[inside])
    matrix.assemble()
    return matrix


def main() -> None:
    points, solves = map(int, sys.argv[1:])
    matrix = laplacian(points)
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType("pipecg")
    solver.getPC().setType("jacobi")
    solver.setTolerances(rtol=1e-6)
    solution, source = matrix.createVecs()
    y, x = np.divmod(np.arange(*source.getOwnershipRange()), points)
    for solve in range(solves):
        centre = (solve + 1) / (solves + 1)
        source.array = np.exp(-50 * ((x / points - centre) ** 2 + (y / points - 0.4) ** 2)) / points**2
        solver.solve(source, solution)
        assert solver.getConvergedReason() > 0
        PETSc.Sys.Print(
            f"iterations {solver.getIterationNumber()} residual {solver.getResidualNorm()!r} "
            f"norm {solution.norm()!r}"
        )


if __name__ == "__main__":
    main()
