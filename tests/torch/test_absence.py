"""A program that does not ask for tutti behaves as if it were not installed."""

import json
import os

import pytest
import torch.distributed as dist
from jobs import fork_ranks, run, script

# Prints what a program can see after it has used Gloo.
OBSERVER = """
    import importlib.util, json, os, signal, sys, threading, torch, torch.distributed as dist
    try:
        dist.init_process_group("gloo")
    except ValueError as error:
        complaint = str(error)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    dist.barrier()
    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    functions = vars(dist) | vars(dist.distributed_c10d) | handlers
    files = {name: f.__code__.co_filename for name, f in functions.items() if type(f) is type(lambda: 0)}
    print(json.dumps({
        "complaint": complaint,
        "modules": [name for name in sys.modules if "tutti" in name],
        "patched": [name for name, file in files.items() if "tutti" in file.split("site-packages")[-1]],
        "stand-in": bool(importlib.util.find_spec("oneccl_bindings_for_pytorch")),
        "ccl": "ccl" in dist.Backend.backend_list,
        "library": "libtutti" in open("/proc/self/maps").read(),
        "threads": threading.active_count(),
        "wake-up": signal.set_wakeup_fd(-1),
        "rank": os.environ.get("RANK"),
    }))
"""
UNTOUCHED = {
    "modules": ["_tutti_torch"],
    "patched": [],
    "stand-in": False,
    "ccl": False,
    "library": False,
    "threads": 1,
    "wake-up": -1,
    "rank": None,
}


def observe(folder, **variables):
    seen = json.loads(run("python", script(folder, OBSERVER), env=variables).splitlines()[-1])
    assert "environment variable RANK expected" in seen.pop("complaint")
    return seen


def test_a_program_on_gloo(tmp_path):
    # Even one with a module of this name, and beside another CCL_ROOT.
    script(tmp_path, "raise SystemExit('the program did not import this')", "tutti.py")
    assert observe(tmp_path, TUTTI_REPLACE_GLOO="0", CCL_ROOT=str(tmp_path)) == UNTOUCHED


def test_under_another_launcher_gloo_fails_as_it_would(tmp_path):
    assert observe(tmp_path, SLURM_PROCID="0") == UNTOUCHED | {"patched": ["env"]}


def test_gloo_gets_no_help_after_tutti_has():
    def main(*_):
        os.environ["SLURM_PROCID"] = "0"
        dist.init_process_group("tutti")
        dist.destroy_process_group()
        with pytest.raises(ValueError, match="RANK expected"):
            dist.init_process_group("gloo")

    fork_ranks(main, 1)


def test_a_pytorch_that_lacks_what_tutti_adapts(tmp_path):
    program = """
        import importlib.metadata, torch, torch.distributed as dist
        vars(dist.distributed_c10d).pop("_create_shrunk_process_group", None)
        (entry,) = importlib.metadata.entry_points(group="torch.backends", name="tutti")
        entry.load()()
        torch.__version__ = "2.9.1"
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.new_group(backend="tutti")
    """
    variables = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "TORCH_EXTENSIONS_DIR": str(tmp_path)}
    output = run("python", script(tmp_path, program), env=variables, status=1)
    assert "tutti needs PyTorch 2.11 or later" in output
