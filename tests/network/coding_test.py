"""Where compress=auto codes, by the report. No time is judged."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import needs

BUILD = Path(os.environ["BUILD"])
TESTNET = Path(__file__).resolve().parents[2] / "scripts" / "testnet"
SIZE = 2**20
CALLS = 3


def share_saved(settings: str) -> float:
    """Of what the root of some broadcasts sends at 100 Mbit/s. `tutti bench` checks the results."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        bench = [BUILD / "bin" / "tutti", "bench", "broadcast", f"--sizes={SIZE}", f"--calls={CALLS}"]
        bench += ["--settings", f"report_file={report} {settings}"]
        subprocess.run([sys.executable, TESTNET, "--hosts=2", "--", *bench], check=True, timeout=300)
        (link,) = json.loads(report.read_text())["communicators"][0]["links"]
    return link["bytes_saved"] / (CALLS * SIZE)


class Coding(unittest.TestCase):
    def test_a_slow_link_is_coded(self) -> None:
        self.assertGreater(share_saved("encrypt=off compress=auto"), 0.3)

    def test_an_encrypted_link_is_coded_only_on_request(self) -> None:
        self.assertEqual(share_saved("compress=auto"), 0)
        self.assertGreater(share_saved("compress=on"), 0.3)

    def test_tutti_bench_sends_every_byte_by_default(self) -> None:
        self.assertEqual(share_saved("encrypt=off"), 0)


if __name__ == "__main__":
    needs.main()
