"""Call members: failures, timeouts, and plans within a budget."""

from consensa.serving.connecting import connect, resume
from consensa.serving.replies import Reply
from consensa.serving.service import Answer, Service
from consensa.serving.side_by_side import per_row

__all__ = ["Answer", "Reply", "Service", "connect", "per_row", "resume"]
