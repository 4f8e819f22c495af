"""The libraries that tutti is measured against: installing each, and starting it at its best."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
PREFIXES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tutti" / "peers"


class Failure(Exception):
    """A problem to report without a traceback."""


@dataclass(frozen=True)
class Mpi:
    name: str
    package: str
    library: str

    @property
    def prefix(self) -> Path:
        return PREFIXES / self.name

    def version(self) -> str:
        package = self.package.split("=")[0]
        records = sorted(self.prefix.glob(f"conda-meta/{package}-[0-9]*.json"))
        return records[-1].name.split("-")[1] if records else "(unknown version)"


OPEN_MPI = Mpi("openmpi", "openmpi=5", "libmpi.so.40")
MPICH = Mpi("mpich", "mpich=5", "libmpi.so.12")
INTEL_MPI = Mpi("intelmpi", "impi_rt", "libmpi.so.12")
PEERS = {"openmpi": OPEN_MPI, "openmpi-xhc": OPEN_MPI, "mpich": MPICH, "intelmpi": INTEL_MPI}

ONECCL_VERSION = "2022.2.0"
ONECCL_PREFIX = PREFIXES / f"oneccl-{ONECCL_VERSION}"
# oneCCL on each of its transports. Intel MPI starts both, and carries the first.
ONECCL = {
    "oneccl": {"CCL_ATL_TRANSPORT": "mpi", "CCL_ATL_SYNC_COLL": "1"},
    "oneccl-ofi": {"CCL_ATL_TRANSPORT": "ofi", "CCL_ATL_SHM": "1"},
}
PEERS |= dict.fromkeys(ONECCL, INTEL_MPI)


@dataclass(frozen=True)
class Job:
    ranks: int
    oversubscribed: bool
    tcp: bool


def unfit(peer: str, job: Job) -> str | None:
    """Why the peer cannot take part, if it cannot."""
    if peer == "mpich" and job.oversubscribed:
        return "it only spins, so it crawls when ranks outnumber cores"
    if peer == "openmpi-xhc" and job.tcp:
        return "xhc always uses shared memory"
    if PEERS.get(peer) is INTEL_MPI and os.uname().machine != "x86_64":
        return "it exists only for x86-64"
    return None


def described(peer: str) -> str:
    if peer in ONECCL:
        return f"oneccl {ONECCL_VERSION} on {described('intelmpi')}"
    return f"{PEERS[peer].name} {PEERS[peer].version()}"


def run_step(what: str, command: list[str]) -> None:
    print(f"versus: {what}", file=sys.stderr)
    try:
        subprocess.run(command, check=True, stdout=sys.stderr)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(f"{what} failed: {error}") from error


def install(mpi: Mpi) -> None:
    if (mpi.prefix / "lib" / mpi.library).exists():
        return
    command = [str(REPOSITORY / "scripts" / "micromamba"), "create", "--yes", "--prefix", str(mpi.prefix)]
    command += ["--override-channels", "--channel", "conda-forge", mpi.package]
    run_step(f"installing {mpi.package} into {mpi.prefix}", command)


def install_oneccl() -> None:
    """Its CPU build, from PyPI. That needs libccl.so.2, which only the wheel of the GPU build holds."""
    if ONECCL_PREFIX.exists():
        return
    wanted = {"oneccl-cpu": "lib/libccl", "oneccl-cpu-devel": "include/", "oneccl": "lib/libccl.so.2"}
    with tempfile.TemporaryDirectory(dir=PREFIXES) as folder:
        # Debian's Python has pip only inside a virtual environment.
        run_step("preparing pip", [sys.executable, "-m", "venv", f"{folder}/venv"])
        for package, start in wanted.items():
            command = [
                f"{folder}/venv/bin/pip",
                "download",
                "--quiet",
                "--disable-pip-version-check",
                "--no-deps",
            ]
            command += [
                "--only-binary",
                ":all:",
                "--dest",
                f"{folder}/{package}",
                f"{package}=={ONECCL_VERSION}",
            ]
            run_step(f"installing {package} into {ONECCL_PREFIX}", command)
            with zipfile.ZipFile(next(Path(folder, package).iterdir())) as wheel:
                wheel.extractall(folder, [name for name in wheel.namelist() if f".data/data/{start}" in name])
        for data in Path(folder).glob("*.data/data"):
            shutil.copytree(data, f"{folder}/prefix", dirs_exist_ok=True)
        Path(folder, "prefix").rename(ONECCL_PREFIX)


def build_program(mpi: Mpi, build: Path, main: Path = HERE / "paired.cpp", oneccl: bool = False) -> Path:
    """The benchmark for this MPI, or for oneCCL on it. It loads libtutti.so, so it outlasts a new build."""
    program = build / main.parent.name / ("oneccl" if oneccl else mpi.name)
    if not main.exists():
        # A bundle has the programs and their peers, and no sources.
        return program
    # Intel's run-time package has no headers, and shares MPICH's binary interface.
    headers = MPICH if mpi is INTEL_MPI else mpi
    install(headers)
    install(mpi)
    if oneccl:
        install_oneccl()
    library = mpi.prefix / "lib" / mpi.library
    sources = [*HERE.glob("*.[ch]pp"), *main.parent.glob("*.[ch]pp")]
    sources += [*(REPOSITORY / "include" / "tutti").iterdir(), Path(__file__), library]
    if program.exists() and all(source.stat().st_mtime < program.stat().st_mtime for source in sources):
        return program
    program.parent.mkdir(exist_ok=True)
    command = [*shlex.split(os.environ.get("CXX") or "c++"), "-std=c++20", "-O3", "-Wall", "-Wextra"]
    command += ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", f"-I{REPOSITORY / 'include'}"]
    command += ["-isystem", str(headers.prefix / "include"), str(main), "-o", str(program)]
    command += [str(build / "lib" / "libtutti.so"), str(library), "-Wl,--allow-shlib-undefined"]
    if oneccl:
        # Its folder comes first, since the build has a libccl.so.1 of tutti's.
        command += ["-DVERSUS_ONECCL", "-isystem", str(ONECCL_PREFIX / "include")]
        command += [str(ONECCL_PREFIX / "lib" / "libccl.so.1"), f"-Wl,-rpath,{ONECCL_PREFIX / 'lib'}"]
    command += [f"-Wl,-rpath,{build / 'lib'}:{mpi.prefix / 'lib'}"]
    run_step(f"building the benchmark for {program.name}", command)
    return program


def launcher(peer: str, job: Job) -> tuple[list[str], dict[str, str]]:
    """The start of the command line, and the environment."""
    mpi = PEERS[peer]
    environment = {
        **os.environ,
        "PATH": f"{mpi.prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
    }
    command = [str(mpi.prefix / "bin" / "mpiexec"), "-n", str(job.ranks)]
    if mpi is OPEN_MPI:
        environment |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        flags = "--mca pml ob1 --mca btl " + (
            "self,tcp --mca btl_tcp_if_include lo" if job.tcp else "self,sm"
        )
        flags += (
            " --oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
            if job.oversubscribed
            else " --bind-to core"
        )
        if peer == "openmpi-xhc":
            flags += " --mca coll_xhc_priority 100"
        return command + flags.split(), environment

    command += ["-launcher", "fork", "-localhost", "127.0.0.1"]
    if not job.oversubscribed:
        command += ["-bind-to", "core"]
    if mpi is MPICH:
        environment["UCX_TLS"] = "tcp,self" if job.tcp else "sm,self"
        if job.tcp:
            environment |= {"UCX_NET_DEVICES": "lo", "MPIR_CVAR_NOLOCAL": "1"}
    else:
        environment |= {"I_MPI_ROOT": str(mpi.prefix), "I_MPI_FABRICS": "ofi" if job.tcp else "shm"}
        if job.tcp:
            environment |= {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
            # Otherwise its collectives go through shared memory all the same.
            environment["I_MPI_COLL_INTRANODE"] = "pt2pt"
        if job.oversubscribed:
            environment |= {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"}
    if peer in ONECCL:
        # Every core has a rank, so the callers drive oneCCL, and no worker thread competes with them.
        best = {**ONECCL[peer], "CCL_WORKER_OFFLOAD": "0", "CCL_ROOT": str(ONECCL_PREFIX)}
        best |= {"CCL_ATL_SHM": "0"} if job.tcp else {}
        best |= {"CCL_YIELD": "sched_yield", "CCL_SPIN_COUNT": "1"} if job.oversubscribed else {}
        # A variable that the user has set wins, so that other settings can be tried.
        environment = best | environment
        environment |= {"CCL_KVS_IFACE": "lo", "FI_TCP_IFACE": "lo", "FI_PROVIDER": "tcp"}
        environment["LD_LIBRARY_PATH"] = f"{ONECCL_PREFIX / 'lib'}:{mpi.prefix / 'lib'}"
    return command, environment
