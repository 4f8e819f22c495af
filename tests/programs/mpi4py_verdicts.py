"""mpi4py_verdicts.py FOLDER MODULE: runs those tests of mpi4py's, and writes the verdicts to FOLDER/RANK."""

import os
import sys
import unittest
from pathlib import Path

from mpi4py import MPI


def main():
    sys.path.insert(0, os.getcwd())
    path = Path(sys.argv[1], str(MPI.COMM_WORLD.rank))
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromName(sys.argv[2]))
    lines = [f"{result.testsRun} ran"]
    for verdict in ("failures", "errors", "skipped", "expectedFailures"):
        lines += [f"{verdict}: {test.id()}" for test, _ in getattr(result, verdict)]
    path.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
