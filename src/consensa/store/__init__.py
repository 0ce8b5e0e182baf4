"""One live blend over several processes, through a store that holds an ordered log.

Each worker predicts from its own memory, and appends the members' outputs to the log in the
background. Labels and operators' actions are appended at once. Every worker replays the whole log,
so all reach the same state with no leader (Schneider, "Implementing fault-tolerant services using
the state machine approach").
"""

from consensa.store.backend import StoreUnavailableError
from consensa.store.labels import Receipt
from consensa.store.live import SharedLive
from consensa.store.location import Store
from consensa.store.service import SharedService, connect
from consensa.store.worker import StoreStatus

__all__ = [
    "Receipt",
    "SharedLive",
    "SharedService",
    "Store",
    "StoreStatus",
    "StoreUnavailableError",
    "connect",
]
