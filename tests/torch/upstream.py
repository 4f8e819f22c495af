"""Usage: upstream.py BACKEND RESULTS.json [CASE...]

Runs PyTorch's own distributed_test suite on four ranks, and writes each case's outcome.
"""

import json
import multiprocessing
import os
import sys
import unittest
from pathlib import Path

backend, results, *chosen = sys.argv[1:]
del sys.argv[1:]
os.environ.update(BACKEND=backend, WORLD_SIZE="4", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")

import torch._dynamo  # noqa: E402, F401  (or each rank of each DDP case would import it)
from torch.testing._internal import common_distributed, common_utils  # noqa: E402

# The suite reads this table as it is imported.
for feature in ("ddp", "subgroup", "plugin", "cuda", "gpu"):
    common_distributed.DistTestCases.backend_feature[feature].add("tutti")

from torch.testing._internal.distributed import distributed_test  # noqa: E402

# Through the switch a group is called gloo, but its profile still says who served it.
if os.environ.get("TUTTI_REPLACE_GLOO"):
    find_events = distributed_test.get_profiling_event
    distributed_test.get_profiling_event = lambda name, *rest, **named: find_events(
        name.replace("gloo:", "tutti:"), *rest, **named
    )


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # Importing PyTorch afresh in each rank of each case would take most of an hour.
        self._start_processes(multiprocessing.get_context("fork").Process)


def outcome_of(name):
    result = unittest.TestResult()
    unittest.TestSuite([Suite(name)]).run(result)
    if faults := result.errors + result.failures:
        return ["failed", faults[0][1]]
    return ["skipped", result.skipped[0][1]] if result.skipped else ["passed", ""]


common_utils.SEED = 1234
names = chosen or unittest.defaultTestLoader.getTestCaseNames(Suite)
Path(results).write_text(json.dumps({name: outcome_of(name) for name in names}, indent=1))
