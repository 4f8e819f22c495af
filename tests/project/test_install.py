"""Other projects can build against an installed prefix, and run under its launcher."""

import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

CONSUMER = Path(__file__).resolve().parent / "consumer"
CMAKE = os.environ["CMAKE"]
# The prefix must work without the search paths that built it.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("CMAKE_PREFIX_PATH", "DESTDIR", "LDFLAGS", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH")
}


def run(*command, **variables):
    done = subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True, text=True, timeout=280)
    if done.returncode != 0:
        raise AssertionError(f"{command} gave status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


class Install(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        run(CMAKE, "--install", os.environ["BUILD"], "--prefix", self.folder / "first")
        self.prefix = (self.folder / "first").rename(self.folder / "moved")

    def check_job(self, program):
        output = run(self.prefix / "bin/tutti", "run", "-n", "2", program)
        self.assertEqual(sorted(output.splitlines()), ["rank 0 has 3", "rank 1 has 3"])

    def test_a_cmake_project_in_cpp(self):
        build = self.folder / "build"
        run(CMAKE, "-G", "Ninja", "-S", CONSUMER, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run(CMAKE, "--build", build)
        self.check_job(build / "sum")

    def test_a_c_program_through_pkg_config(self):
        flags = run(
            "pkg-config", "--cflags", "--libs", "tutti", PKG_CONFIG_PATH=str(self.prefix / "lib/pkgconfig")
        )
        program = self.folder / "sum"
        strict = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror")
        run(os.environ["CC"], *strict, CONSUMER / "sum.c", "-o", program, *shlex.split(flags))
        self.check_job(program)

    def test_the_command_needs_nothing_from_the_build(self):
        self.assertNotIn(os.environ["BUILD"], run("ldd", self.prefix / "bin/tutti"))


if __name__ == "__main__":
    unittest.main()
