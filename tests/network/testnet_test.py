"""scripts/testnet and its layouts. Times have only lower bounds, which no busy machine can break."""

import json
import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

import needs
from testnet import Network
from testnet.namespace import tool

TESTNET = [sys.executable, "-B", str(Path(__file__).resolve().parents[2] / "scripts" / "testnet")]

SINK = """
import socket
server = socket.create_server(("", 7000))
print(flush=True)
while True:
    with server.accept()[0] as peer:
        while peer.recv(65536): pass
"""
SEND = """
import socket, sys, time
start = time.monotonic()
with socket.create_connection((sys.argv[1], 7000), 30) as peer:
    peer.sendall(bytes(int(sys.argv[2])))
    peer.shutdown(socket.SHUT_WR)
    peer.recv(1)
print(time.monotonic() - start)
"""


def testnet(*words: str) -> subprocess.CompletedProcess:
    return subprocess.run([*TESTNET, *words], capture_output=True, text=True, timeout=120)


def sent_bytes(network: Network, device: str) -> int:
    (link,) = json.loads(network.switch.run([tool("ip"), "-json", "-stats", "link", "show", device]))
    return link["stats64"]["tx"]["bytes"]


def is_alive(pid: int) -> bool:
    """A zombie has no namespace."""
    return os.path.exists(f"/proc/{pid}/ns/net")


class Command(unittest.TestCase):
    def test_each_rank_is_told_its_place(self) -> None:
        script = "echo $(hostname) $TUTTI_RANK/$TUTTI_SIZE $RANK/$WORLD_SIZE $LOCAL_RANK $MASTER_ADDR"
        done = testnet("--hosts", "2", "--ranks-per-host", "2", "--", "sh", "-c", script)
        self.assertEqual(done.returncode, 0, done.stderr)
        expected = [f"host{rank // 2} {rank}/4 {rank}/4 {rank % 2} 192.0.2.1" for rank in range(4)]
        self.assertEqual(sorted(done.stdout.splitlines()), expected)

    def test_a_failure_ends_the_job(self) -> None:
        done = testnet("--hosts", "2", "--", "sh", "-c", "[ $RANK = 0 ] || exit 5; sleep 300")
        self.assertEqual((done.returncode, done.stderr), (5, "testnet: rank 1 ended with status 5\n"))

    def test_the_clock_changes_the_layout(self) -> None:
        script = f"until {tool('tc')} qdisc show dev wire | grep -q 'rate 5Mbit'; do sleep 0.05; done"
        words = ["--hosts", "2", "--rate", "20mbit", "--change", "200ms:slow"]
        done = testnet(*words, "--", "timeout", "60", "sh", "-c", f"[ $RANK = 0 ] || {script}")
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_nothing_outlives_it(self) -> None:
        words = ["--hosts", "2", "--", "sh", "-c", "setsid sleep 300 & echo $!; wait"]
        for number in (signal.SIGINT, signal.SIGKILL):
            with (
                self.subTest(number),
                subprocess.Popen([*TESTNET, *words], stdout=subprocess.PIPE) as process,
            ):
                daemons = [int(process.stdout.readline()) for _ in range(2)]
                self.assertTrue(all(map(is_alive, daemons)))
                process.send_signal(number)
                deadline = time.monotonic() + 30
                while any(map(is_alive, daemons)) and time.monotonic() < deadline:
                    time.sleep(0.02)
                self.assertFalse(any(map(is_alive, daemons)))

    def test_bad_input_is_named(self) -> None:
        for words, cause in (
            ("--hosts 1 true", "from 2 to"),
            ("--ranks-per-host 0 true", "from 1"),
            ("--rate 100 true", "not a rate"),
            ("--change 5s:flat true", "not a time and a layout"),
            ("--layout racks", "no program"),
            ("/no/such/program", "not a program"),
        ):
            with self.subTest(words):
                done = testnet(*words.split())
                self.assertEqual(done.returncode, 2)
                self.assertIn(cause, done.stderr)


class Layouts(unittest.TestCase):
    def setUp(self) -> None:
        self.network = Network(3)
        self.addCleanup(self.network.close)
        for host in self.network.hosts[1:]:
            server = host.start([sys.executable, "-c", SINK], stdout=subprocess.PIPE)
            with server.stdout:
                server.stdout.readline()

    def send(self, host: int, count: int) -> float:
        words = [sys.executable, "-c", SEND, self.network.address(host), str(count)]
        return float(self.network.hosts[0].run(words))

    def test_links_are_no_faster_than_their_rate(self) -> None:
        self.assertGreater(self.send(1, 1_000_000), 0.075)
        self.network.change("slow")
        self.assertGreater(self.send(1, 1_000_000), 0.3)

    def test_only_racks_use_the_trunk(self) -> None:
        for layout, host, crosses in (("racks", 1, True), ("racks", 2, False), ("even", 1, False)):
            self.network.change(layout)
            before = sent_bytes(self.network, "trunk0")
            self.send(host, 200_000)
            self.assertEqual(sent_bytes(self.network, "trunk0") - before > 200_000, crosses, (layout, host))

    def test_delay_comes_and_goes(self) -> None:
        needs.prepare_or_skip(self.network, "delay")
        self.network.change("delay")
        # Two round trips, over two links.
        self.assertGreater(self.send(1, 1), 0.007)
        self.network.change("even")
        before = sent_bytes(self.network, "near0")
        self.send(1, 200_000)
        self.assertLess(sent_bytes(self.network, "near0") - before, 200_000)

    def test_traffic_starts_and_stops(self) -> None:
        self.network.change("traffic")
        deadline = time.monotonic() + 30
        while sent_bytes(self.network, "port1") < 1_000_000:
            self.assertLess(time.monotonic(), deadline)
        self.network.change("even")
        before = sent_bytes(self.network, "port1")
        time.sleep(0.5)
        # The queues may still drain.
        self.assertLess(sent_bytes(self.network, "port1") - before, 600_000)


if __name__ == "__main__":
    needs.main()
