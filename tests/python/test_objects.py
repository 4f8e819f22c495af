"""Calls on any Python object."""

import threading

import numpy as np
import pytest
import tutti
from ranks import on_ranks


def test_collectives():
    @on_ranks(3)
    def _(world):
        def value(rank):
            return {"rank": rank, "text": "é" * (100_000 * rank)}

        rank, every = world.rank, [value(rank) for rank in range(3)]
        assert world.broadcast_object(value(rank), root=2) == every[2]
        assert world.broadcast_object() is None
        assert world.allgather_object(value(rank)) == every
        assert world.gather_object(value(rank), root=1) == (every if rank == 1 else None)
        assert world.scatter_object(every if rank == 1 else None, root=1) == every[rank]
        assert world.alltoall_object([(rank, one) for one in every]) == [(i, every[rank]) for i in range(3)]
        assert world.allreduce_object([rank]) == [0, 1, 2]
        assert world.allreduce_object(rank, max) == 2


def test_when_one_rank_cannot_pickle_all_raise_and_go_on():
    @on_ranks(3)
    def _(world):
        own = threading.Lock() if world.rank == 1 else 0
        expected = (
            (TypeError, "cannot pickle") if world.rank == 1 else (ValueError, "rank 1 could not pickle")
        )
        for call in (
            lambda: world.broadcast_object(own, 1),
            lambda: world.allgather_object(own),
            lambda: world.gather_object(own),
            lambda: world.scatter_object([own] * 3, 1),
            lambda: world.alltoall_object([own] * 3),
        ):
            with pytest.raises(expected[0], match=expected[1]):
                call()
        with pytest.raises(ValueError, match="2 objects for 3 ranks" if world.rank == 0 else "rank 0"):
            world.scatter_object([1, 2])
        with pytest.raises(TypeError, match="not in a dict"):
            world.alltoall_object(dict.fromkeys(range(3)))
        with pytest.raises(TypeError, match="function of two objects"):
            world.allreduce_object(1, "sum")
        assert world.allreduce_object(1) == 3


def test_messages_from_several_threads_and_ranks_stay_whole():
    def letters(rank):
        return [(rank, "x" * 20_000 * number) for number in range(8)]

    @on_ranks(3)
    def _(world):
        if world.rank == 0:
            assert sorted(world.receive_object() for _ in range(16)) == letters(1) + letters(2)
            with pytest.raises(tutti.ArgumentError, match="not an object"):
                world.receive_object(1, tag=1)
            return
        threads = [threading.Thread(target=world.send_object, args=(one, 0)) for one in letters(world.rank)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if world.rank == 1:
            world.send(np.arange(2), 0, tag=1)
