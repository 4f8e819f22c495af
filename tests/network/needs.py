"""Skipping, with the reason, where the machine cannot make the test network."""

import sys
import unittest

from testnet import Network, Unavailable
from testnet.command import UNAVAILABLE


def prepare_or_skip(network: Network, layout: str) -> None:
    try:
        network.prepare(layout)
    except Unavailable as reason:
        raise unittest.SkipTest(str(reason)) from reason


def main() -> None:
    try:
        Network(2).close()
    except Unavailable as reason:
        print(f"skipped: {reason}")
        sys.exit(UNAVAILABLE)
    unittest.main(verbosity=2)
