"""Starts an MPI job on the hosts of a test network, with the MPI talking TCP."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peers import INTEL_MPI, MPICH, Mpi
from testnet import Network
from testnet.network import INTERFACE, SUBNET, SWITCH_ADDRESS

REMOTE_SHELL = str(Path(__file__).resolve().parent / "remote-shell")


def options_for(
    mpi: Mpi, hosts: list[str], each: int, oversubscribed: bool, folder: Path
) -> tuple[list[str], dict[str, str]]:
    if mpi in (MPICH, INTEL_MPI):
        kind = "launcher" if mpi is MPICH else "bootstrap"
        (folder / "machines").write_text("".join(f"{host}:{each}\n" for host in hosts))
        options = ["-machinefile", str(folder / "machines"), "-localhost", SWITCH_ADDRESS]
        options += [f"-{kind}", "rsh", f"-{kind}-exec", REMOTE_SHELL]
        environment = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": INTERFACE, "MPIR_CVAR_CH4_NETMOD": "ofi"}
        environment |= {
            "I_MPI_ROOT": str(mpi.prefix),
            "I_MPI_FABRICS": "ofi",
            "I_MPI_PIN": "0",
            "I_MPI_HYDRA_IFACE": "rack0",
        }
        return options, environment | (
            {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"} if oversubscribed else {}
        )
    options = [
        "--allow-run-as-root",
        "--bind-to",
        "none",
        "--host",
        ",".join(f"{host}:{each}" for host in hosts),
    ]
    options += ["--prtemca", "plm_ssh_agent", REMOTE_SHELL, "--prtemca", "plm_ssh_no_tree_spawn", "1"]
    options += ["--prtemca", "prte_if_include", f"{SUBNET}.0/24", "--mca", "btl_tcp_if_include", INTERFACE]
    options += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
    return [*options, "--mca", "mpi_yield_when_idle", str(int(oversubscribed))], {}


@contextmanager
def mpirun(
    mpi: Mpi,
    network: Network,
    words: Sequence[str],
    ranks_per_host: int = 1,
    oversubscribed: bool = True,
    *,
    prefix: Path | None = None,
    **options: Any,
) -> Iterator["subprocess.Popen[str]"]:
    """`words` follow the launcher's own options. `prefix` is that of another copy of the MPI.

    The other options are those of subprocess.Popen.
    """
    programs = (prefix or mpi.prefix) / "bin"
    hosts = {f"host{number}": host for number, host in enumerate(network.hosts)}
    with tempfile.TemporaryDirectory(prefix="tutti-mpi-", ignore_cleanup_errors=True) as folder:
        own, environment = options_for(mpi, list(hosts), ranks_per_host, oversubscribed, Path(folder))
        command = [str(programs / "mpiexec"), "-n", str(len(hosts) * ranks_per_host), *own, *words]
        environment |= {f"TESTNET_{name}": str(host.pid) for name, host in hosts.items()}
        environment |= {"TMPDIR": folder, "PATH": f"{programs}:{os.environ['PATH']}"}
        yield network.switch.start(command, env=os.environ | environment, **options)
