"""JAX's CPU collectives on tutti."""

from pathlib import Path

from jobs import free_port, full_only, run, script
from ranks import EXAMPLES, calls_in

RANK = Path(__file__).with_name("jax_rank.py")


def check(size, *names, **variables):
    output = run("tutti", "run", "-n", size, "python", RANK, *names, env=variables)
    assert output.count("has passed") == size
    return output


def test_the_example(tmp_path):
    report = tmp_path / "report.json"
    output = run(
        "tutti", "run", "-n", 2, "python", EXAMPLES / "with_jax.py", env={"TUTTI_REPORT_FILE": str(report)}
    )
    assert output.count("has learnt [1.0, 2.0, 3.0, 4.0]") == 2
    assert calls_in(report, "allreduce") >= 40


def test_every_collective_and_a_mismatch():
    check(3, "collectives", "arrays", "mismatch")


def test_processes_that_jax_numbers_itself():
    check(2, "sums", COORDINATOR=f"127.0.0.1:{free_port()}", IMPORTS_JAX_FIRST="1")


@full_only
def test_groups_of_devices():
    check(4, "meshes", "half_new_groups")
    output = check(4, "sums", "meshes", "half_new_groups_before_old_ones", TUTTI_TIMEOUT="15s")
    assert "JAX is waiting to form a group" in output


def test_what_cannot_be_served_is_refused(tmp_path):
    late = script(tmp_path, "import jax, tutti.jax; jax.devices(); tutti.jax.enable()")
    assert "before JAX's first computation" in run("python", late, status=1)
    assert "gives JAX another library" in run(
        "python",
        "-c",
        "import tutti.jax; tutti.jax.enable()",
        env={"MPITRAMPOLINE_LIB": "other.so"},
        status=1,
    )
    output = run("tutti", "run", "-n", 2, "python", RANK, env={"JAX_NUM_CPU_DEVICES": "2"}, status=1)
    assert "one CPU device in each process, and this one has 2" in output
