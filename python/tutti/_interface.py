"""What `import tutti` offers. The package imports this module when one of these names is first used."""

from tutti._arrays import empty
from tutti._communicator import Communicator
from tutti._errors import ArgumentError, CommunicatorError, Error
from tutti._joining import Store, join, join_id, join_mpi, join_running, join_store, make_id
from tutti._operations import ANY_SOURCE, ANY_TAG, Operations
from tutti._requests import Received, Request
from tutti._settings import setting

__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "ArgumentError",
    "Communicator",
    "CommunicatorError",
    "Error",
    "Operations",
    "Received",
    "Request",
    "Store",
    "empty",
    "join",
    "join_id",
    "join_mpi",
    "join_running",
    "join_store",
    "make_id",
    "setting",
]
