"""Faults of ranks on other hosts, and of the hosts themselves."""

import signal
import time

import needs
from cases import LIBRARY, Case
from scripted_job import ScriptedJob
from testnet import Network
from testnet.namespace import tool

TRANSPORTS = [("tcp",), ("ofi",)]
RESET = "tcp flags & rst == 0 reject with tcp reset"


def cut_off(network, host):
    network.switch.batch("ip", [f"link set port{host} down"])


def filter_input(namespace, rules):
    chain = "; ".join(["type filter hook input priority 0", *rules])
    namespace.run([tool("nft"), "-f", "-"], f"flush ruleset\ntable ip t {{\nchain c {{ {chain}; }}\n}}\n")


def partition(network, side, verdicts):
    """Filters what the hosts of one side and the others send each other."""
    for host, namespace in enumerate(network.hosts):
        far = [network.address(h) for h in range(len(network.hosts)) if (h in side) != (host in side)]
        filter_input(namespace, [f"ip saddr {{ {', '.join(far)} }} {verdict}" for verdict in verdicts])


class Hosts(Case):
    def test_only_one_side_of_a_split_network_goes_on(self):
        def run_case(transport, hosts, losers, *verdicts):
            winners = [rank for rank in range(hosts) if rank not in losers]
            with Network(hosts) as network, ScriptedJob(LIBRARY, hosts, transport, 3, network) as job:
                partition(network, losers, verdicts)
                job.send(range(hosts), "allreduce")
                self.assert_errors(job, range(hosts), "on world")
                job.send(losers, "shrink")
                self.assert_sums(job, winners, "shrink; allreduce")
                self.assert_errors(job, losers, "this side has no majority")

        # Open connections are reset, and new ones get ICMP's refusal.
        firewall = ["tcp flags == syn reject", RESET]
        self.side_by_side(
            run_case,
            [
                ("tcp", 4, (1, 2), "drop"),
                ("tcp", 3, (0,), "drop"),
                ("tcp", 2, (1,), *firewall),
                ("ofi", 2, (1,), "drop"),
            ],
        )

    def test_all_ranks_go_on_after_a_time_of_resets(self):
        with Network(3) as network, ScriptedJob(LIBRARY, 3, "tcp", network=network) as job:
            # Even a new connection is refused meanwhile, as if the rank had died.
            partition(network, [0], [RESET])
            job.send(range(3), "allreduce")
            self.assert_errors(job, range(3), "on world")
            job.send(range(3), "shrink")
            time.sleep(0.2)
            for namespace in network.hosts:
                filter_input(namespace, [])
            self.assertEqual([answer and answer.error for answer in job.answers(range(3))], [None] * 3)
            self.assert_sums(job, range(3), "allreduce")

    def test_the_word_of_a_host_lets_the_higher_of_two_ranks_go_on(self):
        def run_case(transport, has_unread_data):
            with Network(2) as network, ScriptedJob(LIBRARY, 2, transport, network=network) as job:
                job.ranks[0].send_signal(signal.SIGSTOP if has_unread_data else signal.SIGKILL)
                job.send([1], "allreduce")
                time.sleep(0.3)
                job.ranks[0].kill()
                self.assert_errors(job, [1], "rank 0")
                self.assert_sums(job, [1], "shrink; allreduce")

        self.side_by_side(run_case, [(t, unread) for (t,) in TRANSPORTS for unread in (False, True)])

    def test_a_host_that_is_cut_off_is_named_and_left_out(self):
        def run_case(transport, count):
            with Network(4) as network, ScriptedJob(LIBRARY, 4, transport, 4, network) as job:
                if count > 1000:
                    job.send([2], f"allreduce {count}")
                job.send([0, 1, 3], f"allreduce {count}")
                cut_off(network, 2)
                self.assert_errors(
                    job, [0, 1, 3], rf"rank 2 \(host2, pid {job.ranks[2].pid}\)(, which)? is cut off"
                )
                self.assert_sums(job, [0, 1, 3], "shrink; allreduce")

        # The larger call would take seconds, so the cut comes in the midst of it.
        self.side_by_side(run_case, [(t, count) for (t,) in TRANSPORTS for count in (1000, 8_000_000)])

    def test_a_stopped_rank_is_not_taken_for_a_cut(self):
        def run_case(transport):
            with Network(4) as network, ScriptedJob(LIBRARY, 4, transport, 4, network) as job:
                job.ranks[2].send_signal(signal.SIGSTOP)
                job.send([0, 1, 3], "allreduce 1000000")
                self.assert_errors(job, [0, 1, 3], r"rank 2 \(host2, .*\) is stopped", "call 1 ")

        self.side_by_side(run_case, TRANSPORTS)

    def test_the_doctor_reaches_other_hosts(self):
        with Network(3) as network, ScriptedJob(LIBRARY, 6, network=network) as job:
            job.ranks[3].send_signal(signal.SIGSTOP)
            job.send([0, 1, 2, 4, 5], "allreduce")
            examine = {"start": network.hosts[0].start}
            output = self.doctor_says(
                "Held up: ranks 0-2, 4-5, by rank 3 (host1", job.ranks[0].pid, **examine
            )
            self.assertRegex(output, r"rank 3 .*: stopped\n(.+\n)* +done +call 1 on world/copy1")
            cut_off(network, 2)
            self.doctor_says("ranks 4-5: cut off", job.ranks[0].pid, **examine)


if __name__ == "__main__":
    needs.main()
