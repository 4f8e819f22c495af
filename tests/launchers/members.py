"""What the launchers' tests share: the program that they start, its hosts, and checks of what it prints."""

import contextlib
import os
import re
import shlex
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "mpi"), str(HERE.parents[1] / "bench" / "network")]

import mpis  # noqa: E402
from testnet import Network, Unavailable  # noqa: E402
from testnet.network import SWITCH_ADDRESS  # noqa: E402

MEMBER = mpis.BUILD / "bin" / "launched_member"
full_only = unittest.skipUnless(mpis.FULL, "slow: FULL_TESTS=1 runs it")

LAUNCHERS = r"(OMPI|PMIX?|SLURM|PALS|TUTTI|TORCHELASTIC|MASTER|MPI|GLOO)_|(LOCAL_)?(RANK|WORLD_SIZE)$"
# The tests themselves may have been started by a launcher.
CLEAN = {name: value for name, value in os.environ.items() if not re.match(LAUNCHERS, name)}
CLEAN |= {"TUTTI_TIMEOUT": "60", "TUTTI_LOG_LEVEL": "debug"}

ON_THIS_HOST = "on this host"
BY_STORE = "through the launcher's store"
BY_PORT = "at a port of the first host"


@contextlib.contextmanager
def two_hosts():
    """Each is named by its address, since no resolver knows them."""
    try:
        network = Network(2)
    except Unavailable as reason:
        raise unittest.SkipTest(str(reason)) from reason
    with network:
        names = {network.address(number): host for number, host in enumerate(network.hosts)}
        for name, namespace in {SWITCH_ADDRESS: network.switch, **names}.items():
            namespace.run(["hostname", name])
        yield network


def remote_shell(network, folder):
    """Writes a stand-in for ssh between the hosts."""
    shell = folder / "remote-shell"
    # Hosts that share /tmp would clear each other's folders in it.
    cases = [
        f"{network.address(number)}) TMPDIR=$(mktemp -d -p {folder}) exec {shlex.join(host.enter())} "
        'sh -c "$*" ;;'
        for number, host in enumerate(network.hosts)
    ]
    start = ["#!/bin/sh", 'while [ "${1#-}" != "$1" ]; do shift; done', "host=$1; shift", "case $host in"]
    shell.write_text("\n".join([*start, *cases, "esac"]))
    shell.chmod(0o755)
    return shell


class Case(unittest.TestCase):
    def assert_summed(self, job, ranks, way=None, joins=1, mpi_sums=0):
        report = f"{job.args}\n{job.stdout}\n{job.stderr}"
        self.assertEqual(job.returncode, 0, report)
        lines = [f"rank {rank} of {ranks} has {ranks * (ranks + 1) // 2}" for rank in range(ranks)]
        expected = [f"tutti: {line}" for line in lines] * joins + [
            f"mpi: {line}" for line in lines
        ] * mpi_sums
        self.assertCountEqual(re.findall(r"\w+: rank \d+ of \d+ has \d+", job.stdout), expected, report)
        if way:
            self.assertEqual(re.findall("meets the others (.*)", job.stderr), [way] * ranks * joins, report)
        self.assertNotRegex(job.stdout + job.stderr, "(?i)abnormal|bad termination|improperly|error")

    def assert_refused(self, job, *words):
        self.assertNotIn(" has ", job.stdout)
        for word in words:
            self.assertRegex(job.stderr, f"error: .*{re.escape(word)}")
