"""The backend of torch.distributed. The module _tutti_torch imports it once a program asks for tutti."""

from datetime import timedelta
from typing import Any


def make_group(
    store: Any,
    rank: int,
    size: int,
    *,
    timeout: timedelta = timedelta(minutes=30),
    settings: str = "",
    replaces: Any = None,
) -> Any:
    """A process group of `size` processes that meet in `store`. It needs no `init_process_group`.

    `replaces` is a group that this function has made before, and which ends now. Processes that were in it
    together keep their connections.
    """
    # Importing this package must stay cheap, since it may happen inside `import torch`.
    from tutti.torch import backend

    return backend.make_group(store, rank, size, timeout, settings, replaces)
