"""A Slurm cluster on a test network, from Debian's packages.

They are unpacked and not installed, so they add no user and start no service. The daemons take no
credentials, which is safe because nothing outside the network can reach them.
"""

import contextlib
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from members import CLEAN, SWITCH_ADDRESS, mpis, two_hosts

PREFIX = mpis.peers.PREFIXES / "slurm"
PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins")
# Slurm's plug-in loads libpmix.so, which is in the package for developers.
LIBRARIES = ("libhwloc15", "liblz4-1", "libnuma1", "libpam0g", "libreadline8", "libpmix-dev")

CONFIGURATION = """
ClusterName=test
SlurmctldHost={controller}({controller})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
PluginDir={plugins}
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName={nodes} CPUs=16
PartitionName=all Nodes=ALL Default=YES
"""


def unpack():
    if PREFIX.exists():
        return
    with tempfile.TemporaryDirectory(dir=PREFIX.parent) as folder:
        download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", *PACKAGES]
        if subprocess.run(download, cwd=folder).returncode != 0:
            subprocess.run(["apt-get", "-qq", "update"])
            subprocess.run(download, cwd=folder, check=True)
        for package in list(Path(folder).iterdir()):
            subprocess.run(["dpkg-deb", "--extract", package, f"{folder}/root"], check=True)
        Path(folder, "root").rename(PREFIX)


class Cluster:
    def __init__(self, network, folder):
        self.network, self.folder = network, Path(folder)
        self.nodes = [network.address(number) for number in range(len(network.hosts))]
        plugins = next(PREFIX.glob("usr/lib/*/slurm-wlm"))
        settings = {"controller": SWITCH_ADDRESS, "plugins": plugins, "nodes": ",".join(self.nodes)}
        (self.folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, **settings))
        self.environment = CLEAN | {
            "SLURM_CONF": f"{folder}/slurm.conf",
            "LD_LIBRARY_PATH": str(plugins),
            "PATH": f"{PREFIX}/usr/bin:{os.environ['PATH']}",
        }
        daemons = PREFIX / "usr" / "sbin"
        with open(self.folder / "log", "w") as log:
            options = {"env": self.environment, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.controller = network.switch.start([f"{daemons}/slurmctld-wlm", "-D", "-c"], **options)
            self.wait_for(lambda: len(self.states()) == len(self.nodes))
            for name, host in zip(self.nodes, network.hosts, strict=True):
                host.start(
                    [f"{daemons}/slurmd-wlm", "-D", "-N", name, "-d", f"{daemons}/slurmstepd-wlm"], **options
                )
        self.wait_for(lambda: set(self.states()) == {"idle"})

    def states(self):
        return self.run("sinfo", "--Node", "--noheader", "--format=%t").stdout.split()

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.1)

    def run(self, *command, settings=None, **options):
        """A command on the controller's host."""
        environment = self.environment | (settings or {})
        return mpis.run([*self.network.switch.enter(), *command], environment, cwd=self.folder, **options)


@contextlib.contextmanager
def cluster():
    """Two nodes. Closing the network ends the daemons and their jobs."""
    if os.geteuid() != 0:
        raise unittest.SkipTest("Slurm's daemons need root")
    mpis.need_debian(*LIBRARIES)
    mpis.once_at_a_time(unpack)
    with (
        tempfile.TemporaryDirectory(prefix="tutti-slurm-", ignore_cleanup_errors=True) as folder,
        two_hosts() as network,
    ):
        yield Cluster(network, folder)
