"""lib/tutti/oneccl serves as a CCL_ROOT, from a prefix that has been moved."""

import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

import root

# isort: split
import mpis

SUMMED = ["rank 0 has 3", "rank 1 has 3"]


class Root(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        root.install(cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved away")
        cls.ccl = cls.prefix / "lib/tutti/oneccl"
        cls.examples = cls.ccl / "share/doc/ccl/examples"

    def on_two(self, *program):
        return sorted(root.succeed([self.prefix / "bin/tutti", "run", "-n", 2, *program]).splitlines())

    def assert_measures(self, program):
        self.assertIn("# All done", self.on_two(program, "-y", 1, "-i", 1, "-w", 0))
        self.assertNotIn(str(mpis.BUILD), root.succeed(["ldd", program]))

    def test_the_installed_benchmarks(self):
        for name in "ccl_latency", "ccl_bw":
            self.assert_measures(self.prefix / "bin" / name)
        for name in "ccl_latency", "ccl_bw", "benchmark":
            self.assert_measures(self.ccl / "bin" / name)

    def test_the_examples(self):
        launcher, with_mpi = mpis.MPICH.launcher(2)
        environment = root.sourced(self.prefix, "--ccl-configuration=cpu") | {"MPICH_CXX": root.CXX}
        build = self.folder / "build"
        options = ["-G", "Ninja", f"-DMPI_HOME={mpis.peers.MPICH.prefix}"]
        root.succeed([root.CMAKE, "-S", self.examples, "-B", build, *options], environment)
        root.succeed([root.CMAKE, "--build", build, "--target", "install"], environment)

        built = build / "_install/examples"
        self.assertEqual(self.on_two(built / "cpu/allreduce"), SUMMED)
        self.assertEqual(
            self.on_two(built / "cpu/ring"), ["rank 0 has heard from 1", "rank 1 has heard from 0"]
        )
        output = root.succeed([*launcher, built / "cpu/with_mpi"], with_mpi | {"TUTTI_INTERFACE": "lo"})
        self.assertEqual(sorted(output.splitlines()), SUMMED)
        for name in "benchmark/benchmark", "pt2pt/ccl_latency", "pt2pt/ccl_bw":
            self.assert_measures(built / name)

    def test_the_examples_name_a_compiler_that_lacks_sycl(self):
        command = [root.CMAKE, "-S", self.examples, "-B", self.folder / "unfit", "-G", "Ninja"]
        job = mpis.run([*command, "-DCOMPUTE_BACKEND=dpcpp"], root.PLAIN)
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("COMPUTE_BACKEND=dpcpp needs a compiler that takes -fsycl", job.stderr)

    def test_horovods_paths_with_the_old_string(self):
        environment = root.sourced(self.prefix, "--ccl-configuration=cpu_gpu_dpcpp")
        line = (
            f'{root.CXX} -std=c++14 -Wall -Wextra -Wpedantic -Werror -D_GLIBCXX_USE_CXX11_ABI=0 "$0" -o "$1" '
            '-I"$CCL_ROOT/include/$CCL_CONFIGURATION" "$CCL_ROOT/lib/$CCL_CONFIGURATION/libccl.so" '
            '-Wl,-rpath,"$CCL_ROOT/lib/$CCL_CONFIGURATION"'
        )
        variables = {name: environment[name] for name in ("CCL_ROOT", "CCL_CONFIGURATION")}
        program = self.folder / "old"
        root.succeed(["sh", "-c", line, self.examples / "cpu/allreduce.cpp", program], root.PLAIN | variables)
        self.assertEqual(self.on_two(program), SUMMED)

    def test_the_library_exports_only_its_interface_and_no_std_string(self):
        command = [os.environ.get("NM", "nm"), "-DC", "--defined-only", self.ccl / "lib/libccl.so.1"]
        names = [line.split(maxsplit=2)[2] for line in root.succeed(command).splitlines()]
        self.assertIn("ccl::group_start()", names)
        for name in names:
            self.assertRegex(name, r"^((typeinfo|typeinfo name|vtable) for )?ccl::")
            self.assertNotIn("cxx11", name)

    def test_pkg_config(self):
        flags = shlex.split(
            root.succeed(
                ["pkg-config", "--cflags", "--libs", "ccl"],
                root.sourced(self.prefix) | {"CPATH": "", "LIBRARY_PATH": ""},
            )
        )
        self.assertTrue(Path(flags[0].removeprefix("-I"), "oneapi/ccl.hpp").exists(), flags)
        self.assertTrue(Path(flags[1].removeprefix("-L"), "libccl.so").exists(), flags)

    def test_vars_sh(self):
        environment = root.sourced(self.prefix, "--ccl-bundled-mpi=no")
        self.assertEqual(
            [environment[name] for name in ("CCL_ROOT", "CCL_CONFIGURATION", "CCL_CONFIGURATION_PATH")],
            [str(self.ccl), "cpu", ""],
        )
        stand_in = Path(environment["PYTHONPATH"].split(":")[0], "oneccl_bindings_for_pytorch.py")
        self.assertTrue(stand_in.is_relative_to(self.ccl) and stand_in.exists(), stand_in)
        # tutti accepts what it sets.
        job = mpis.run(["benchmark", "-y", 1], environment)
        self.assertEqual((job.returncode, job.stderr), (0, ""))

        def shell(name, line, variables):
            command = [name, "-c", line, self.ccl / "env/vars.sh"]
            return subprocess.run(command, env=variables, capture_output=True, text=True)

        self.assertEqual(
            shell("sh", '. "$0" && echo "$PATH"', environment).stdout, environment["PATH"] + "\n"
        )
        refused = shell(
            "bash", 'source "$0" --ccl-configuration=gpu; echo "$? ${CCL_ROOT-unset}"', root.PLAIN
        )
        self.assertEqual(refused.stdout, "2 unset\n")
        self.assertIn('not "--ccl-configuration=gpu"', refused.stderr)


if __name__ == "__main__":
    unittest.main()
