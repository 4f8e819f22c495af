"""PyTorch's own suite: each case that passes on Gloo passes on tutti, or is listed here."""

import collections
import json
from pathlib import Path

import pytest
from jobs import full_only, run

PASSES_ON_GLOO = 93

REDUCTIONS = ("max", "min", "product", "sum")
# These demand the name "gloo", so they run through TUTTI_REPLACE_GLOO.
NEED_THE_NAME = {
    "accumulate_gradients_no_sync",
    "accumulate_gradients_no_sync_allreduce_hook",
    "accumulate_gradients_no_sync_allreduce_with_then_hook",
    "accumulate_gradients_no_sync_grad_is_view",
    *(f"all_reduce_coalesced_{op}" for op in REDUCTIONS),
    *(f"all_reduce_coalesced_full_group_{op}" for op in REDUCTIONS),
    "barrier_timeout_full_group",
    "batch_isend_irecv_gloo",
    "batch_isend_irecv_gloo_tags",
    "get_future",
    "grads_same_across_ranks_with_no_sync",
    "scatter_object_list",
    "sparse_all_reduce_sum",
}
# These also demand the text of Gloo's errors. test_failures.py checks tutti's.
NEED_THE_WORDING = {
    "monitored_barrier_gloo",
    "monitored_barrier_gloo_rank_0_timeout",
    "monitored_barrier_gloo_subgroup",
}
# It compares the backend's name with DDP's log, which calls every plug-in "custom".
NEED_THE_LOG = {"ddp_logging_data_cpu"}
EXCUSED = NEED_THE_WORDING | NEED_THE_LOG


@pytest.fixture(scope="module")
def suite(tmp_path_factory, request):
    def run_suite(backend, cases=(), switch=""):
        path = tmp_path_factory.mktemp("upstream") / "results.json"
        program = Path(__file__).with_name("upstream.py")
        names = [f"test_{case}" for case in sorted(cases)]
        run("python", program, backend, path, *names, env={"TUTTI_REPLACE_GLOO": switch}, limit=3000)
        results = {
            name.removeprefix("test_"): result for name, result in json.loads(path.read_text()).items()
        }
        counts = dict(collections.Counter(outcome for outcome, _ in results.values()))
        with request.config.pluginmanager.get_plugin("capturemanager").global_and_fixture_disabled():
            print(f"\ndistributed_test on {'the switch' if switch else backend}: {counts}")
        return results

    return run_suite


def cases(results, wanted):
    return {name for name, (outcome, _) in results.items() if outcome == wanted}


def assert_no_failure(results, but=()):
    assert not (failed := cases(results, "failed") - set(but)), "\n".join(results[name][1] for name in failed)


@pytest.fixture(scope="module")
def passes_on_tutti(suite):
    by_name = suite("tutti")
    assert_no_failure(by_name, but=NEED_THE_LOG)
    switched = suite("gloo", NEED_THE_NAME, switch="1")
    assert_no_failure(switched)
    assert cases(switched, "passed") == NEED_THE_NAME
    return cases(by_name, "passed") | NEED_THE_NAME


def test_as_many_cases_pass_as_on_gloo(passes_on_tutti):
    assert len(passes_on_tutti | EXCUSED) == PASSES_ON_GLOO


@full_only
def test_the_same_cases_pass_as_on_gloo(suite, passes_on_tutti):
    assert cases(suite("gloo"), "passed") == passes_on_tutti | EXCUSED
