"""Ways to combine members. Each fits on a panel and combines any subset of its members."""

from consensa.methods.auto import Auto
from consensa.methods.base import Method
from consensa.methods.confidence import Confidence
from consensa.methods.consensus import Consensus
from consensa.methods.rules import Mean, Median, Vote
from consensa.methods.selection import Best, Greedy

NAMES: dict[str, type[Method]] = {
    method.name: method
    for method in (Auto, Confidence, Consensus, Mean, Median, Vote, Greedy, Best)
}

__all__ = [
    "NAMES",
    "Auto",
    "Best",
    "Confidence",
    "Consensus",
    "Greedy",
    "Mean",
    "Median",
    "Method",
    "Vote",
]
