"""The MPIs of the tests: installing each, compiling for it, and starting jobs under it."""

import fcntl
import functools
import os
import shutil
import signal
import subprocess
import sys
import unittest
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench" / "versus"))

import peers  # noqa: E402

BUILD = Path(os.environ.get("BUILD", ROOT / "build" / "release"))
TUTTI = BUILD / "bin" / "tutti"
FULL = os.environ.get("FULL_TESTS") == "1"


def once_at_a_time(work):
    """Test programs run side by side, and share what they install."""
    peers.PREFIXES.mkdir(parents=True, exist_ok=True)
    with open(peers.PREFIXES / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return work()


def need_debian(*packages):
    """Installs the packages, or skips the test."""
    if not shutil.which("apt-get"):
        raise unittest.SkipTest(f"it needs Debian's {', '.join(packages)}")

    def install():
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages]
        if subprocess.run(query, capture_output=True, text=True).stdout.split() == ["installed"] * len(
            packages
        ):
            return
        if os.geteuid() != 0:
            raise unittest.SkipTest(f"it needs Debian's {', '.join(packages)}, which only root can install")
        subprocess.run(["apt-get", "-qq", "update"], stdout=sys.stderr)
        command = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", "install", "--no-install-recommends"]
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run([*command, *packages], check=True, stdout=subprocess.DEVNULL, env=environment)

    once_at_a_time(install)


def run(command, environment=None, timeout=120, **options):
    """Like subprocess.run with text captured. At the timeout the launcher gets to end its ranks."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    command = [str(word) for word in command]
    with subprocess.Popen(
        command, env=environment, text=True, start_new_session=True, **pipes, **options
    ) as job:
        try:
            out, err = job.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)
            try:
                out, err = job.communicate(timeout=30)
            except subprocess.TimeoutExpired:
                os.killpg(job.pid, signal.SIGKILL)
                out, err = "", "Its launcher had to be killed."
            raise AssertionError(f"{command} took over {timeout} s:\n{out}\n{err}") from None
    return subprocess.CompletedProcess(command, job.returncode, out, err)


@dataclass(frozen=True)
class Mpi:
    name: str
    preload: str
    standard_abi: bool = False
    """Whether programs use its library with MPI 5's standard binary interface."""

    @property
    def label(self):
        return self.name + "_abi" * self.standard_abi

    @property
    def peer(self):
        """None for Debian's."""
        return peers.PEERS.get(self.name)

    @property
    def library(self):
        if self.peer:
            return self.peer.prefix / "lib" / ("libmpi_abi.so.1" if self.standard_abi else self.peer.library)
        return next(Path("/usr/lib").glob("*/libmpi.so.40"))

    @property
    def headers(self):
        if not self.peer:
            return self.library.parent / "openmpi" / "include"
        # Intel's run-time package has no headers, and shares MPICH's binary interface.
        return (peers.MPICH if self.peer is peers.INTEL_MPI else self.peer).prefix / "include"

    @functools.cache  # noqa: B019
    def install(self):
        if not self.peer:
            return need_debian("openmpi-bin", "libopenmpi-dev")
        if why := peers.unfit(self.name, peers.Job(2, False, False)):
            raise unittest.SkipTest(why)
        for peer in {self.peer, peers.MPICH if self.peer is peers.INTEL_MPI else self.peer}:
            once_at_a_time(functools.partial(peers.install, peer))

    def launcher(self, ranks, crowded=True):
        """The start of the command line, and the environment. Crowded ranks are not bound, and yield."""
        self.install()
        command, environment = peers.launcher(
            self.name if self.peer else "openmpi", peers.Job(ranks, crowded, False)
        )
        if not self.peer:
            command = [
                "/usr/bin/mpiexec.openmpi",
                *(word.replace("self,sm", "self,vader") for word in command[1:]),
            ]
            environment["PATH"] = os.environ["PATH"]
        return command, environment

    def run(self, ranks, *program, settings=None, **options):
        """`settings` are variables of the environment."""
        command, environment = self.launcher(ranks)
        return run([*command, *program], {**environment, **(settings or {})}, **options)

    def compile(self, source, *flags):
        """A C or C++ program. It is compiled once for each mpi.h, and again only when a source is newer."""
        self.install()
        source = Path(source)
        folder = BUILD / "tests" / "mpi"
        folder.mkdir(parents=True, exist_ok=True)
        unit = folder / f"{source.stem}-{self.label.replace('intelmpi', 'mpich')}.o"
        program = folder / f"{source.stem}-{self.label}"
        compiler = [
            *os.environ.get("CXX", "c++").split(),
            "-std=c++20",
            "-DOMPI_SKIP_MPICXX",
            "-DMPICH_SKIP_MPICXX",
        ]
        if source.suffix == ".c":
            compiler = os.environ.get("CC", "cc").split()
        sources = [source, *source.parent.glob("*.hpp"), *(ROOT / "include" / "tutti").iterdir()]
        if not unit.exists() or any(one.stat().st_mtime > unit.stat().st_mtime for one in sources):
            search = [f"-I{ROOT / 'include'}", "-isystem", self.headers, *["-DMPI_ABI"] * self.standard_abi]
            subprocess.run(
                [*compiler, "-O1", "-Wall", "-Wextra", *search, "-c", source, "-o", unit], check=True
            )
        paths = f"-Wl,-rpath,{BUILD / 'lib'}:{self.library.parent}"
        link = [f"-L{BUILD / 'lib'}", *flags, self.library, "-pthread", "-Wl,--allow-shlib-undefined", paths]
        if program.exists() and program.stat().st_mtime > unit.stat().st_mtime:
            return program
        subprocess.run([*compiler, unit, "-o", program, *link], check=True)
        return program


OPEN_MPI = Mpi("openmpi", "libtutti_openmpi.so")
MPICH = Mpi("mpich", "libtutti_mpich.so")
INTEL_MPI = Mpi("intelmpi", "libtutti_mpich.so")
DEBIAN_OPEN_MPI = Mpi("debian", "libtutti_openmpi.so")
MPICH_ABI = Mpi("mpich", "libtutti_mpich.so", standard_abi=True)
INTEL_MPI_ABI = Mpi("intelmpi", "libtutti_mpich.so", standard_abi=True)
ALL = (OPEN_MPI, MPICH, INTEL_MPI, DEBIAN_OPEN_MPI)
