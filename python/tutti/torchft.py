"""A process group for torchft's Manager."""

from datetime import timedelta
from typing import Any

from torchft.process_group import ProcessGroupWrapper

from tutti.torch import make_group


class ProcessGroupTutti(ProcessGroupWrapper):  # type: ignore[misc]
    """Replicas that stay in the quorum keep their connections. `settings` are tutti's."""

    def __init__(self, timeout: timedelta = timedelta(seconds=60), settings: str = "") -> None:
        super().__init__(timeout)
        self._settings = settings
        self._latest: Any = None

    def abort(self, errored: bool = True) -> None:
        # torchft also aborts a healthy group before each new quorum. Slower replicas may still be finishing
        # their last call then, and must not lose it.
        if errored:
            super().abort()
        self._pg = None

    def shutdown(self) -> None:
        super().shutdown()
        self._latest = None

    def _create_pg(self, store: Any, rank: int, world_size: int) -> Any:
        self._latest = make_group(
            store, rank, world_size, timeout=self._timeout, settings=self._settings, replaces=self._latest
        )
        return self._latest

    def getBackendName(self) -> str:
        return "torchft-tutti"
