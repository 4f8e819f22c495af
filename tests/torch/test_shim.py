"""With a PyTorch that the package was not built for, the backend compiles itself or says what is missing."""

import os

import pytest
import torch
import torch.distributed as dist
from jobs import fork_ranks, script
from tutti.torch import shim


@pytest.fixture
def join(monkeypatch, tmp_path):
    """Joins as if PyTorch were another build."""
    monkeypatch.setenv("BUILT", str(shim.find()))
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setattr(torch.version, "git_version", "another")
    return lambda rank, store, size=1: dist.init_process_group(
        "tutti", store=store, rank=rank, world_size=size
    )


def use_compiler(monkeypatch, folder, text):
    monkeypatch.setenv("CXX", f"sh {script(folder, text, 'compiler')}")


def test_ranks_that_start_together_compile_once(join, monkeypatch, tmp_path, capfd):
    # test_packages.py runs a real compiler. This one is slow to finish its file.
    copy = f"""
        echo ran >> {tmp_path}/log
        while [ "$1" != -o ]; do shift; done
        echo partial > "$2"; sleep 0.5; cp "$BUILT" "$2"
    """
    use_compiler(monkeypatch, tmp_path, copy)
    for _ in range(2):
        fork_ranks(lambda rank, store: join(rank, store, 4), 4)
    assert (tmp_path / "log").read_text() == "ran\n"
    assert capfd.readouterr().err.count("compiling the backend") == 1
    assert sorted(os.listdir(tmp_path / "tutti")) == ["lock", shim.file_name()]


FAULTS = {
    r"no C\+\+ compiler 'absent'.*python -m tutti.torch.build": lambda patch, _: patch.setenv(
        "CXX", "absent"
    ),
    "status 3.*\n.*error: too old": lambda *given: use_compiler(*given, "echo 'error: too old' >&2; exit 3"),
    "needs PyTorch 2.11 or later": lambda patch, _: patch.setattr(torch, "__version__", "2.10.0"),
    "without its headers": lambda patch, folder: patch.setattr(
        torch, "__file__", str(folder / "__init__.py")
    ),
    "writable folder in TORCH_EXTENSIONS_DIR": lambda _, folder: (folder / "tutti").touch(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_what_is_missing_is_named(join, monkeypatch, tmp_path, message):
    FAULTS[message](monkeypatch, tmp_path)

    def main(rank, store):
        with pytest.raises(dist.DistBackendError, match=message):
            join(rank, store)

    fork_ranks(main, 1)
