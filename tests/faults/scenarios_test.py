"""Everyday faults on one host, on each transport; and what `tutti doctor` makes of a job that hangs."""

import os
import signal
import subprocess
import time
import unittest

from cases import LIBRARY, TUTTI, Case
from faults import FAULTY_RANK, OTHERS, SCENARIOS, SIZE
from scripted_job import ScriptedJob

EXPECTED = {
    "killed": ["needs {who}, which has died or exited"],
    "exits early": ["needs {who}, which has (died or exited|left the job)"],
    "stopped": ["{who} is stopped", r"last call was call 1 on world/copy1 \(allreduce 1000 x float32 sum\)"],
    "other collective": ["call 2 on world", "allreduce 1000", "rank 2 broadcast 1000"],
    "other root": ["call 2 on world", "rank 2 broadcast 1000 x float32 root 2", "root 0"],
    "other count": ["allreduce 1000 x float32 sum", "rank 2 allreduce 600 x float32 sum"],
    "other type": ["allreduce 1000 x float32 sum", "rank 2 allreduce 1000 x int32 sum"],
    "other operator": ["allreduce 1000 x float32 sum", "rank 2 allreduce 1000 x float32 max"],
}


class Scenarios(Case):
    def run_case(self, scenario, transport):
        call, action = SCENARIOS[scenario]
        with ScriptedJob(LIBRARY, SIZE, transport, 3 if scenario == "stopped" else 600) as job:
            faulty = job.ranks[FAULTY_RANK]
            job.send([FAULTY_RANK], action) if isinstance(action, str) else faulty.send_signal(action)
            job.send(OTHERS, call)
            who = rf"rank 2 \([^ ]+, pid {faulty.pid}\)"
            self.assert_errors(job, OTHERS, *(pattern.format(who=who) for pattern in EXPECTED[scenario]))
            if scenario.startswith("other"):
                self.assert_errors(job, [FAULTY_RANK], *EXPECTED[scenario])
            survivors = range(SIZE) if scenario.startswith("other") else OTHERS
            self.assert_sums(job, survivors, "shrink; allreduce")

    def test_each_is_named_and_the_survivors_carry_on(self):
        self.side_by_side(self.run_case, [(s, t) for s in EXPECTED for t in ("shm", "tcp", "ofi")])

    def test_a_late_rank_is_no_fault(self):
        def wait(transport):
            with ScriptedJob(LIBRARY, SIZE, transport) as job:
                job.send(OTHERS, "allreduce")
                time.sleep(3)
                job.send([FAULTY_RANK], "allreduce")
                self.assertEqual([answer.result for answer in job.answers(range(SIZE))], [SIZE] * SIZE)

        self.side_by_side(wait, [("shm",), ("tcp",), ("ofi",)])


class Doctor(Case):
    def test_it_names_a_late_rank_and_leaves_the_job_alone(self):
        with ScriptedJob(LIBRARY, SIZE) as job:
            self.doctor_says("No running rank has been waiting", job.ranks[0].pid)
            job.send(OTHERS, "allreduce 7")
            output = self.doctor_says("Held up: ranks 0-1, 3, by rank 2", job.ranks[3].pid)
            self.assertIn(f"pid {job.ranks[FAULTY_RANK].pid}), which is late", output)
            self.assertRegex(
                output, r"ranks 0-1, 3: waiting\n(.+\n)* +done +call 1 .*\n +not done +call 2 .* 7 x"
            )
            job.send([FAULTY_RANK], "allreduce 7")
            self.assertEqual([answer.result for answer in job.answers(range(SIZE))], [SIZE] * SIZE)

    def test_it_sees_a_shrinking(self):
        with ScriptedJob(LIBRARY, SIZE) as job:
            job.send(OTHERS, "shrink")
            output = self.doctor_says("Held up: ranks 0-1, 3, by rank 2", job.ranks[0].pid)
            self.assertIn("waits in the shrinking of world/copy1 for rank 2", output)

    def test_the_rank_that_it_is_given_may_be_stopped(self):
        with ScriptedJob(LIBRARY, SIZE, "tcp") as job:
            faulty = job.ranks[FAULTY_RANK]
            faulty.send_signal(signal.SIGSTOP)
            job.send(OTHERS, "allreduce")
            output = self.doctor_says("Held up: ranks 0-1, 3, by rank 2", faulty.pid)
            self.assertRegex(output, rf"pid {faulty.pid}\): stopped\n(.+\n)* +done +call 1 on world/copy1")
            self.assertIn("which is stopped", output)
            listing = self.doctor_says(f"rank 2: pid {faulty.pid} ")
            self.assertRegex(listing, rf"pid {faulty.pid} .*, stopped")
            self.assertRegex(listing, rf"rank 0: pid {job.ranks[0].pid} .*, waiting for")

    def test_it_refuses_what_is_no_rank(self):
        for word, message in ((os.getpid(), "is no rank"), (2**22 + 1, "none on this host"), ("abc", "abc")):
            result = subprocess.run([TUTTI, "doctor", str(word)], capture_output=True, text=True)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)

    @unittest.skipUnless(os.geteuid() == 0, "only root can act as another user")
    def test_it_shows_another_user_nothing(self):
        with ScriptedJob(LIBRARY, 2) as job:
            result = subprocess.run(
                [TUTTI, "doctor", str(job.ranks[0].pid)], capture_output=True, text=True, user=65534
            )
            if "error while loading" in result.stderr:
                self.skipTest("another user cannot read the build folder")
            self.assertEqual(result.stdout, "")
            self.assertIn("owner", result.stderr)


if __name__ == "__main__":
    unittest.main(verbosity=2)
