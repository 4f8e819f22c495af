"""A job of scripted_rank.py's ranks, on this host or on the test network."""

import json
import os
import secrets
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from testnet import Network


@dataclass
class Answer:
    began: float
    ended: float
    processor_time: float
    error: str | None
    result: float | None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class ScriptedJob:
    """A context manager. Its ranks have made one allreduce. Consecutive ranks fill each host."""

    def __init__(
        self,
        interface: str,
        size: int,
        transport: str = "auto",
        timeout: float = 600,
        network: Network | None = None,
    ) -> None:
        address, port = (network.address(0), network.new_port) if network else ("127.0.0.1", free_port)
        shared = {
            **os.environ,
            "TUTTI_TRANSPORT": transport,
            "TUTTI_SIZE": str(size),
            "TUTTI_ADDRESS": f"{address}:{port()}",
            "TUTTI_JOB_KEY": secrets.token_hex(16),
            "TUTTI_LOG_LEVEL": "error",
            "FI_PROVIDER": "tcp",
            "GLOO_SOCKET_IFNAME": "wire" if network else "lo",
        }
        command = [sys.executable, str(Path(__file__).with_name("scripted_rank.py")), interface, str(timeout)]
        self.ranks: list[subprocess.Popen[str]] = []
        try:
            for rank in range(size):
                env, pipe = shared | {"TUTTI_RANK": str(rank)}, subprocess.PIPE
                self.ranks.append(
                    network.hosts[rank * len(network.hosts) // size].start(
                        command, env=env, stdin=pipe, stdout=pipe
                    )
                    if network
                    else subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True)
                )
            self.send(range(size), "allreduce")
            if not all(answer and answer.result == size for answer in self.answers(range(size), 120)):
                raise RuntimeError(f"the ranks of {interface} did not start")
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> "ScriptedJob":
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.ranks:
            process.kill()
        for process in self.ranks:
            process.communicate()

    def send(self, ranks: Iterable[int], line: str) -> None:
        for rank in ranks:
            print(line, file=self.ranks[rank].stdin, flush=True)

    def answers(self, ranks: Iterable[int], timeout: float = 60) -> list[Answer | None]:
        """None for a rank that has ended, or still says nothing after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        answers: list[Answer | None] = []
        for output in (self.ranks[rank].stdout for rank in ranks):
            assert output
            is_ready = select.select([output], [], [], max(0, deadline - time.monotonic()))[0]
            line = output.readline() if is_ready else ""
            answers.append(Answer(**json.loads(line)) if line else None)
        return answers
