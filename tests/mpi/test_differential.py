"""Random calls give the same bytes through the preload as through the MPI beneath."""

import unittest

import mpis
from served import for_each_mpi

SEEDS = range(1, 6 if mpis.FULL else 2)
OPERATIONS = 16


class Differential:
    def play(self, ranks, calls, threads, types, **settings):
        # MPICH only spins, so it crawls when ranks outnumber cores.
        if self.mpi.name == "mpich" and ranks * threads > 2:
            calls //= 4
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.serve(ranks, "differential", seed * 10 + ranks, calls, threads, types, **settings)
                self.assertEqual(
                    len({size_class["operation"] for size_class in self.size_classes()}), OPERATIONS
                )

    @property
    def alike(self):
        # Intel MPI's own collectives corrupt memory with some of the derived datatypes.
        return "plain" if self.mpi is mpis.INTEL_MPI else "alike"

    def test_ranks_describe_their_data_in_their_own_ways(self):
        # The MPIs themselves can hang here, so none may get a call, not even one with an empty block.
        settings = {"tuner": "off", "allgatherv": "one_shot"}
        self.play(2, 2000, 1, "mixed", **settings)
        self.play(5 if self.mpi.name != "mpich" else 3, 1000, 1, "mixed", **settings)

    def test_direct_takes_turns_with_tutti(self):
        self.play(2, 2000, 1, self.alike, tuner="star", tuner_trials=1)
        tried = [
            one
            for size_class in self.size_classes()
            for one in size_class["candidates"]
            if one["algorithm"] == "direct"
        ]
        self.assertGreater(sum(one["calls"] for one in tried), 20)

    def test_threads_over_the_transport_mpi(self):
        # On Intel's processors, Intel MPI's shared-memory collectives hang in threads, also without tutti.
        self.variables = ["I_MPI_COLL_INTRANODE=pt2pt"]
        self.play(3, 1000, 2, self.alike, transport="mpi")


for_each_mpi(
    Differential, globals(), sample=[mpis.OPEN_MPI, mpis.INTEL_MPI], every=(*mpis.ALL, mpis.MPICH_ABI)
)

if __name__ == "__main__":
    unittest.main()
