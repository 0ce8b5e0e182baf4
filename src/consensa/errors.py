"""What consensa raises and warns with."""


class InputError(ValueError):
    """Input that cannot be used. The message names the culprit and what to do about it.

    `member` is the name of the member at fault and `row` counts from 0, or they are None.
    """

    def __init__(self, message: str, *, member: str | None = None, row: int | None = None) -> None:
        super().__init__(message)
        self.member = member
        self.row = row


class OutputError(InputError):
    """One value that cannot be used. `problem` says why without saying where, for callers that
    know the place by another name, such as a line in a file."""

    def __init__(self, problem: str, member: str, row: int) -> None:
        super().__init__(f"member {member!r}, in row {row}, {problem}", member=member, row=int(row))
        self.problem = problem

    def __reduce__(self) -> tuple[type, tuple[str, str | None, int | None]]:
        return type(self), (self.problem, self.member, self.row)


class AmbiguousTaskError(InputError):
    """The values could be classes or numbers. `why` says so without saying how to choose."""

    def __init__(self, why: str) -> None:
        super().__init__(f"{why}. Pass task='classification' or task='regression'.")
        self.why = why

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.why,)


class CorrectionWarning(UserWarning):
    """A prediction was made without a member, or with its output repaired."""


class StrayReplyWarning(CorrectionWarning):
    """A fit left out a few replies that are no answers, such as a language model's refusals.

    `replies` maps each member's name to the text of each such reply and how often it came.
    """

    def __init__(self, message: str, replies: dict[str, dict[str, int]] | None = None) -> None:
        super().__init__(message)
        self.replies = replies or {}
