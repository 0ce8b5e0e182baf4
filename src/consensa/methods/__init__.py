"""Ways to combine members. Each fits on a panel and combines any subset of its members."""

from consensa.methods.auto import Auto
from consensa.methods.base import Method
from consensa.methods.best import Best
from consensa.methods.confidence import Confidence
from consensa.methods.consensus import Consensus
from consensa.methods.examples import Examples
from consensa.methods.greedy import Greedy
from consensa.methods.mean import Mean
from consensa.methods.median import Median
from consensa.methods.trimmed import Trimmed
from consensa.methods.vote import Vote

NAMES: dict[str, type[Method]] = {
    method.name: method
    for method in (Auto, Confidence, Consensus, Mean, Median, Trimmed, Vote, Greedy, Best)
}

__all__ = [
    "NAMES",
    "Auto",
    "Best",
    "Confidence",
    "Consensus",
    "Examples",
    "Greedy",
    "Mean",
    "Median",
    "Method",
    "Trimmed",
    "Vote",
]
