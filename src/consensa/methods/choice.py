"""What a default method settled on, for summaries and reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    """The `choice_` of `auto` and `consensus`, which prints as a sentence.

    `chosen` is the model in plain words, such as "weights and an offset". `gain` is the share of
    the loss of the `plain_rule` ("mean", "median" or "vote") that it saved on held-out rows, or
    None without labels. It is slightly optimistic, because the same rows chose the model.
    """

    chosen: str
    plain_rule: str
    gain: float | None = None

    def __str__(self) -> str:
        if self.gain is None:
            return f"{self.chosen}; without labels, its gain over the {self.plain_rule} is unknown"
        side = "below" if self.gain >= 0 else "above"
        return (
            f"{self.chosen}; on held-out rows its loss was {abs(self.gain):.1%} {side} "
            f"the {self.plain_rule}'s"
        )
