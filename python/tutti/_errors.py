"""tutti's statuses as exceptions."""

# By tutti_status.
_STATUSES = (
    *("success", "argument", "setting", "unsupported", "mismatch", "peer", "timeout", "aborted"),
    *("interrupted", "system", "internal", "forked"),
)


class Error(RuntimeError):
    """Any error of tutti's. `status` is its kind, such as "peer" for TUTTI_ERROR_PEER."""

    def __init__(self, message: str, status: str = "argument") -> None:
        super().__init__(message)
        self.status = status


class ArgumentError(Error, ValueError):
    """The call was refused. Its arrays are untouched, and the communicator still works."""


class CommunicatorError(Error):
    """The communicator has failed on every rank, and stays failed. The survivors can `shrink` it."""


# Tracebacks then show the names that programs use.
Error.__module__ = ArgumentError.__module__ = CommunicatorError.__module__ = "tutti"


def error_for(status: int, message: str) -> Error:
    name = _STATUSES[status]
    if name in ("argument", "setting", "unsupported"):
        return ArgumentError(message, name)
    return Error(message, name) if name == "forked" else CommunicatorError(message, name)
