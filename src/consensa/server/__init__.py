"""A saved blend as a monitored HTTP service. It needs the extra `serve`.

settings  what `consensa serve` was asked for, and the shared stream that this opens
guard     who may make which request
bodies    reading JSON within limits, and writing it
messages  the forms of requests and replies
replies   a batch's prediction, and the service's status, as plain values
app       the routes
metrics   what Prometheus scrapes
page      the page for people
running   the worker processes
"""

from consensa.server.app import create_app
from consensa.server.guard import Tokens
from consensa.server.running import run, run_stream
from consensa.server.settings import Settings

__all__ = ["Settings", "Tokens", "create_app", "run", "run_stream"]
