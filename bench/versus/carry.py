"""Copies the paired benchmark and its MPIs into a bundle, for a host that has no compiler and no network.

Usage: carry.py BUILD BUNDLE PATCHELF. Of each MPI it takes only what a job on one host loads.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from peers import HERE, INTEL_MPI, MPICH, OPEN_MPI, Failure, Mpi, build_program

# Beside the libraries that these and the MPI's own are linked to.
FILES = {
    OPEN_MPI: [
        "bin/mpiexec",
        "bin/prte*",
        "etc/*.conf",
        "lib/pmix/*.so",
        "share/openmpi/*",
        "share/p[mr]*/*.txt",
    ],
    MPICH: ["bin/mpiexec", "bin/hydra_pmi_proxy", "lib/ucx/libuct_cma.so.0"],
    INTEL_MPI: ["bin/mpiexec", "bin/mpiexec.hydra", "bin/hydra_*_proxy", "opt/mpi/etc/tuning_*_shm.dat"],
}


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def with_libraries(files: list[Path], prefix: Path) -> set[Path]:
    listing = subprocess.run(["ldd", *filter(is_elf, files)], capture_output=True, text=True, check=False)
    needed = (Path(os.path.normpath(path)) for path in re.findall(r"=> (/.*) \(", listing.stdout))
    return {path for path in (*files, *needed) if path.is_relative_to(prefix)}


def carry(mpi: Mpi, build: Path, bundle: Path, patchelf: str, copies: dict[int, Path]) -> None:
    program = build_program(mpi, build)
    prefix = bundle / "cache" / "tutti" / "peers" / mpi.name
    files = [path for pattern in FILES[mpi] for path in mpi.prefix.glob(pattern) if path.is_file()]
    for source in with_libraries([*files, program], mpi.prefix):
        target = prefix / source.relative_to(mpi.prefix)
        target.parent.mkdir(parents=True, exist_ok=True)
        # The peers have many libraries in common, and tar stores linked files once.
        if (first := copies.setdefault(hash(source.read_bytes()), target)) != target:
            target.hardlink_to(first)
            continue
        shutil.copy(source, target)
        if source.name.startswith(("libstdc++", "libuc")):
            subprocess.run(["strip", "--strip-debug", target], check=True)
    # Only their names are read, for the versions.
    (prefix / "conda-meta").mkdir()
    for record in mpi.prefix.glob("conda-meta/*.json"):
        (prefix / "conda-meta" / record.name).touch()
    moved = bundle / program.relative_to(build)
    moved.parent.mkdir(exist_ok=True)
    shutil.copy(program, moved)
    libraries = f"$ORIGIN/../lib:$ORIGIN/../{prefix.relative_to(bundle)}/lib"
    subprocess.run([patchelf, "--force-rpath", "--set-rpath", libraries, moved], check=True)


def main(build: str, bundle: str, patchelf: str) -> None:
    only_python = shutil.ignore_patterns("*.[ch]pp", "__pycache__")
    for folder in (HERE, HERE.parent / "network"):
        shutil.copytree(folder, Path(bundle, "bench", folder.name), ignore=only_python)
    copies: dict[int, Path] = {}
    for mpi in FILES:
        if mpi is not INTEL_MPI or os.uname().machine == "x86_64":
            carry(mpi, Path(build), Path(bundle), patchelf, copies)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Failure as failure:
        sys.exit(f"carry: {failure}")
