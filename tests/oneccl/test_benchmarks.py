"""ccl_latency, ccl_bw and benchmark: their flags, defaults and output, and that their checks can fail."""

import csv
import re
import shlex
import tempfile
import unittest
from pathlib import Path

import root

# isort: split
import members
import mpis

BIN = mpis.BUILD / "bin"
ON_TWO = (mpis.TUTTI, "run", "-n", 2)
MESSAGES = ("ccl_latency", "ccl_bw")
MODES = ("", "-s 0", "-p 1", "-p 1 -s 0")


def run(line, launcher=ON_TWO, environment=root.PLAIN):
    program, *words = shlex.split(line)
    return mpis.run([*launcher, BIN / program, *words], environment)


def corrupted(line, rank, count, nth):
    preload = f"LD_PRELOAD={mpis.BUILD / 'lib/liboneccl_fault_injector.so'}"
    return run(line, (*ON_TWO, "env", preload, f"CORRUPT={rank},{count},{nth}"))


class Case(unittest.TestCase):
    def rows(self, job):
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        self.assertEqual((job.stdout.count("options:"), job.stdout.splitlines()[-1]), (1, "# All done"))
        lines = re.findall(r"(?m)^ +\d[\d. ]*$", job.stdout)
        return [[float(word) for word in line.split()] for line in lines]

    def column(self, line, number):
        return [row[number] for row in self.rows(run(line))]

    def options(self, job):
        return dict(re.findall(r"(?m)^  ([a-z_ ]+): *(.*)$", job.stdout))


class Messages(Case):
    def test_defaults_and_columns(self):
        for program, title, last in zip(
            MESSAGES, ("Latency", "Bandwidth"), ("#usec(latency)", "Mbytes/sec"), strict=True
        ):
            job = run(f"{program} -t 4")
            rows = self.rows(job)
            self.assertEqual([row[:3] for row in rows], [[4, 1, 16], [8, 2, 16], [16, 4, 16]])
            self.assertTrue(all(row[3] > 0 for row in rows), rows)
            self.assertIn(f"# Benchmarking: {title}\n# #processes: 2\n", job.stdout)
            self.assertIn(f"{'#bytes':>14}{'#elem_count':>18}{'#repetitions':>18}{last:>18}\n", job.stdout)
            self.assertRegex(job.stdout, r"(?m)^ {13}4 {17}1 {16}16[ \d]{15}\.\d\d$")
            expected = {"backend": "cpu", "warmup_iters": "16", "check": "last", "cache": "0", "wait": "1"}
            self.assertLessEqual(expected.items(), self.options(job).items())
        self.assertEqual(self.options(job)["window_size"], "64")

    def test_sizes(self):
        for flags, counts in (
            ("-f 3 -t 20", [3, 6, 12, 20]),
            ("-f 0 -t 2", [1, 2]),
            ("-f 9 -t 2", [9]),
            ("--elem_counts 7,3,7", [7, 3, 7]),
            ("-y 1,5,9 --min_elem_count=2 -t8", [5]),
            ("-f 16777216 -c off", [16777216, 33554432]),
        ):
            with self.subTest(flags):
                self.assertEqual(self.column(f"ccl_latency -i 1 -w 0 {flags}", 1), counts)

    def test_letter_case_makes_no_difference(self):
        for line in ("ccl_latency -c ALL -b CPU", "benchmark -l ALL -d Float32 -j OFF"):
            self.assertEqual(len(self.rows(run(f"{line} -i 1 -w 0 -y 2"))), 1)

    def test_each_mode_passes_its_check(self):
        for line in (f"{program} {mode}" for program in MESSAGES for mode in MODES):
            with self.subTest(line):
                self.assertEqual(self.column(f"{line} -c all -i 2 -w 1 -m 5 -y 1,1000,300000", 2), [2] * 3)

    def test_the_modes_are_real(self):
        """By the calls that rank 1 receives with, in 3 iterations of 5 messages."""
        for mode, uses in zip(MODES, ((15, 0, 0), (0, 15, 0), (0, 0, 1), (0, 0, 5)), strict=True):
            job = corrupted(f"ccl_bw {mode} -c off -i 2 -w 1 -m 5 -y 1000", 1, 1000, 1)
            self.assertEqual(len(self.rows(job)), 1)
            self.assertIn("blocking {}, started {}, prepared {}".format(*uses), job.stderr)


class Checks(Case):
    def assert_caught(self, job, where):
        self.assertNotEqual(job.returncode, 0)
        self.assertRegex(job.stdout, f"FAILED: on {where}.* element 999")
        self.assertNotIn("All done", job.stdout)

    def test_one_flipped_bit_in_a_message(self):
        for mode in MODES:
            with self.subTest(mode):
                flags = f"{mode} -i 2 -w 1 -m 5 -y 1000"
                self.assert_caught(
                    corrupted(f"ccl_latency {flags} -c all", 0, 1000, 2), "rank 0 in message 1 of iteration 2"
                )
                self.assert_caught(
                    corrupted(f"ccl_latency {flags}", 1, 1000, 4), "rank 1 in message 1 of iteration 4"
                )
                self.assert_caught(
                    corrupted(f"ccl_bw {flags} -c all", 1, 1000, 8), "rank 1 in message 3 of iteration 2"
                )
                self.assert_caught(
                    corrupted(f"ccl_bw {flags}", 1, 1000, 17), "rank 1 in message 2 of iteration 4"
                )

    def test_one_flipped_bit_in_a_collective(self):
        for flags, nth in ("-c all", 3), ("-c last -p 0", 7):
            with self.subTest(flags):
                job = corrupted(f"benchmark {flags} -n 2 -i 2 -w 1 -y 1000", 1, 1000, nth)
                self.assert_caught(job, "rank 1 in buffer 0 of allreduce")


class Collectives(Case):
    def test_defaults_and_columns(self):
        job = run("benchmark")
        rows = self.rows(job)
        self.assertEqual(
            [row[:3] for row in rows], [[4 * n, n, 16] for n in (0, 1, 2, 4, 8, 16, 32, 64, 128)]
        )
        self.assertTrue(all(len(row) == 7 and row[3] <= row[5] <= row[4] for row in rows), rows)
        self.assertIn("# Benchmarking: allreduce\n# #processes: 2\n", job.stdout)
        names = ("#bytes", "#elem_count", "#repetitions", "t_min[usec]", "t_max[usec]", "t_avg[usec]")
        self.assertIn("".join(name.rjust(14) for name in names) + "  stddev[%]\n", job.stdout)
        expected = {"backend": "host", "check": "last", "cache": "1", "inplace": "0", "datatypes": "float32"}
        self.assertLessEqual(expected.items(), self.options(job).items())

    def test_iterations_halve_from_256_kib(self):
        counts = "65535,65536,131072,1048576"
        self.assertEqual(self.column(f"benchmark -y {counts}", 2), [16, 8, 4, 1])
        self.assertEqual(self.column("benchmark -j off -i 3 -w 0 -y 131072", 2), [3])

    def test_auroras_line(self):
        line = (
            "--elem_counts 512,512,512 --coll allreduce -j off -i 1 -w 0 --backend host --sycl_dev_type host"
        )
        self.assertEqual(self.column(f"benchmark {line}", 0), [2048] * 3)

    def test_everything_on_three_ranks(self):
        for flags in "-d all -r all", "-q 1 -p 0 -n 2 -s 0":
            with self.subTest(flags):
                job = run(f"benchmark -l all {flags} -c all -i 1 -w 0 -y 0,2,1001", (*ON_TWO[:3], 3))
                if "numa_node" in job.stderr:
                    self.skipTest(f"this system has no memory policies: {job.stderr}")
                self.assertEqual(len(self.rows(job)), 3 * (32 if "all" in flags else 1))

    def test_csv(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "a b.csv")
            path.write_text("stale\n" * 100)
            job = run(f"benchmark -l allgather,reduce -d int64 -r max -n 3 -x on -y 5 -o '{path}'")
            heading, *lines = csv.reader(path.read_text().splitlines())
        self.assertEqual(
            ",".join(heading),
            "#ranks,collective,reduction,dtype,dtype_size,#elements/buffer,message_size,#buffers,#repetitions,"
            "t_min[usec],t_max[usec],t_avg[usec],stddev[%],wait_t_avg[usec]",
        )
        self.assertEqual(
            [",".join(line[:9]) for line in lines],
            ["2,allgather,,int64,8,5,40,3,16", "2,reduce,max,int64,8,5,40,3,16"],
        )
        for least, most, mean, deviation, waiting in (map(float, line[9:]) for line in lines):
            self.assertAlmostEqual(mean, (least + most) / 2, delta=mean / 1e4)
            self.assertAlmostEqual(deviation, 100 * (most - mean) / mean, delta=0.01)
            self.assertLess(waiting, mean)
        # The table has one row for both, and counts all buffers.
        [row] = self.rows(job)
        self.assertEqual((row[:3], len(row)), ([120, 15, 16], 8))
        self.assertAlmostEqual(row[5], sum(float(line[11]) for line in lines), delta=0.01 + row[5] / 1e4)


class Starting(Case):
    def test_bad_input_is_named(self):
        for line, cause in (
            ("ccl_bw -b host", "--backend.*cpu"),
            ("ccl_bw -y 4,0", "--elem_counts: .0. is not a number of elements from 1"),
            ("ccl_bw -y 4 -f 5", "no count within the minimum and maximum"),
            ("ccl_bw -t 99999999999999", "--max_elem_count"),
            ("ccl_bw -m 0", "--window"),
            ("ccl_bw -i", "--iters needs a value"),
            ("ccl_bw --itres 3", "unknown or ambiguous option .--itres"),
            ("ccl_bw 3", "is not an option"),
            ("ccl_bw", "needs 2 ranks, not 1"),
            ("benchmark -i 0", "--iters"),
            ("benchmark -l allreduce,gather", "--coll.*gather"),
            ("benchmark -d float128", "--dtype.*float128"),
            ("benchmark -s 1023", "--numa_node 1023"),
            ("benchmark -o /nonexistent/a.csv", "/nonexistent/a.csv"),
        ):
            with self.subTest(line):
                job = run(line, ())
                self.assertNotEqual(job.returncode, 0)
                self.assertRegex(job.stderr, cause)

    def test_help_lists_every_flag(self):
        for program, letters in ("ccl_bw", "biwpsftycmeh"), ("benchmark", "biwjnftycpqsldroxagmueh"):
            job = run(f"{program} --help", ())
            self.assertNotEqual(job.returncode, 0)
            self.assertCountEqual(re.findall(r"(?m)^  -(\w),--", job.stdout), letters)

    def under(self, launcher, environment):
        for program in (*MESSAGES, "benchmark"):
            job = run(f"{program} -i 2 -w 1 -y 1,1000", launcher, environment | {"TUTTI_LOG_LEVEL": "debug"})
            self.assertEqual([row[1] for row in self.rows(job)], [1, 1000])
        return re.findall("meets the others (.*)", job.stderr)

    def test_mpirun_on_one_host(self):
        launcher, environment = mpis.INTEL_MPI.launcher(2)
        launcher[0] = launcher[0].replace("bin/mpiexec", "bin/mpirun")
        self.assertEqual(self.under([*launcher, "-ppn", 2], environment), [members.ON_THIS_HOST] * 2)

    def test_mpirun_on_two_hosts(self):
        launcher, environment = mpis.MPICH.launcher(2)
        with members.two_hosts() as network, tempfile.TemporaryDirectory() as folder:
            shell = members.remote_shell(network, Path(folder))
            command = [*network.switch.enter(), Path(launcher[0]).with_name("mpirun"), "-n", 2, "-ppn", 1]
            command += ["-hosts", f"{network.address(0)},{network.address(1)}", "-launcher", "rsh"]
            command += ["-launcher-exec", shell, "-localhost", members.SWITCH_ADDRESS]
            self.assertEqual(self.under(command, environment), [members.BY_STORE] * 2)


if __name__ == "__main__":
    unittest.main()
