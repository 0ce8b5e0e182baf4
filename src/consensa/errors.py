"""What consensa raises and warns with."""


class InputError(ValueError):
    """Input that cannot be used. The message names the culprit and what to do about it."""


class CorrectionWarning(UserWarning):
    """A prediction was made without a member, or with its output repaired."""
