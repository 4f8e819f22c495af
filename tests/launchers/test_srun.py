"""Real jobs under Slurm."""

import contextlib
import unittest
from concurrent.futures import ThreadPoolExecutor

import slurm
from members import BY_PORT, BY_STORE, HERE, MEMBER, ON_THIS_HOST, Case, full_only, mpis

WAYS = {"none": BY_PORT, "pmi2": BY_STORE, "pmix": BY_STORE}
WITHOUT_RANK_2 = ("sh", "-c", f'[ "$SLURM_PROCID" = 2 ] && sleep 6 || exec {MEMBER} try')


class Srun(Case):
    @classmethod
    def setUpClass(cls):
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.cluster = stack.enter_context(slurm.cluster())

    def tearDown(self):
        self.assertIsNone(self.cluster.controller.poll(), (self.cluster.folder / "log").read_text()[-1500:])

    def srun(self, plugin, nodes, ranks, *program, **options):
        return self.cluster.run("srun", f"--mpi={plugin}", f"-N{nodes}", f"-n{ranks}", *program, **options)

    def batch(self, line, *starter):
        """Runs the line as the script of a job of four tasks."""
        files = {name: self.cluster.folder / f"{self.id()}.{name}" for name in ("output", "error")}
        options = [f"--{name}={path}" for name, path in files.items()]
        job = self.cluster.run(*starter, "sbatch", "--wait", "-N2", "-n4", *options, "--wrap", line)
        self.assertEqual(job.returncode, 0, job.stderr + files["error"].read_text())
        job.stdout, job.stderr = (path.read_text() for path in files.values())
        return job

    def test_one_node(self):
        for plugin in WAYS:
            with self.subTest(plugin):
                self.assert_summed(self.srun(plugin, 1, 3, MEMBER, "join", "join"), 3, ON_THIS_HOST, joins=2)

    def test_two_nodes(self):
        for plugin, way in WAYS.items():
            with self.subTest(plugin):
                self.assert_summed(self.srun(plugin, 2, 3, MEMBER, "join", "fork", "join"), 3, way, joins=2)

    def test_without_a_store_the_nodes_need_one_home_or_one_key(self):
        def apart(plugin, **settings):
            # When -K ends a step, srun drops the output that is still on its way.
            errors = self.cluster.folder / "errors"
            errors.write_text("")
            own_home = f"XDG_CONFIG_HOME={self.cluster.folder}/home-$SLURM_NODEID"
            line = f"{own_home} exec {MEMBER} join 2>>{errors}"
            job = self.srun(plugin, 2, 2, "-K", "sh", "-c", line, settings=settings)
            job.stderr += errors.read_text()
            return job

        self.assert_refused(apart("none"), "give every rank the same TUTTI_JOB_KEY")
        self.assert_summed(apart("none", TUTTI_JOB_KEY="secret"), 2, BY_PORT)
        self.assert_summed(apart("pmi2"), 2, BY_STORE)

    def test_two_jobs_share_the_nodes(self):
        # Each job's last rank waits until the other job's rank 0 has started, so their start-ups overlap.
        def job(nodes, ranks, other):
            mark = f"{self.cluster.folder}/started-{nodes}"
            line = f"""case $SLURM_PROCID in
                0) touch {mark}-{ranks} ;;
                {ranks - 1}) until [ -e {mark}-{other} ]; do sleep 0.05; done; sleep 0.3 ;;
            esac; exec {MEMBER} join"""
            hosts = ",".join(self.cluster.nodes[:nodes])
            settings = {"TUTTI_PORT_RANGE": "21000-21015"}
            return self.srun("none", nodes, ranks, "-w", hosts, "sh", "-c", line, settings=settings)

        for nodes, way in ((1, ON_THIS_HOST), (2, BY_PORT)):
            with self.subTest(nodes=nodes), ThreadPoolExecutor() as pool:
                jobs = {ranks: pool.submit(job, nodes, ranks, 5 - ranks) for ranks in (2, 3)}
                for ranks, done in jobs.items():
                    self.assert_summed(done.result(), ranks, way)

    def test_a_lone_process_in_a_batch_script_is_a_job_of_one(self):
        self.assert_summed(self.batch(f"WORLD_SIZE=4 {MEMBER} join"), 1)

    @full_only
    def test_a_batch_script_that_a_step_submitted(self):
        first_only = ("sh", "-c", '[ "$SLURM_PROCID" != 0 ] || exec "$@"', "sh")
        self.assert_summed(self.batch(f"{MEMBER} join", "srun", "-n2", *first_only), 1)

    @full_only
    def test_steps_of_a_batch_script(self):
        self.assert_summed(self.batch(f"srun {MEMBER} join; srun {MEMBER} join"), 4, BY_PORT, joins=2)

    def test_tutti_run_inside(self):
        self.assert_summed(self.srun("pmi2", 2, 2, mpis.TUTTI, "run", "-n", 3, MEMBER, "join"), 3, joins=2)

    @full_only
    def test_mpirun_inside_and_outside(self):
        mpirun, environment = mpis.DEBIAN_OPEN_MPI.launcher(3)
        mpirun += ["--allow-run-as-root", "--mca", "ras", "^slurm", "--mca", "plm", "isolated"]
        self.assert_summed(self.srun("none", 1, 1, *mpirun, MEMBER, "join"), 3, ON_THIS_HOST)
        inner = ("srun", "-N2", "-n2", MEMBER, "join")
        self.assert_summed(
            self.cluster.run(*mpirun, *inner, settings=environment | self.cluster.environment),
            2,
            BY_PORT,
            joins=3,
        )

    @full_only
    def test_a_missing_rank(self):
        verdicts = dict.fromkeys(WAYS, "rank 2 did not join") | {"pmix": "the launcher's barrier within 3"}
        for plugin, verdict in verdicts.items():
            with self.subTest(plugin):
                job = self.srun(plugin, 2, 3, *WITHOUT_RANK_2, settings={"TUTTI_TIMEOUT": "3"})
                self.assert_refused(job, verdict)

    @full_only
    def test_beside_mpi(self):
        fabrics = {
            "MPIR_CVAR_CH4_NETMOD": "ofi",
            "FI_PROVIDER": "tcp",
            "FI_TCP_IFACE": "wire",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
        }
        for mpi in (mpis.MPICH, mpis.DEBIAN_OPEN_MPI, mpis.OPEN_MPI):
            plugin = "pmi2" if mpi is mpis.MPICH else "pmix"
            program = mpi.compile(HERE / "mpi_member.cpp", "-ltutti")
            for steps in ("join init sum join finalize", "init join sum join finalize"):
                with self.subTest(mpi.name, steps=steps):
                    job = self.srun(plugin, 2, 2, program, *steps.split(), settings=fabrics)
                    self.assert_summed(job, 2, joins=2, mpi_sums=1)


if __name__ == "__main__":
    unittest.main()
