"""Jobs that outlive their hosts and their links, on the test network."""

import json
import os
import re
import secrets
import subprocess
import tempfile
import time
from pathlib import Path

import needs
from cases import BUILD, LIBRARY, TUTTI, Case
from hosts_test import RESET, cut_off, filter_input, partition
from scripted_job import ScriptedJob
from testnet import Job, Network

EXAMPLE = str(BUILD / "bin/example_elastic")


def loss_in(output):
    return float(re.search(r"the loss after 300 steps is (\S+)", output)[1])


class Elastic(Case):
    def test_training_outlives_all_of_its_first_workers(self):
        with Network(3) as network:
            addresses = ",".join(f"{network.address(host)}:7400" for host in range(3))
            key = {"TUTTI_JOB_KEY": secrets.token_hex(16)}

            def start(host, word, **variables):
                env = os.environ | key | variables
                options = {"env": env, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
                return network.hosts[host].start([EXAMPLE, word, addresses], **options)

            def admitted(worker):
                self.assertRegex(worker.stdout.readline(), r"goes on from step \d+")
                return worker

            undisturbed = subprocess.Popen(
                [EXAMPLE, "start", f"@{secrets.token_hex(8)}"], stdout=subprocess.PIPE
            )
            workers = [admitted(start(0, "start")), admitted(start(1, "join")), admitted(start(2, "join"))]
            stranger = start(1, "join", TUTTI_JOB_KEY=secrets.token_hex(16))
            self.assertIn("another key", stranger.communicate(timeout=60)[0])
            for host in (0, 1, 2, 0):
                workers[host].kill()
                workers[host].communicate()
                workers[host] = admitted(start(host, "join"))
            expected = loss_in(undisturbed.communicate(timeout=60)[0].decode())
            self.assertLess(expected, 0.05)
            for worker in workers:
                self.assertAlmostEqual(loss_in(worker.communicate(timeout=60)[0]), expected, 7)

    def test_a_call_outlasts_an_outage(self):
        def run_case(outage):
            with Network(3) as network, ScriptedJob(LIBRARY, 3, "tcp", 6, network) as job:
                job.send(range(3), "allreduce 2000000")
                time.sleep(0.3)
                if outage == "resets":
                    partition(network, [1], [RESET])
                    time.sleep(0.1)
                    for namespace in network.hosts:
                        filter_input(namespace, [])
                elif outage == "forgotten":
                    # As when a NAT has lost its table: only new connections get through.
                    sockets = network.hosts[1].run(["ss", "-tnH", "state", "established"])
                    pairs = [
                        [end.rpartition(":")[2] for end in line.split()[2:4]] for line in sockets.splitlines()
                    ]
                    filter_input(
                        network.hosts[1], [f"tcp dport {own} tcp sport {far} drop" for own, far in pairs]
                    )
                else:
                    cut_off(network, 1)
                    # By then the kernel's next try would come after the timeout.
                    time.sleep(3.8)
                    network.switch.batch("ip", ["link set port1 up"])
                self.assertEqual([answer.error or answer.result for answer in job.answers(range(3))], [3] * 3)
                self.assert_sums(job, range(3), "allreduce")

        self.side_by_side(run_case, [("resets",), ("forgotten",), ("down",)])

    def bench(self, network, size, calls):
        """Rank 0's section of the report. `tutti bench` checks every element."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.json")
            command = [TUTTI, "bench", "allreduce", "--sizes", size, "--calls", str(calls)]
            job = Job(network, command, environment={"TUTTI_REPORT_FILE": str(path)}, piped=True)
            job.ranks[0].communicate(timeout=300)
            self.assertEqual([rank.wait(60) for rank in job.ranks], [0] * len(job.ranks))
            sections = json.loads(path.read_text())["communicators"]
            return next(one for one in sections if one["network"] or one is sections[-1])

    def test_sums_follow_sites(self):
        with Network(4, "sites", round_trip=0.02) as network:
            section = self.bench(network, "64K", 2)
        self.assertEqual([rack["hosts"] for rack in section["network"]["racks"]], [[0, 2], [1, 3]])
        self.assertGreaterEqual(section["network"]["site_latency"], 0.01)

    def test_a_long_link_gets_more_connections_than_one_that_the_kernel_limits(self):
        with Network(2, "sites", round_trip=0.03) as network:
            for host in network.hosts:
                host.run(["sh", "-c", "echo 4096 16384 131072 > /proc/sys/net/ipv4/tcp_wmem"])
            self.assertGreater(self.bench(network, "4M", 2)["links"][0]["most_connections"], 1)


if __name__ == "__main__":
    needs.main()
