"""What a user installs works outside the checkout, also with another version of PyTorch."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from jobs import EXAMPLES, ROOT, full_only, run

pytestmark = full_only
LONG = 3000
OLDEST_TORCH = "2.11.0"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A new virtual environment with only PyTorch, and a copy of the examples."""
    folder = tmp_path_factory.mktemp("clean")
    shutil.copytree(EXAMPLES, folder / "examples")
    run(sys.executable, "-m", "venv", folder / "venv")
    pinned = ROOT / "scripts" / "torch-requirements.txt"
    run(folder / "venv/bin/pip", "install", "--no-compile", "torch", "--constraint", pinned, limit=LONG)
    yield folder
    shutil.rmtree(folder)


def install_and_train(folder, package, **variables):
    programs = folder / "venv" / "bin"
    variables |= {"PATH": f"{programs}:/usr/bin:/bin", "TORCH_EXTENSIONS_DIR": str(folder / "cache")}
    run(programs / "pip", "install", "--force-reinstall", package, cwd=folder, limit=LONG)
    command = (programs / "tutti", "run", "-n", 2, "python", "examples/ddp.py")
    output = run(*command, cwd=folder, env=variables, limit=LONG)
    assert "DDP on tutti" in output
    return output


@pytest.fixture(scope="module")
def wheel():
    return Path(run(ROOT / "scripts" / "wheel", limit=LONG).splitlines()[-1])


@pytest.mark.parametrize(("python", "numpy"), [("3.10", "numpy==1.22.0"), ("3.14", "numpy")])
def test_one_wheel_serves_each_python_without_pytorch(wheel, python, numpy, tmp_path):
    channel = ("--override-channels", "--channel", "conda-forge")
    create = (ROOT / "scripts" / "micromamba", "create", "--quiet", "--yes", *channel)
    run(*create, "--prefix", tmp_path / "new", f"python={python}", "python-gil", "pip", limit=LONG)
    programs = tmp_path / "new" / "bin"
    run(programs / "pip", "install", wheel, numpy, limit=LONG)
    for name, expected in (("first.py", "rank 2 has [3 3]"), ("tour.py", "all results are right")):
        shutil.copy(EXAMPLES.with_name("python") / name, tmp_path)
        variables = {"PATH": f"{programs}:/usr/bin:/bin"}
        assert expected in run(
            programs / "tutti", "run", "-n", 3, "python", name, cwd=tmp_path, env=variables
        )


def test_the_wheel_needs_no_compiler_and_fits_old_systems(wheel, clean):
    assert "-py3-none-manylinux_2_28_" in wheel.name
    assert "compiling" not in install_and_train(clean, wheel, CXX="absent")
    (package,) = clean.glob("venv/lib/*/site-packages/tutti")
    needed = run("ldd", package / "bin" / "tutti")
    outside = {
        line.split(".")[0].strip() for line in needed.splitlines() if "=>" in line and str(clean) not in line
    }
    assert outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libz", "libstdc++", "libgcc_s"}, (
        needed
    )


def test_installing_from_git_compiles_the_backend_once(clean):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    assert install_and_train(clean, f"git+file://{ROOT}").count("compiling the backend") == 1


def test_the_oldest_pytorch(tmp_path):
    # It shares the GPU libraries of the current one, which it must load but never calls.
    run(
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        tmp_path,
        f"torch=={OLDEST_TORCH}",
        limit=LONG,
    )
    (tmp_path / "nvidia").symlink_to(Path(sysconfig.get_path("platlib"), "nvidia"))
    variables = {"PYTHONPATH": str(tmp_path), "FULL_TESTS": ""}
    assert f"shim-torch{OLDEST_TORCH}-" in run("python", "-m", "tutti.torch.build", env=variables, limit=LONG)
    names = ("operations", "dtypes", "callbacks", "failures", "training", "starting", "absence")
    tests = [f"tests/torch/test_{name}.py" for name in names]
    run("pytest", "-q", *tests, cwd=ROOT, env=variables, limit=LONG)
    shutil.rmtree(tmp_path)
