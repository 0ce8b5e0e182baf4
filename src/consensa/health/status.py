"""What users are told about a member."""

from typing import NamedTuple, Self

STATUSES = ("healthy", "suspect", "repaired", "excluded")
CAUSES = {
    "silent": "It gives no answers, or its calls fail.",
    "stuck": "It gives one answer while the rows change.",
    "invalid": "Its answers are not valid outputs.",
    "disagrees": "It has parted from the other members.",
    "disputed": "The members have split, and the evidence does not settle which side is sound.",
    "transformed": "Its units or classes changed, in a way that can be undone.",
    "inaccurate": "Labels show that its answers have gone wrong.",
    "unfit": "It was already out of line with the others at fitting.",
    "retired": "It was retired.",
}


class _Unpacked(NamedTuple):
    status: str = "healthy"
    reason: str = ""
    since: int | None = None


class Health(_Unpacked):
    """A member's status, the reason in plain words, and the row on which the trouble began.

    It unpacks and compares as those three. Two more attributes are for programs: `cause` is a key
    of `CAUSES`, or None for a healthy member, and `in_use` says whether its answers count.
    """

    cause: str | None = None
    in_use: bool = True

    def __new__(
        cls,
        status: str = "healthy",
        reason: str = "",
        since: int | None = None,
        cause: str | None = None,
        in_use: bool | None = None,
    ) -> Self:
        """By default a member is in use unless it is excluded."""
        health = super().__new__(cls, status, reason, since)
        health.cause = cause
        health.in_use = status != "excluded" if in_use is None else in_use
        return health

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, cause={self.cause!r}, in_use={self.in_use})"


HEALTHY = Health()
Log = list[tuple[int, dict[int, Health]]]  # members' health, from each row on which it changed
