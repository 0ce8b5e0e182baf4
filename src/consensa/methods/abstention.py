"""A member that chose not to answer has said something. One that is out of service has not.

A fitted model that reads abstentions names the members in `abstainers_`, a mask, or for a crowd
gives what each member's silence adds to the classes' scores in `silence_`.
"""

import numpy as np

from consensa.methods.base import Method
from consensa.panel.answers import Answers


def with_abstentions(method: Method, used: np.ndarray, silent: np.ndarray) -> np.ndarray:
    """The mask for `combine` and `learn`, in which an abstention is used as an answer of zeros.

    `silent` is where a member in service was asked and sent nothing, (members, rows).
    """
    abstainers = getattr(method, "abstainers_", None)
    return used if abstainers is None else used | (silent & abstainers[:, None])


def discount_unheard(method: Method, out: np.ndarray, dropped: Answers, absent: list[int]) -> None:
    """Correct a crowd's probabilities, in which every missing answer passed for an abstention.

    `dropped` are the answers that were left out, and `absent` the members that are out of service
    on all these rows, and have no answers in `dropped`.
    """
    silence = getattr(method, "silence_", None)
    if silence is None or not (len(dropped.who) or absent):
        return
    scores = np.tile(silence[absent].sum(0), (len(out), 1))
    np.add.at(scores, dropped.rows, silence[dropped.who])
    rows = np.flatnonzero(scores.any(1))
    odds = out[rows] * np.exp(scores[rows].min(1, keepdims=True) - scores[rows])
    out[rows] = odds / odds.sum(1, keepdims=True)
