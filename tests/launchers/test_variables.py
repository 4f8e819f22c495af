"""Ranks that the test starts itself, with a launcher's variables. This is all that PALS gets."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

from members import BY_PORT, CLEAN, MEMBER, ON_THIS_HOST, Case, mpis, two_hosts


def rank_with(variables, *command, **options):
    settings = dict(word.split("=", 1) for word in variables.split())
    return mpis.run(command or (MEMBER, "join"), CLEAN | settings, **options)


def job_with(variables, ranks=3, command=lambda rank: ()):
    """In the variables, {rank} is the rank and {job} is a fresh number."""
    job = secrets.randbelow(10**9)
    with ThreadPoolExecutor(ranks) as pool:
        done = list(
            pool.map(
                lambda rank: rank_with(variables.format(rank=rank, job=job), *command(rank)), range(ranks)
            )
        )
    output, errors = ("".join(getattr(one, name) for one in done) for name in ("stdout", "stderr"))
    return subprocess.CompletedProcess(variables, max(abs(one.returncode) for one in done), output, errors)


def serve(connection, answer):
    """Answers the first request, and stays until the rank has gone."""
    with connection:
        connection.recv(4096)
        connection.sendall(answer)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(4096):
            pass


class Places(Case):
    def test_jobs_of_one(self):
        for variables in (
            "",
            "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_JOB_ID=7 WORLD_SIZE=4",
            "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_JOB_ID=7 SLURM_STEP_ID=4294967290",
            "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1",
            "RANK=captain",
        ):
            with self.subTest(variables):
                self.assert_summed(rank_with(variables), 1)

    def test_one_of_many_never_carries_on_alone(self):
        for variables, *words in (
            ("RANK=0 WORLD_SIZE=2", "one of 2", "MASTER_ADDR with MASTER_PORT", "TUTTI_ADDRESS"),
            ("RANK=1", "WORLD_SIZE is not set"),
            ("RANK=2 WORLD_SIZE=2", "the rank is 2, but WORLD_SIZE is 2"),
            ("RANK=0 WORLD_SIZE=two", 'WORLD_SIZE is "two"'),
            ("RANK=0 WORLD_SIZE=99999", "up to 32768"),
            ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2", "looked for PMIX_NAMESPACE"),
            ("OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK is not set"),
            ("PMI_RANK=0 PMI_SIZE=2", "looked for PMI_FD, PMI_PORT"),
            ("PMI_RANK=0 PMI_SIZE=2 PMI_FD=1", "PMI_FD is 1, but"),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", "SLURM_STEP_NODELIST"),
            ("SLURM_PROCID=1", "SLURM_NTASKS is not set"),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=a[1", "not a list of hosts"),
            ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", "PALS_RANKID", "TUTTI_SIZE"),
            ("PALS_RANKID=0 PALS_LOCAL_SIZE=1 PALS_APID=1 PMI_SIZE=2", "one of 2", "PMIX_NAMESPACE"),
            ("LOCAL_RANK=1 WORLD_SIZE=2", "RANK is not set"),
            ("MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2", "one of 2"),
            ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 RANK=1 WORLD_SIZE=2", "one of 2"),
            ("TUTTI_SIZE=2", "must be set together"),
        ):
            with self.subTest(variables):
                self.assert_refused(rank_with(variables), *words)

    def test_pals_on_one_host(self):
        for size in ("PMI_SIZE=3 PMI_RANK={rank}", "TUTTI_SIZE=3"):
            with self.subTest(size):
                job = job_with("PALS_RANKID={rank} PALS_LOCAL_SIZE=3 PALS_APID={job} " + size)
                self.assert_summed(job, 3, ON_THIS_HOST)

    def test_a_wrappers_own_variables_do_not_split_the_job(self):
        pals = "PALS_RANKID={rank} PALS_LOCAL_SIZE=3 PALS_APID={job} PMI_SIZE=3"
        for exports in ("RANK=0 WORLD_SIZE=1", "RANK=$PALS_RANKID"):
            with self.subTest(exports):
                wrapper = ("sh", "-c", f"export {exports}; {MEMBER} join; true")
                self.assert_summed(job_with(pals, 3, lambda rank, words=wrapper: words), 3, ON_THIS_HOST)

    def test_a_batch_script_is_no_part_of_the_job_that_submitted_it(self):
        with tempfile.TemporaryDirectory() as folder:
            daemon = shutil.copy("/bin/sh", f"{folder}/slurmstepd")
            script = f"SLURM_JOB_ID=7 PMI_RANK=1 PMI_SIZE=2 PMIX_RANK=1 {MEMBER} join; true"
            self.assert_summed(rank_with("", daemon, "-c", script, "[7.batch]"), 1)
            self.assert_refused(rank_with("", daemon, "-c", script, "[7.0]"), "one of 2")

    def test_an_address_beats_the_launchers_own_ways(self):
        job = job_with("PALS_RANKID={rank} TUTTI_SIZE=3 TUTTI_ADDRESS=@tutti-test-{job} TUTTI_JOB_KEY=k")
        self.assert_summed(job, 3, "at TUTTI_ADDRESS")

    def test_ranks_that_disagree_on_the_size(self):
        variables = "PALS_RANKID={rank} PALS_APID={job} TUTTI_TIMEOUT=2"
        job = job_with(
            variables, 2, lambda r: ("env", f"PMI_SIZE={r + 2}", f"PALS_LOCAL_SIZE={r + 2}", MEMBER, "join")
        )
        self.assertEqual(job.stderr.count("says that the job's size is"), 2, job.stderr)

    def test_the_command_takes_a_batch_script_for_no_job(self):
        bench = (mpis.TUTTI, "bench", "barrier", "-n", 3)
        job = rank_with("SLURM_PROCID=0 SLURM_NTASKS=4 WORLD_SIZE=4", *bench)
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertIn("3 ranks", job.stdout)


class Properties(Case):
    """tutti_launch_property."""

    def properties(self, variables, *names):
        job = rank_with(variables, MEMBER, *(f"?{name}" for name in names))
        self.assertEqual(job.returncode, 0, job.stderr)
        return job.stdout.splitlines()

    def test_each_launcher(self):
        open_mpi = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2"
        for variables, *expected in (
            ("", "", "", "", "false"),
            ("SLURM_PROCID=0 SLURM_NTASKS=4", "", "", "", "false"),
            ("TUTTI_RANK=1 TUTTI_SIZE=3 TUTTI_TIMEOUT=junk", "tutti", "1", "3", "false"),
            (open_mpi, "openmpi", "1", "2", "true"),
            (f"{open_mpi} RANK=1 WORLD_SIZE=2", "openmpi", "1", "2", "true"),
            ("PALS_RANKID=2 PMI_SIZE=3 PMIX_NAMESPACE=a", "pals", "2", "3", "false"),
            ("RANK=1 WORLD_SIZE=2", "script", "1", "2", "false"),
        ):
            with self.subTest(variables):
                self.assertEqual(self.properties(variables, "launcher", "rank", "size", "one_host"), expected)

    def test_no_server_is_asked(self):
        self.assertEqual(self.properties("PMIX_RANK=1 PMIX_NAMESPACE=a", "launcher", "size"), ["pmix", ""])
        with socket.create_server(("127.0.0.1", 0)) as server:
            variables = f"PMI_ID=1 PMI_PORT=127.0.0.1:{server.getsockname()[1]}"
            self.assertEqual(self.properties(variables, "launcher", "size"), ["pmi", ""])
            server.setblocking(False)
            self.assertRaises(BlockingIOError, server.accept)

    def test_the_first_node_of_a_step(self):
        step = "SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_NODELIST=gpu[007-009]-ib,b SLURM_LOCALID=0"
        first, second = (
            self.properties(
                f"{step} SLURM_PROCID={1 - node} SLURM_NODEID={node}", "listens", "host", "ports", "job"
            )
            for node in (0, 1)
        )
        self.assertEqual((first[0], second[0], first[1]), ("true", "false", "gpu007-ib"))
        self.assertEqual(first[1:], second[1:])
        self.assertRegex(first[2], r"^2\d{4}-2\d{4}$")

    def test_errors(self):
        self.assert_refused(rank_with("", MEMBER, "?rnak"), 'no property "rnak"')
        self.assert_refused(rank_with("RANK=1", MEMBER, "?rank"), "WORLD_SIZE is not set")


class OnHosts(Case):
    SLURM = "SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=3 SLURM_JOB_ID={job} "
    SLURM += "SLURM_STEP_NODELIST=192.0.[2,5].[1-2],b "

    def setUp(self):
        self.network = self.enterContext(two_hosts())

    def spread(self, variables):
        return job_with(variables, 3, lambda rank: (*self.network.hosts[rank % 2].enter(), MEMBER, "join"))

    def listen(self, port):
        """A server that waits to be spoken to. It prints what it hears on one connection."""
        program = f"""if True:
            import socket
            server = socket.create_server(("", {port}))
            print(flush=True)
            server.settimeout(20)
            print(server.accept()[0].recv(99), flush=True)
        """
        server = self.network.hosts[0].start([sys.executable, "-c", program], stdout=subprocess.PIPE)
        self.addCleanup(server.stdout.close)
        server.stdout.readline()
        return server

    def test_a_port_that_is_taken_is_passed_over_and_hears_no_key(self):
        stranger = self.listen(21000)
        job = self.spread(self.SLURM + "TUTTI_PORT_RANGE=21000-21007 TUTTI_JOB_KEY=secret")
        self.assert_summed(job, 3, BY_PORT)
        self.assertEqual(stranger.stdout.readline(), "b''\n")

    def test_rank_0_need_not_be_on_the_first_node(self):
        def command(rank):
            node, local = ((1, 0), (0, 0), (0, 1))[rank]
            place = (f"SLURM_NODEID={node}", f"SLURM_LOCALID={local}")
            return (*self.network.hosts[node].enter(), "env", *place, MEMBER, "join")

        self.assert_summed(job_with(self.SLURM, 3, command), 3, BY_PORT)

    def test_master_port_is_left_to_pytorch(self):
        store = self.listen(29500)
        job = self.spread("RANK={rank} WORLD_SIZE=3 MASTER_ADDR=192.0.2.1 MASTER_PORT=29500")
        self.assert_summed(job, 3, BY_PORT)
        self.assertIsNone(store.poll())

    def test_two_jobs_of_one_name_do_not_start_together(self):
        script = "RANK=0 WORLD_SIZE=2 MASTER_ADDR=192.0.2.1 MASTER_PORT=29500 TUTTI_TIMEOUT=2"
        job = job_with(script, 2, lambda rank: (*self.network.hosts[0].enter(), MEMBER, "join"))
        self.assert_refused(job, "another job with MASTER_PORT=29500")

    def test_a_job_on_one_host_opens_no_port(self):
        wait = "until grep -q @tutti- /proc/net/unix; do sleep 0.02; done"
        look = ("sh", "-c", f"{wait}; cat /proc/net/tcp*; exec {MEMBER} join")
        host = self.network.hosts[0].enter()
        job = job_with(
            self.SLURM + "SLURM_STEP_NUM_NODES=1",
            3,
            lambda rank: (*host, *(look if rank == 2 else (MEMBER, "join"))),
        )
        self.assert_summed(job, 3, ON_THIS_HOST)
        self.assertIn("local_address", job.stdout)
        self.assertNotRegex(job.stdout, r"(?m)^ *\d+: ")

    @unittest.skipUnless(os.geteuid() == 0, "only root can act as another user")
    def test_another_user_is_not_admitted(self):
        knock = f"""if True:
            import os, re, socket, time
            while not (found := re.search(r"@(tutti-\\w{{16}})\\n", open("/proc/net/unix").read())):
                time.sleep(0.02)
            for user in (65534, 0):
                os.seteuid(user)
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect("\\0" + found[1])
                    print(user, bool(client.recv(1)), flush=True)
            os.execv("{MEMBER}", ["member", "join"])
        """
        host = self.network.hosts[0].enter()
        job = job_with(
            self.SLURM + "SLURM_STEP_NUM_NODES=1",
            3,
            lambda rank: (*host, *((sys.executable, "-c", knock) if rank == 2 else (MEMBER, "join"))),
        )
        self.assert_summed(job, 3, ON_THIS_HOST)
        self.assertIn("65534 False\n0 True\n", job.stdout)


class BrokenServers(Case):
    def test_pmi(self):
        for answer, cause in (
            (b"", "has closed its PMI connection"),
            (b"cmd=response_to_init rc=-1 msg=busy\n", 'refused cmd=init: "busy"'),
            (b"HTTP/1.1 400\n", "in place of response_to_init"),
            (b"cmd=response_to_init " + b"x" * 5000, "in place of response_to_init"),
        ):
            ours, theirs = socket.socketpair()
            with self.subTest(cause), ours, theirs:
                ours.sendall(answer)
                ours.shutdown(socket.SHUT_WR)
                job = rank_with(f"PMI_RANK=1 PMI_SIZE=2 PMI_FD={theirs.fileno()}", pass_fds=[theirs.fileno()])
                self.assert_refused(job, cause)

    def test_torchruns_store(self):
        def holding(text):
            return b"\0" + len(text).to_bytes(8, sys.byteorder) + text

        def answer_with(connection, answer):
            while answer is None:
                if key := re.search(rb"public-\w{64}", connection.recv(4096, socket.MSG_PEEK)):
                    answer = holding(key[0]) + holding(b"junk")
            serve(connection, answer)

        for answer, cause in (
            (b"", "has closed the connection"),
            (b"H", "does not speak the protocol"),
            (b"\0" + b"\x7f" * 8, "holds 9187201950435737471 bytes for rank 1"),
            (holding(b"junk"), "did not keep what it was given"),
            (None, '"junk", which is no hub\'s address'),
        ):
            with self.subTest(cause), socket.create_server(("127.0.0.1", 0)) as server:
                server.settimeout(60)
                thread = threading.Thread(target=lambda s=server, a=answer: answer_with(s.accept()[0], a))
                thread.start()
                variables = "RANK=1 WORLD_SIZE=2 TORCHELASTIC_USE_AGENT_STORE=True MASTER_ADDR=127.0.0.1"
                self.assert_refused(rank_with(f"{variables} MASTER_PORT={server.getsockname()[1]}"), cause)
                thread.join()

    def test_pmix_without_a_server(self):
        self.assert_refused(rank_with("PMIX_RANK=0 PMIX_NAMESPACE=gone"), "PMIx")


class Pmix(unittest.TestCase):
    def test_it_is_not_linked(self):
        needed = mpis.run(["ldd", mpis.BUILD / "lib" / "libtutti.so"]).stdout
        self.assertIn("libc.so", needed)
        self.assertNotIn("pmix", needed)

    def test_the_declarations_match_the_header(self):
        mpis.need_debian("libpmix-dev")
        pairs = {
            "success": "PMIX_SUCCESS",
            "not_found": "PMIX_ERR_NOT_FOUND",
            "done_at_once": "PMIX_OPERATION_SUCCEEDED",
            "every_rank": "PMIX_RANK_WILDCARD",
            "global_scope": "PMIX_GLOBAL",
            "std::string_view(job_size_key)": "PMIX_JOB_SIZE",
            "std::string_view(local_size_key)": "PMIX_LOCAL_SIZE",
            "std::string_view(collect_key)": "PMIX_COLLECT_DATA",
            "int(Type::flag)": "PMIX_BOOL",
            "int(Type::text)": "PMIX_STRING",
            "int(Type::number)": "PMIX_UINT32",
            "offsetof(Value, text)": "offsetof(pmix_value_t, data)",
        }
        for ours, theirs, *fields in (
            ("Process", "pmix_proc_t", "rank"),
            ("Value", "pmix_value_t", "type"),
            ("Info", "pmix_info_t", "flags", "value"),
            ("Published", "pmix_pdata_t", "key", "value"),
        ):
            pairs[f"sizeof({ours})"] = f"sizeof({theirs})"
            pairs |= {f"offsetof({ours}, {field})": f"offsetof({theirs}, {field})" for field in fields}
        lines = [f"#include <{header}>" for header in ("pmix.h", "string_view", "bootstrap/pmix_abi.hpp")]
        lines += [
            "using namespace tutti::core::pmix;",
            *(f"static_assert({a} == {b});" for a, b in pairs.items()),
        ]
        search = [f"-I{mpis.ROOT / 'src'}", *mpis.run(["pkg-config", "--cflags", "pmix"]).stdout.split()]
        command = [
            *os.environ.get("CXX", "c++").split(),
            "-std=c++20",
            "-fsyntax-only",
            *search,
            "-xc++",
            "-",
        ]
        done = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
        self.assertEqual(done.returncode, 0, done.stderr)


if __name__ == "__main__":
    unittest.main()
