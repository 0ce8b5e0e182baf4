"""What a default method settled on, for summaries and reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    chosen: str  # in plain words, such as "weights and an offset"
    plain_rule: str  # "mean", "median" or "vote"
    gain: float | None = None  # the share of that rule's loss saved on held-out rows, if labelled

    def __str__(self) -> str:
        if self.gain is None:
            return f"{self.chosen}; without labels, its gain over the {self.plain_rule} is unknown"
        side = "below" if self.gain >= 0 else "above"
        return (
            f"{self.chosen}; on held-out rows its loss was {abs(self.gain):.1%} {side} "
            f"the {self.plain_rule}'s"
        )
