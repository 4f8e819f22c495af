"""Real jobs under the launchers of Open MPI, MPICH and Intel MPI."""

import contextlib
import functools
import tempfile
import unittest
from pathlib import Path

from members import (
    BY_STORE,
    HERE,
    MEMBER,
    ON_THIS_HOST,
    SWITCH_ADDRESS,
    Case,
    full_only,
    mpis,
    remote_shell,
    two_hosts,
)
from testnet.network import INTERFACE, SUBNET

RANK = "${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$PMI_ID}}"


class Launcher:
    """The cases of every launcher."""

    options = ()

    @classmethod
    def setUpClass(cls):
        cls.mpi.install()
        cls.stack = contextlib.ExitStack()
        cls.addClassCleanup(cls.stack.close)
        cls.folder = Path(cls.stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

    @classmethod
    @functools.cache
    def network(cls):
        network = cls.stack.enter_context(two_hosts())
        remote_shell(network, cls.folder)
        return network

    @classmethod
    @functools.cache
    def mpi_member(cls):
        return cls.mpi.compile(HERE / "mpi_member.cpp", "-ltutti")

    def environment(self, settings):
        return (
            self.mpi.launcher(2)[1] | {"TUTTI_TIMEOUT": "60", "TUTTI_LOG_LEVEL": "debug"} | (settings or {})
        )

    def here(self, ranks, *program, settings=None):
        return mpis.run([*self.mpi.launcher(ranks)[0], *self.options, *program], self.environment(settings))

    def across(self, ranks, *program, settings=None):
        network = self.network()
        hosts = f"{network.address(0)}:{ranks // 2},{network.address(1)}:{ranks - ranks // 2}"
        options, fabric = self.remotely(hosts, self.folder / "remote-shell")
        command = [*network.switch.enter(), self.mpi.launcher(2)[0][0], *options, *self.options, "-n", ranks]
        return mpis.run([*command, *program], self.environment(fabric | (settings or {})))

    def test_one_host(self):
        self.assert_summed(self.here(3, MEMBER, "join", "fork", "join"), 3, ON_THIS_HOST, joins=2)

    def test_two_hosts(self):
        self.assert_summed(self.across(3, MEMBER, "join", "fork", "join"), 3, BY_STORE, joins=2)

    def test_before_mpi_on_two_hosts(self):
        job = self.across(3, self.mpi_member(), "join", "init", "sum", "join", "finalize")
        self.assert_summed(job, 3, BY_STORE, joins=2, mpi_sums=1)

    @full_only
    def test_after_mpi_on_two_hosts(self):
        job = self.across(3, self.mpi_member(), "init", "join", "sum", "join", "finalize")
        self.assert_summed(job, 3, BY_STORE, joins=2, mpi_sums=1)

    @full_only
    def test_beside_mpi_on_one_host(self):
        for steps in ("join init sum join finalize", "init join sum join finalize"):
            with self.subTest(steps):
                job = self.here(2, self.mpi_member(), *steps.split())
                self.assert_summed(job, 2, ON_THIS_HOST, joins=2, mpi_sums=1)

    @full_only
    def test_bench(self):
        job = self.across(3, mpis.TUTTI, "bench", "allreduce", "--sizes", "8")
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(job.stdout.count("3 ranks"), 1, job.stdout)

    @full_only
    def test_a_missing_rank_is_named(self):
        for missing, verdict in ((2, "rank 2 did not join within 3"), (0, "no address in the launcher's")):
            with self.subTest(missing=missing):
                line = f'if [ "{RANK}" = {missing} ]; then sleep 7; else exec {MEMBER} try; fi'
                script = self.folder / "missing"
                script.write_text(line)
                self.assert_refused(self.across(3, "sh", script, settings={"TUTTI_TIMEOUT": "3"}), verdict)


class OpenMpi(Launcher, Case):
    mpi = mpis.OPEN_MPI

    def remotely(self, hosts, shell):
        options = ["--host", hosts, "--bind-to", "none", "--prtemca", "plm_ssh_agent", shell]
        options += [
            "--prtemca",
            "plm_ssh_no_tree_spawn",
            "1",
            "--prtemca",
            "prte_if_include",
            f"{SUBNET}.0/24",
        ]
        return options, {
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }

    def test_tutti_run_inside_and_outside(self):
        inner = (mpis.TUTTI, "run", "-n", 3, MEMBER, "join")
        self.assert_summed(self.here(2, *inner), 3, joins=2)
        outer = [mpis.TUTTI, "run", "-n", 1, "--bind", "none", *self.mpi.launcher(3)[0], MEMBER, "join"]
        self.assert_summed(mpis.run(outer, self.environment({})), 3, ON_THIS_HOST)

    def test_hydra_inside_and_outside(self):
        hydra = mpis.MPICH.launcher
        self.assert_summed(self.here(1, *hydra(3)[0], MEMBER, "join"), 3, ON_THIS_HOST)
        outer = [*hydra(1)[0], *self.mpi.launcher(3)[0], MEMBER, "join"]
        self.assert_summed(mpis.run(outer, self.environment({})), 3, ON_THIS_HOST)

    def test_a_script_that_exports_torchruns_variables(self):
        line = f"export RANK={RANK} WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500; {MEMBER} join; true"
        self.assert_summed(self.here(3, "sh", "-c", line), 3, ON_THIS_HOST)

    def test_programs_in_turn(self):
        self.assert_summed(
            self.here(3, "sh", "-c", f"{MEMBER} join; {MEMBER} join"), 3, ON_THIS_HOST, joins=2
        )

    def test_before_mpi_on_two_hosts(self):
        """This one cannot start after another client of PMIx, so tutti refuses to be one."""
        job = self.across(4, self.mpi_member(), "try", "init", "join", "sum", "finalize")
        self.assertEqual(job.stderr.count("call MPI_Init before tutti_join"), 4, job.stderr)
        job.stderr = ""
        self.assert_summed(job, 4, mpi_sums=1)

    def test_a_launcher_that_only_speaks_pmix(self):
        bare = ("env", "-u", "OMPI_COMM_WORLD_RANK", "-u", "OMPI_COMM_WORLD_SIZE")
        self.assert_summed(self.here(3, *bare, MEMBER, "join"), 3, ON_THIS_HOST)
        job = self.across(3, *bare, "PALS_RANKID=0", MEMBER, *["join"] * 5)
        self.assert_summed(job, 3, BY_STORE, joins=5)


class DebianOpenMpi(Launcher, Case):
    mpi = mpis.DEBIAN_OPEN_MPI

    def remotely(self, hosts, shell):
        options = ["--host", hosts, "--bind-to", "none", "--mca", "plm_rsh_agent", shell]
        options += ["--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "oob_tcp_if_include", f"{SUBNET}.0/24"]
        options += [word for name in ("TUTTI_TIMEOUT", "TUTTI_LOG_LEVEL") for word in ("-x", name)]
        return options, {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp"}


class Hydra(Launcher):
    mpi = mpis.MPICH

    def remotely(self, hosts, shell):
        options = ["-hosts", hosts, "-launcher", "rsh", "-launcher-exec", shell, "-localhost", SWITCH_ADDRESS]
        return options, {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": INTERFACE}


class Mpich(Hydra, Case):
    def test_a_launcher_that_only_speaks_pmi(self):
        job = self.here(3, "env", "-u", "MPI_LOCALNRANKS", MEMBER, "join", "join")
        self.assert_summed(job, 3, BY_STORE, joins=2)

    def test_ranks_in_networks_of_their_own(self):
        first, second = (host.enter() for host in self.network().hosts)
        job = self.here(1, *first, MEMBER, "join", ":", "-n", 2, *second, MEMBER, "join")
        self.assert_summed(job, 3, BY_STORE)

    def test_a_wrapper_has_closed_the_connection(self):
        script = self.folder / "closing"
        script.write_text(f'eval "exec $PMI_FD>&-"; exec {MEMBER} "$@"')
        self.assert_summed(self.here(2, "bash", script, "join"), 2, ON_THIS_HOST)
        self.assert_refused(self.across(2, "bash", script, "try"), "no longer the connection to the launcher")


class MpichByPort(Hydra, Case):
    options = ("-pmi-port",)


class IntelMpi(Launcher, Case):
    mpi = mpis.INTEL_MPI

    def remotely(self, hosts, shell):
        machines = self.folder / "machines"
        machines.write_text(hosts.replace(",", "\n") + "\n")
        options = ["-machinefile", machines, "-bootstrap", "rsh", "-bootstrap-exec", shell]
        fabric = {"I_MPI_FABRICS": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": INTERFACE}
        return [*options, "-localhost", SWITCH_ADDRESS], fabric


if __name__ == "__main__":
    unittest.main()
