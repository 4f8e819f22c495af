"""A nameless network namespace. It ends with the process that made it, and so does all that runs in it."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

# The first process of a namespace. Its input ends when its parent does, even by SIGKILL, and it then kills
# the others. It repeats that, since one of them may be forking.
INIT_SCRIPT = """
echo ready
read -r _
while
  found=
  for process in /proc/[0-9]*; do
    if [ "$process" != /proc/$$ ] && [ "$process/ns/net" -ef /proc/$$/ns/net ]; then
      kill -KILL "${process#/proc/}" && found=yes
    fi
  done
  [ "$found" ]
do sleep 0.02; done
"""


class NetworkError(Exception):
    """A problem to report without a traceback."""


class Unavailable(NetworkError):
    """This machine, or this user, cannot have the network."""


def tool(name: str) -> str:
    path = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if path is None:
        raise Unavailable(f"the program {name} is missing: `scripts/provide test true` installs it for root")
    return path


class Namespace:
    """It has its own host name too. With a parent, it shares the parent's user namespace."""

    def __init__(self, parent: "Namespace | None" = None) -> None:
        unshare = [tool("unshare"), "--net", "--uts"]
        self._children: list[subprocess.Popen[str]] = []
        self._own_users: bool = parent is not None and parent._own_users
        if parent is not None:
            self._start_init(parent.enter() + unshare)
            return
        try:
            self._start_init(unshare)
        except Unavailable:
            self._own_users = True
            self._start_init([*unshare, "--map-root-user"])

    def _start_init(self, unshare: list[str]) -> None:
        # In a session of its own, a signal to its parent's process group does not reach it.
        self._init = subprocess.Popen(
            [*unshare, "sh", "-c", INIT_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self._init.stdout is not None
        if self._init.stdout.readline() != "ready\n":
            cause = self._init.communicate()[1].strip()
            raise Unavailable(f"making a network namespace needs root or user namespaces ({cause})")

    @property
    def pid(self) -> int:
        return self._init.pid

    def enter(self) -> list[str]:
        """The words that make the rest of a command line run inside."""
        users = ["--user", "--preserve-credentials"] if self._own_users else []
        return [tool("nsenter"), f"--target={self.pid}", "--net", "--uts", *users, "--"]

    def start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[str]":
        """The options are those of subprocess.Popen."""
        process = subprocess.Popen([*self.enter(), *command], text=True, **options)
        self._children.append(process)
        return process

    def run(self, command: Sequence[str], text: str = "") -> str:
        done = subprocess.run([*self.enter(), *command], input=text, text=True, capture_output=True)
        if done.returncode != 0:
            raise NetworkError(f"{' '.join(command)} failed: {done.stderr.strip()}\n{text}".rstrip())
        return done.stdout

    def batch(self, program: str, lines: Iterable[str]) -> None:
        """Runs commands of ip or tc."""
        self.run([tool(program), "-batch", "-"], "".join(f"{line}\n" for line in lines))

    def close(self) -> None:
        if self._init.returncode is None:
            self._init.communicate()
        for process in self._children:
            # One that was only just started may not have been inside yet.
            process.kill()
            process.wait()
            if process.stdin is not None:
                with suppress(BrokenPipeError):
                    process.stdin.close()
