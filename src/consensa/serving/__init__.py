"""Call members: failures, timeouts, and plans within a budget."""

from consensa.serving.connecting import connect, resume
from consensa.serving.one_row import per_row
from consensa.serving.service import Answer, Service

__all__ = ["Answer", "Service", "connect", "per_row", "resume"]
