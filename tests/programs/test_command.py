"""`tutti mpi` becomes the program, with the preload added, and warns when that had no effect."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from catalogue import HERE, mpis

TUTTI_MPI = [str(mpis.TUTTI), "mpi"]
PRELOAD = mpis.BUILD.resolve() / "lib" / "libtutti_mpi.so"
WARNING = "tutti: warning: nothing was intercepted"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def tutti_mpi(*words, **variables):
    return mpis.run([*TUTTI_MPI, *words], os.environ | variables)


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def script(self, name, text):
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o755)
        return path

    def compiled(self, source, *flags):
        program = self.folder / "app"
        command = [*shlex.split(os.environ.get("CC", "cc")), "-xc", "-", "-o", program, *flags]
        if subprocess.run(command, input=source, text=True).returncode != 0 and flags:
            self.skipTest(f"the compiler lacks the libraries for {flags}")
        return program

    def assert_fails(self, job, status, message):
        self.assertEqual((job.returncode, job.stdout), (status, ""), job.stderr)
        self.assertEqual(len(job.stderr.splitlines()), 1, job.stderr)
        self.assertIn(message, job.stderr)


class Words(CommandTest):
    def test_all_after_the_program_are_its_own(self):
        words = ["--deterministic", "-h", "--", "", "a b", "[1,2]", "-np", "++"]
        for start in [], ["--"], ["--deterministic"]:
            job = tutti_mpi(*start, "printf", "%s\\n", *words)
            self.assertEqual(job.stdout.splitlines(), words)

    def test_a_malformed_line_says_what_to_type(self):
        self.assert_fails(tutti_mpi(), 2, "mpirun -n 8 tutti mpi ./app")
        self.assert_fails(tutti_mpi("-np", "2", "true"), 2, "mpirun -n 8 tutti mpi ./app")
        self.assert_fails(tutti_mpi("--fast", "true"), 2, 'unknown option "--fast"')
        for launcher in "mpirun", "srun", "mpiexec.hydra":
            job = tutti_mpi(f"/opt/bin/{launcher}", "-n", "2", "true")
            self.assert_fails(job, 2, f"{launcher} [OPTIONS] tutti mpi PROGRAM")

    def test_a_program_that_cannot_run(self):
        self.assert_fails(tutti_mpi("no-such-program"), 127, '"no-such-program": it is not on the PATH')
        self.assert_fails(tutti_mpi(self.script("a", "#!/no/such/shell\n")), 127, "interpreter")
        self.assert_fails(tutti_mpi(HERE / "one_barrier.c"), 126, "Permission denied")
        self.assert_fails(tutti_mpi(self.folder), 126, "Permission denied")


class Settings(CommandTest):
    def test_deterministic(self):
        show = ["printenv", "TUTTI_DETERMINISTIC"]
        self.assertEqual(tutti_mpi(*show).stdout, "")
        for given in "", "1", "true":
            self.assertEqual(tutti_mpi("--deterministic", *show, TUTTI_DETERMINISTIC=given).stdout, "true\n")
        job = tutti_mpi("--deterministic", *show, TUTTI_DETERMINISTIC="0")
        self.assert_fails(job, 2, "--deterministic contradicts TUTTI_DETERMINISTIC=0")

    def test_a_bad_one_stops_the_program_from_starting(self):
        self.assert_fails(tutti_mpi("echo", "ran", TUTTI_REPROT="1"), 1, "TUTTI_REPORT")
        self.assert_fails(tutti_mpi("echo", "ran", TUTTI_ALLREDUCE="rnig"), 1, "rnig")
        self.assertEqual(tutti_mpi("echo", "ran", TUTTI_ALLREDUCE="direct").stdout, "ran\n")


class Preload(CommandTest):
    def installed_in(self, name):
        prefix = self.folder / name
        for folder, file in ("bin", mpis.TUTTI), ("lib", PRELOAD):
            (prefix / folder).mkdir(parents=True)
            shutil.copy(file, prefix / folder)
        return prefix

    def test_it_goes_first_and_only_once(self):
        job = tutti_mpi(*TUTTI_MPI, "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6 libdl.so.2")
        self.assertEqual(job.stdout, f"{PRELOAD}:libm.so.6:libdl.so.2\n")
        self.assertEqual(job.stderr.count(WARNING), 1)

    def test_a_program_with_the_address_sanitizer_starts(self):
        program = self.compiled("int main(void) { return 7; }", "-fsanitize=address")
        # The sanitizers of g++ 12 cannot start where the kernel randomises addresses widely.
        job = tutti_mpi("setarch", "-R", program, ASAN_OPTIONS="detect_leaks=0:atexit=1")
        self.assertEqual(job.returncode, 7, job.stderr)
        self.assertIn("AddressSanitizer exit stats", job.stderr)

    def test_it_is_found_through_a_link_and_in_a_folder_with_a_space(self):
        for name in "plain", "my tools":
            prefix = self.installed_in(name)
            link = self.folder / f"link to {name}"
            link.symlink_to(prefix / "bin" / "tutti")
            job = mpis.run([link, "mpi", "sh", "-c", "cd /; cat /proc/self/maps"])
            self.assertIn(f"{prefix}/lib/libtutti_mpi.so", job.stdout)
            self.assertNotIn("ld.so", job.stderr)

    def test_a_colon_or_a_missing_library_is_named(self):
        prefix = self.installed_in("a:b")
        command = [prefix / "bin" / "tutti", "mpi", "echo", "ran"]
        self.assert_fails(mpis.run(command), 1, "a folder with no colon")
        (prefix / "lib" / PRELOAD.name).unlink()
        self.assert_fails(mpis.run(command), 1, f"{prefix}/lib/libtutti_mpi.so: No such file")


class Transparency(CommandTest):
    def start(self, script):
        """Returns once the script has printed a line."""
        job = subprocess.Popen([*TUTTI_MPI, "sh", "-c", script], start_new_session=True, **PIPES)
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        self.assertEqual(job.stdout.readline(), f"{job.pid}\n")
        return job

    def test_status_and_input(self):
        job = self.start("echo $$; read status; exit $status")
        job.communicate("42\n", timeout=60)
        self.assertEqual(job.returncode, 42)

    def test_death_by_a_signal_leaves_no_process(self):
        for number in signal.SIGTERM, signal.SIGKILL:
            job = self.start("echo $$; exec sleep 600")
            job.send_signal(number)
            # It returns once no process holds the pipes.
            job.communicate(timeout=60)
            self.assertEqual(job.returncode, -number)

    def test_a_signal_to_the_group_arrives_once(self):
        job = self.start("trap 'echo caught' USR1; echo $$; read line; read line; exit 0")
        os.killpg(job.pid, signal.SIGUSR1)
        self.assertEqual(job.stdout.readline(), "caught\n")
        output, errors = job.communicate(timeout=60)
        self.assertEqual((job.returncode, output), (0, ""))
        self.assertIn(WARNING, errors)

    def test_the_program_alone_holds_its_output(self):
        job = self.start("echo $$; exec >&-; read line")
        self.assertEqual(job.stdout.read(), "")
        self.assertIsNone(job.poll())

    def test_descriptors_and_signal_masks_are_those_of_a_direct_start(self):
        outer = 'trap "" HUP; exec 7</dev/null <&- "$@"'
        for show in ["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]:
            direct, through = (
                mpis.run(["sh", "-c", outer, "sh", *start, *show]) for start in ([], TUTTI_MPI)
            )
            self.assertEqual((through.returncode, through.stdout), (0, direct.stdout))

    def test_the_program_has_no_child(self):
        job = tutti_mpi(sys.executable, "-c", "import os; os.waitpid(-1, os.WNOHANG)")
        self.assertIn("ChildProcessError", job.stderr)


class Warnings(CommandTest):
    def assert_warns_once(self, job, cause):
        self.assertEqual(job.returncode, 0, job.stderr)
        warnings = [line for line in job.stderr.splitlines() if WARNING in line]
        self.assertEqual(len(warnings), 1, job.stderr)
        self.assertIn(cause, warnings[0])

    def test_no_mpi(self):
        self.assert_warns_once(tutti_mpi("true"), '"true" never started MPI')

    def test_a_static_program(self):
        self.compiled("int main(void) { return 0; }", "-static")
        self.assert_warns_once(tutti_mpi("app", PATH=f"/nowhere:{self.folder}"), '"app" is linked statically')

    def test_a_static_mpi(self):
        program = self.compiled("int MPI_Init(void) { return 0; } int main(void) { return MPI_Init(); }")
        self.assert_warns_once(tutti_mpi(program), "holds its own MPI_Init")

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file away")
    def test_a_set_group_id_program(self):
        program = self.compiled("int main(void) { return 0; }")
        os.chown(program, -1, os.getgid() + 1)
        program.chmod(0o2755)
        self.assert_warns_once(tutti_mpi(program), "the loader ignores LD_PRELOAD")

    def test_only_rank_0_warns(self):
        for name in "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID":
            self.assert_warns_once(tutti_mpi("true", **{name: "0"}), "on rank 0")
            self.assertEqual(tutti_mpi("true", **{name: "1"}).stderr, "")
        self.assertEqual(tutti_mpi("true", SLURM_PROCID="0", PMI_RANK="1").stderr, "")

    def test_under_each_launcher(self):
        keeping = self.script("keeping", '#!/bin/sh\ncd /\n"$@"\nexit $?\n')
        resetting = self.script("resetting", '#!/bin/sh\nunset LD_PRELOAD\n"$@"\n')
        for mpi in mpis.ALL:
            with self.subTest(mpi=mpi.name):
                program = mpi.compile(HERE / "one_barrier.c")
                job = mpi.run(2, *TUTTI_MPI, keeping, program, "barrier")
                self.assertEqual(job.returncode, 0, job.stderr)
                self.assertNotIn("tutti", job.stderr)
                self.assert_warns_once(mpi.run(2, *TUTTI_MPI, program), "made no collective call")
                self.assert_warns_once(
                    mpi.run(2, *TUTTI_MPI, resetting, program, "barrier"), "resets LD_PRELOAD"
                )


if __name__ == "__main__":
    unittest.main()
