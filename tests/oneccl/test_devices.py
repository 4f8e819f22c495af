"""oneCCL's interface and all benchmarks on device buffers: SYCL's CPU device, and a simulated CUDA driver."""

import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

import root
from test_benchmarks import BIN, ON_TWO, Case, run

# isort: split
import mpis


def environment_with(variable):
    """None if the build found no such device."""
    entries = os.environ.get(variable, "").split("|")
    return root.PLAIN | dict(entry.split("=", 1) for entry in entries) if entries[0] else None


ICPX = os.environ.get("SYCL_COMPILER")
SYCL = environment_with("SYCL_ENVIRONMENT")
CUDA = environment_with("CUDA_ENVIRONMENT")
if CUDA:
    del CUDA["CUDA_VISIBLE_DEVICES"]
needs_sycl = unittest.skipUnless(SYCL, "the build found no icpx")
needs_cuda = unittest.skipUnless(CUDA, "the build found no nvcc")
BRIEFLY = "-i 2 -w 1 -c all -y 1,70000"


class Devices(Case):
    def checked(self, line, environment, **expected):
        job = run(f"{line} {BRIEFLY}", environment=environment)
        self.assertEqual(len(self.rows(job)), 2)
        self.assertLessEqual(expected.items(), self.options(job).items())
        return job

    def bench(self, line, environment):
        command = [mpis.TUTTI, "bench", *line.split(), "--sizes", "0,8,300K", "--time", 0, "--format", "json"]
        report = json.loads(root.succeed(command, environment))
        self.assertEqual(len(report["results"]), 3)
        return report

    def doctor(self, environment):
        return mpis.run([mpis.TUTTI, "doctor"], environment).stdout


@needs_cuda
class Cuda(Devices):
    def test_a_gpu_is_the_default(self):
        for program, backend in ("ccl_latency", "gpu"), ("benchmark", "sycl"):
            job = self.checked(program, CUDA, backend=backend)
            self.assertRegex(self.options(job)["device"], r".+ \(cuda\)")
            self.assertEqual(job.stderr, "")
        self.assertNotIn("device", self.options(self.checked("ccl_latency -b cpu", CUDA, backend="cpu")))

    def test_messages(self):
        for line in "ccl_latency -s 0 -e 1", "ccl_bw -m 3", "ccl_bw -m 3 -s 0 -p 1":
            with self.subTest(line):
                self.checked(f"{line} -b gpu", CUDA, backend="gpu")

    def test_collectives(self):
        for flags in "-n 2", "-q 1 -p 0 -u shared":
            with self.subTest(flags):
                self.checked(f"benchmark --backend sycl --sycl_dev_type gpu -l all {flags}", CUDA)

    def test_tutti_bench(self):
        for line in (
            "allreduce -n 3 --fuse 2",
            "alltoallv --mode persistent",
            "pingpong",
            "bandwidth --window 3",
        ):
            with self.subTest(line):
                report = self.bench(f"{line} --memory cuda", CUDA)
                self.assertEqual(report["memory"], "cuda")
        self.assertIn(f"cuda memory    serves {report['device']}\n", self.doctor(CUDA))

    def test_buffers_are_refused(self):
        job = run("benchmark -m buf", (), CUDA)
        self.assertEqual(job.returncode, 2)
        self.assertIn("--sycl_mem_type buf: a sycl::buffer is not served", job.stderr)


@needs_sycl
class Sycl(Devices):
    def test_the_cpu_device_stands_in_when_a_gpu_is_asked_for(self):
        for line in "ccl_latency -e 0", "ccl_bw -e 1 -m 3 -s 0":
            job = self.checked(f"{line} -b gpu", SYCL, backend="gpu")
            self.assertRegex(self.options(job)["device"], r".+ \(sycl\)")
            self.assertEqual(job.stderr.count("found no GPU, so the buffers are on SYCL's CPU device"), 1)
        self.assertEqual(self.checked("ccl_latency", SYCL, backend="cpu").stderr, "")

    def test_collectives(self):
        for flags in "-n 2", "-q 1 -p 0 -u shared -e out_order":
            with self.subTest(flags):
                self.assertEqual(self.checked(f"benchmark -b sycl -a cpu -l all {flags}", SYCL).stderr, "")

    def test_the_check_reads_the_device(self):
        """The host can reach this device's memory, and so can corrupt it."""
        preload = f"LD_PRELOAD={mpis.BUILD / 'lib/liboneccl_fault_injector.so'}"
        job = run("ccl_latency -b gpu -c all -y 1000", (*ON_TWO, "env", preload, "CORRUPT=1,1000,2"), SYCL)
        self.assertRegex(job.stdout, "FAILED: on rank 1 in message 1 of iteration 2.* element 999")

    def test_tutti_bench(self):
        report = self.bench("reduce_scatter --in-place --mode nonblocking --memory sycl", SYCL)
        self.assertEqual(report["memory"], "sycl")
        self.assertIn(f"sycl memory    serves {report['device']}\n", self.doctor(SYCL))


@needs_sycl
class Programs(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_the_interface(self):
        program, library = self.folder / "queues", mpis.BUILD / "lib"
        command = [
            ICPX,
            "-std=c++20",
            "-fsycl",
            "-O0",
            "-Wall",
            "-Wextra",
            "-Werror",
            root.HERE / "queues.sycl.cpp",
        ]
        command += [f"-I{mpis.ROOT}/adapters/oneccl/include", f"-L{library}", "-lccl", "-o", program]
        root.succeed([*command, f"-Wl,-rpath,{library},--allow-shlib-undefined"], SYCL, timeout=600)
        job = mpis.run([*ON_TWO[:3], 3, program], SYCL)
        self.assertEqual((job.returncode, job.stderr, job.stdout.count("passed:")), (0, "", 32), job.stdout)

    @unittest.skipUnless(mpis.FULL, "it runs with FULL_TESTS=1")
    def test_the_examples(self):
        prefix, build = self.folder / "prefix", self.folder / "build"
        root.install(prefix)
        environment = root.sourced(prefix, "--ccl-configuration=cpu_gpu_dpcpp")
        environment["LD_LIBRARY_PATH"] += ":" + SYCL["LD_LIBRARY_PATH"]
        options = ["-G", "Ninja", f"-DCMAKE_CXX_COMPILER={ICPX}", "-DCOMPUTE_BACKEND=dpcpp"]
        examples = prefix / "lib/tutti/oneccl/share/doc/ccl/examples"
        root.succeed([root.CMAKE, "-S", examples, "-B", build, *options], environment)
        root.succeed([root.CMAKE, "--build", build, "--target", "install"], environment, timeout=600)

        def on_two(name, *words):
            command = [prefix / "bin/tutti", "run", "-n", 2, build / "_install/examples" / name, *words]
            return sorted(root.succeed(command, environment).splitlines())

        self.assertEqual(on_two("sycl/allreduce_usm"), ["rank 0 has 30", "rank 1 has 30"])
        self.assertEqual(on_two("sycl/ring_usm"), ["rank 0 has heard from 1", "rank 1 has heard from 0"])
        self.assertIn("# All done", on_two("benchmark/benchmark", "-b", "sycl", "-a", "cpu", "-y", 1))


class WithoutModules(Devices):
    def test_errors_name_what_is_lacking(self):
        with tempfile.TemporaryDirectory() as folder:
            # Modules are sought beside the library.
            shutil.copy(mpis.BUILD / "lib/libtutti.so.0", folder)
            environment = root.PLAIN | {"LD_LIBRARY_PATH": folder}
            for command, cause in (
                ([BIN / "ccl_bw", "-b", "gpu"], r"(?s)found no device.*without CUDA.*without SYCL"),
                ([BIN / "benchmark", "-b", "sycl", "-a", "gpu"], "found no GPU; --sycl_dev_type cpu takes"),
                ([mpis.TUTTI, "bench", "allreduce", "--memory", "cuda"], "built without CUDA"),
            ):
                with self.subTest(cause):
                    job = mpis.run([*ON_TWO, *command], environment)
                    self.assertEqual(job.returncode, 1)
                    self.assertRegex(job.stderr, cause)
            self.assertRegex(self.doctor(environment), "ok +sycl memory +not available: .*built without SYCL")


if __name__ == "__main__":
    unittest.main()
