"""Real MPI programs: installing each, and its command line. The tests and bench/programs run them."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "mpi"))

import mpis  # noqa: E402
from mpis import peers  # noqa: E402

BUILT = mpis.BUILD / "tests" / "programs"
IMB_COLLECTIVES = (
    *("Allreduce", "Reduce", "Reduce_scatter", "Reduce_scatter_block", "Bcast", "Barrier"),
    *("Allgather", "Allgatherv", "Alltoall", "Alltoallv", "Gather", "Gatherv", "Scatter", "Scatterv"),
)
MPI4PY = "mpi4py==4.1.2"
BINDINGS = {"mpif.h": "MPIF_H", "use mpi": "USE_MPI", "mpi_f08": "MPI_F08"}


@dataclass(frozen=True)
class Program:
    mpi: mpis.Mpi
    command: list
    environment: dict = field(default_factory=dict)
    # By name, the content of what it reads from its working folder.
    files: dict = field(default_factory=dict)
    # If it brings its own copy of the MPI.
    mpiexec: Path | None = None

    def given(self, *arguments):
        return replace(self, command=[*self.command, *arguments])

    def write_files(self, folder: str | Path) -> None:
        for name, content in self.files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)

    def run(self, folder, ranks, before=(), settings=None, crowded=True, timeout=300):
        """`before` goes between the launcher and the program."""
        self.write_files(folder)
        launcher, environment = self.mpi.launcher(ranks, crowded=crowded)
        command = [self.mpiexec or launcher[0], *launcher[1:], *before, *self.command]
        environment |= {"OMP_NUM_THREADS": "1", **self.environment, **(settings or {})}
        return mpis.run(command, environment, timeout=timeout, cwd=folder)


def install_once(prefix, packages, install):
    """The stamp is written last, so an install that was cut short is made again."""
    stamp = prefix / "installed-for-tests"

    def work():
        if not stamp.exists() or stamp.read_text() != repr(packages):
            shutil.rmtree(prefix, ignore_errors=True)
            install()
            stamp.write_text(repr(packages))

    mpis.once_at_a_time(work)
    return prefix


def from_conda_forge(name, *packages):
    prefix = peers.PREFIXES / name
    command = [mpis.ROOT / "scripts" / "micromamba", "create", "--quiet", "--yes", "--prefix", prefix]
    command += ["--override-channels", "--channel", "conda-forge", *packages]
    return install_once(prefix, packages, lambda: subprocess.run(command, check=True, stdout=sys.stderr))


def from_pypi(name, *packages):
    venv = mpis.ROOT / "build" / f"{name}-venv"

    def install():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([venv / "bin" / "pip", "install", *options, *packages], check=True)

    return install_once(venv, packages, install)


def imb(mpi, *options):
    mpis.INTEL_MPI.install()
    mpi.install()
    # It finds the MPI in ../lib, so a copy beside a link to another MPI of the same ABI runs on that one.
    prefix = BUILT / f"imb-{mpi.name}"
    (prefix / "bin").mkdir(parents=True, exist_ok=True)
    (prefix / "lib").unlink(missing_ok=True)
    (prefix / "lib").symlink_to(mpi.library.parent)
    program = shutil.copy(peers.INTEL_MPI.prefix / "bin" / "IMB-MPI1", prefix / "bin")
    return Program(mpi, [program, *options])


@functools.cache
def preload_for_imb(name):
    mpis.MPICH.install()
    BUILT.mkdir(parents=True, exist_ok=True)
    library = BUILT / f"lib{name}.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-DMPICH_SKIP_MPICXX", "-isystem", mpis.MPICH.headers]
    subprocess.run(
        [*os.environ.get("CXX", "c++").split(), *flags, HERE / f"{name}.cpp", "-o", library], check=True
    )
    return library


def hpcc(ranks, order):
    """`order` is that of HPL's matrix, from which the other tests take their sizes."""
    mpis.need_debian("hpcc")
    rows = 2 if ranks % 2 == 0 else 1
    # hpcc goes by the position of each line.
    lines = ["title", "subtitle", "unused.out", 8]
    lines += [1, order, 1, 32]  # one order, one block size
    lines += [0, 1, rows, ranks // rows]  # one grid of ranks, by rows
    lines += [16.0]  # the largest scaled residual that passes
    lines += [1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, 1, 2, 64, 0, 0, 1, 8]  # one variant of the factorisation
    lines += ["separator", 0, 0, 0, 0]  # no further sizes for PTRANS
    text = "".join(f"{line}\n" for line in lines)
    return Program(mpis.DEBIAN_OPEN_MPI, ["/usr/bin/hpcc"], files={"hpccinf.txt": text.encode()})


def lammps(example):
    mpis.need_debian("lammps", "lammps-examples")
    folder = Path("/usr/share/lammps/examples") / example
    files = {file.name: file.read_bytes() for file in folder.glob(f"*.{example}")}
    return Program(
        mpis.DEBIAN_OPEN_MPI, ["/usr/bin/lmp", "-in", f"in.{example}", "-log", "none"], files=files
    )


def mpi4py(mpi, rounds):
    mpi.install()
    python = from_pypi("mpi4py", MPI4PY) / "bin" / "python"
    # With -m mpi4py, an exception on one rank ends the job; that imports only the package, not the MPI.
    command = [python, "-B", "-m", "mpi4py", HERE / "with_mpi4py.py", rounds]
    return Program(mpi, command, {"MPI4PY_LIBMPI": str(mpi.library)})


def mpi4py_suite(mpi):
    """The folder of mpi4py's own tests, and the program that runs some of them there."""
    mpi.install()
    programs = from_pypi("mpi4py-suite", MPI4PY, "numpy==2.2.6") / "bin"
    source = peers.PREFIXES / "mpi4py-source"

    def download():
        options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-binary", "mpi4py"]
        subprocess.run([programs / "pip", "download", *options, "--dest", source, MPI4PY], check=True)
        subprocess.run(
            ["tar", "-xf", *source.glob("*.tar.gz"), "--strip-components=1"], check=True, cwd=source
        )

    command = [programs / "python", "-B", HERE / "mpi4py_verdicts.py"]
    tests = install_once(source, MPI4PY, download) / "test"
    # Open MPI 5 can hang in the tests that spawn, also without tutti. The suite has a switch for them.
    spawns = {"MPI4PY_TEST_SPAWN": "0"} if mpi is mpis.OPEN_MPI else {}
    return tests, Program(mpi, command, {"MPI4PY_LIBMPI": str(mpi.library), **spawns})


def fortran_compiler(mpi, binding):
    """The start of a command that can read this MPI's files for the binding."""
    if mpi is mpis.MPICH and binding != "mpif.h":
        # Its modules are in the format that came with gfortran 15.
        prefix = from_conda_forge("gfortran", "gfortran>=15")
        return [prefix / "bin" / "gfortran", f"-I{mpi.headers}"]
    if not shutil.which("gfortran"):
        mpis.need_debian("gfortran")
    if mpi is mpis.INTEL_MPI:
        include = from_pypi("impi", f"impi-devel=={mpi.peer.version()}") / "include"
        return ["gfortran", f"-I{include / 'mpi/gfortran/11.1.0'}", f"-I{include}"]
    if mpi is mpis.DEBIAN_OPEN_MPI:
        flags = subprocess.check_output(["/usr/bin/mpifort.openmpi", "--showme:compile"], text=True)
        return ["gfortran", *flags.split()]
    return ["gfortran", f"-I{mpi.headers}"]


def fortran(mpi, binding):
    mpi.install()
    folder = BUILT / f"fortran-{mpi.name}-{BINDINGS[binding]}"
    folder.mkdir(parents=True, exist_ok=True)
    command = [
        *fortran_compiler(mpi, binding),
        "-O1",
        "-w",
        "-fallow-argument-mismatch",
        f"-D{BINDINGS[binding]}",
        *["-DHAS_PERSISTENT"] * (mpi is not mpis.DEBIAN_OPEN_MPI),
    ]
    names = (
        ["mpi_usempif08", "mpi_usempi_ignore_tkr", "mpi_mpifh"] if "openmpi" in mpi.preload else ["mpifort"]
    )
    libraries = [min(mpi.library.parent.glob(f"lib{name}.so.*")) for name in names]
    command += [HERE / "collectives.F90", "-o", "collectives", *libraries, mpi.library]
    command += ["-Wl,--allow-shlib-undefined", f"-Wl,-rpath,{mpi.library.parent}"]
    subprocess.run(command, check=True, cwd=folder)
    return Program(mpi, [folder / "collectives"])


def horovod(framework, steps):
    """conda-forge's build, which brings MPICH 4."""
    if os.uname().machine != "x86_64":
        raise unittest.SkipTest("conda-forge builds Horovod only for x86-64")
    prefix = from_conda_forge(
        "horovod", "horovod=0.28.1=*mpich*", "mpich=4", "pytorch=2.1.*=cpu*", "tensorflow=2.15.*=cpu*"
    )
    command = [prefix / "bin" / "python", HERE / "with_horovod.py", framework, steps]
    threads = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
    return Program(mpis.MPICH, command, threads, mpiexec=prefix / "bin" / "mpiexec")


def espresso(cutoff: int, k_points: int) -> Program:
    """The ground state of silicon. `cutoff` is in Ry, and `k_points` is their number along each axis."""
    prefix = from_conda_forge("espresso", "qe=7.5", "sssp=1.1.2", "openmpi=5")
    potential = prefix / "share" / "sssp" / "efficiency" / "Si.pbe-n-rrkjus_psl.1.0.0.UPF"
    lines = [
        "&control calculation='scf', pseudo_dir='.', outdir='.', disk_io='none' /",
        f"&system ibrav=2, celldm(1)=10.26, nat=2, ntyp=1, ecutwfc={cutoff}, ecutrho={8 * cutoff} /",
        "&electrons conv_thr=1e-8 /",
        *("ATOMIC_SPECIES", "Si 28.086 Si.upf"),
        *("ATOMIC_POSITIONS alat", "Si 0 0 0", "Si 0.25 0.25 0.25"),
        *("K_POINTS automatic", f"{k_points} {k_points} {k_points} 1 1 1"),
    ]
    files = {"silicon.in": "".join(f"{line}\n" for line in lines).encode(), "Si.upf": potential.read_bytes()}
    command = [prefix / "bin" / "pw.x", "-in", "silicon.in"]
    return Program(mpis.OPEN_MPI, command, files=files, mpiexec=prefix / "bin" / "mpiexec")


def files_under(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def openfoam(ranks: int, cells: int, steps: int) -> Program:
    """The cavity of its tutorial, with `cells` along each side, meshed and divided among the ranks."""
    prefix = from_conda_forge("openfoam", "openfoam=2412", "mpich=4")
    # The package's MPI layer is not where its programs look, so they would load the one for a single rank.
    with contextlib.suppress(FileExistsError):
        (prefix / "lib" / "sys-mpich").symlink_to("mpich-3.3")
    environment = {"WM_PROJECT_DIR": str(prefix)}
    # The tutorial's Courant number.
    step = 0.1 / cells
    changes = {
        "blockMeshDict": {"blocks": f"(hex (0 1 2 3 4 5 6 7) ({cells} {cells} 1) simpleGrading (1 1 1))"},
        "controlDict": {
            "deltaT": step,
            "endTime": steps * step,
            "writeInterval": steps,
            "writePrecision": 12,
        },
        "decomposeParDict": {"numberOfSubdomains": ranks, "coeffs": f"{{ n ({ranks} 1 1); }}"},
    }
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder, "cavity")
        shutil.copytree(prefix / "tutorials" / "incompressible" / "icoFoam" / "cavity" / "cavity", case)
        for name, entries in changes.items():
            # The last of two equal keys counts.
            with open(case / "system" / name, "a") as file:
                for key, value in entries.items():
                    print(key, value, "" if str(value).endswith("}") else ";", file=file)
        for tool in "blockMesh", "decomposePar":
            done = mpis.run([prefix / "bin" / tool], os.environ | environment, cwd=case)
            assert done.returncode == 0, f"{tool} failed:\n{done.stdout}{done.stderr}"
        files = files_under(case)
    command = [prefix / "bin" / "icoFoam", "-parallel"]
    return Program(mpis.MPICH, command, environment, files, prefix / "bin" / "mpiexec")


def numerical_python(script: str, *arguments: int) -> Program:
    prefix = from_conda_forge("petsc-fft", "petsc=3.26=real*", "petsc4py", "mpi4py-fft=2.0.6", "openmpi=5")
    command = [prefix / "bin" / "python", "-m", "mpi4py", HERE / script, *arguments]
    return Program(mpis.OPEN_MPI, command, mpiexec=prefix / "bin" / "mpiexec")


def petsc(points: int, solves: int) -> Program:
    return numerical_python("with_petsc.py", points, solves)


def mpi4py_fft(points: int, rounds: int) -> Program:
    return numerical_python("with_mpi4py_fft.py", points, rounds)
