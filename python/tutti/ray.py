"""tutti as a backend of ray.util.collective. Importing this module registers it, as "tutti"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import ray
from ray.experimental import internal_kv
from ray.util.collective.backend_registry import register_collective_backend
from ray.util.collective.collective_group.base_collective_group import BaseGroup

import tutti
from tutti._arrays import empty_like, rows_of


def register() -> None:
    """Call it in the driver and in each actor, or give it to Ray as `worker_process_setup_hook`.

    Using this name makes a process import the module, which is all that is needed.
    """


class _Store:
    """Ray's own, under a prefix for the group. Actors of different Ray jobs may share a namespace."""

    def __init__(self, group_name: str) -> None:
        self._prefix = f"{ray.get_runtime_context().namespace}/{group_name}/"
        self._written: set[str] = set()

    def set(self, key: str, value: bytes) -> None:
        internal_kv._internal_kv_put(self._prefix + key, value, overwrite=True, namespace="tutti")
        self._written.add(key)

    def get(self, key: str) -> bytes | None:
        value: bytes | None = internal_kv._internal_kv_get(self._prefix + key, namespace="tutti")
        return value

    def clear(self) -> None:
        for key in self._written:
            internal_kv._internal_kv_del(self._prefix + key, namespace="tutti")


class TuttiGroup(BaseGroup):  # type: ignore[misc]
    """Ray wraps each array in a list of one."""

    def __init__(self, world_size: int, rank: int, group_name: str) -> None:
        super().__init__(world_size, rank, group_name)
        store = _Store(group_name)
        self.communicator = tutti.join_store(store, rank, world_size)
        # Afterwards no rank reads the store.
        self.communicator.barrier()
        store.clear()

    @classmethod
    def backend(cls) -> str:
        return "TUTTI"

    @classmethod
    def check_backend_availability(cls) -> bool:
        return True

    def destroy_group(self) -> None:
        self.communicator.close()

    def allreduce(self, arrays: Sequence[Any], options: Any) -> None:
        self.communicator.allreduce(arrays[0], _operator(options))

    def reduce(self, arrays: Sequence[Any], options: Any) -> None:
        self.communicator.reduce(arrays[0], options.root_rank, _operator(options))

    def broadcast(self, arrays: Sequence[Any], options: Any) -> None:
        self.communicator.broadcast(arrays[0], options.root_rank)

    def allgather(self, lists: Sequence[Sequence[Any]], arrays: Sequence[Any], options: Any) -> None:
        whole = self.communicator.allgather(arrays[0])
        for block, part in zip(lists[0], self._blocks(whole, lists[0], arrays[0]), strict=True):
            _values(block)[...] = part

    def reducescatter(self, arrays: Sequence[Any], lists: Sequence[Sequence[Any]], options: Any) -> None:
        whole = empty_like(arrays[0], rows_of(arrays[0]) * self.world_size)
        for block, part in zip(lists[0], self._blocks(whole, lists[0], arrays[0]), strict=True):
            part[...] = _values(block)
        self.communicator.reduce_scatter(whole, _operator(options), arrays[0])

    def send(self, arrays: Sequence[Any], options: Any) -> None:
        self.communicator.send(arrays[0], options.dst_rank)

    def recv(self, arrays: Sequence[Any], options: Any) -> None:
        self.communicator.receive(arrays[0], options.src_rank)

    def barrier(self, options: Any = None) -> None:
        self.communicator.barrier()

    def _blocks(self, whole: Any, blocks: Sequence[Any], model: Any) -> list[Any]:
        """Views of `whole` that match the blocks. Assignment would convert or repeat any that differ."""
        if any((block.shape, block.dtype) != (model.shape, model.dtype) for block in blocks):
            raise tutti.ArgumentError(
                "each array of the list must have the shape and dtype of the single one"
            )
        rows = whole.reshape(self.world_size, *model.shape)
        return [rows[rank, ...] for rank in range(self.world_size)]


def _values(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.detach()


def _operator(options: Any) -> str:
    return str(options.reduceOp.name.lower())


register_collective_backend("TUTTI", TuttiGroup)
