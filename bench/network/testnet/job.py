"""The ranks of one program on a network."""

import os
import secrets
import subprocess
from collections.abc import Mapping, Sequence

from .network import INTERFACE, Network


class Job:
    """Consecutive ranks fill each host. Only rank 0 has an input; if `piped`, it and its output are pipes."""

    def __init__(
        self,
        network: Network,
        command: Sequence[str],
        ranks_per_host: int = 1,
        environment: Mapping[str, str] | None = None,
        piped: bool = False,
    ) -> None:
        size = len(network.hosts) * ranks_per_host
        shared = {
            **os.environ,
            **(environment or {}),
            "TUTTI_SIZE": str(size),
            "TUTTI_ADDRESS": f"{network.address(0)}:{network.new_port()}",
            "TUTTI_JOB_KEY": secrets.token_hex(16),
            "WORLD_SIZE": str(size),
            "LOCAL_WORLD_SIZE": str(ranks_per_host),
            "MASTER_ADDR": network.address(0),
            "MASTER_PORT": str(network.new_port()),
            # Gloo would look up the host's name, which no resolver knows.
            "GLOO_SOCKET_IFNAME": INTERFACE,
        }
        pipe = subprocess.PIPE if piped else None
        self.ranks: list[subprocess.Popen[str]] = []
        for rank in range(size):
            host, local_rank = divmod(rank, ranks_per_host)
            own = {"TUTTI_RANK": str(rank), "RANK": str(rank), "LOCAL_RANK": str(local_rank)}
            stdin, stdout = (pipe, pipe) if rank == 0 else (subprocess.DEVNULL, None)
            self.ranks.append(
                network.hosts[host].start(command, env=shared | own, stdin=stdin, stdout=stdout)
            )

    def running(self) -> bool:
        return None in [process.poll() for process in self.ranks]

    def failures(self) -> dict[int, int]:
        """The status of each rank that has failed so far: 128 + N after signal N."""
        statuses = enumerate(process.poll() for process in self.ranks)
        return {rank: status if status > 0 else 128 - status for rank, status in statuses if status}

    def kill(self) -> None:
        for process in self.ranks:
            process.kill()
        for process in self.ranks:
            process.wait()
