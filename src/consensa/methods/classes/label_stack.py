"""Let labels weigh several readings of the same votes, and correct them by a table for each member.

This is logistic regression on lists of answers, so its time follows the answers.
"""

from typing import NamedTuple

import numpy as np

from consensa import losses
from consensa.methods.choice import Choice
from consensa.methods.classes import hedging, holdout, latent_class, repeats
from consensa.methods.classes.ballots import Ballots, Evidence
from consensa.methods.classes.pool import MOST_OFFSETS
from consensa.methods.solvers import logistic
from consensa.methods.solvers.scores import softmax_rows

ROUNDS, FOLD_ROUNDS = 60, 25  # at most
ENTRIES_AN_ANSWER = 10  # in all tables; more would only cost time
SCALE = 0.6  # the prior deviation of a factor on all scores
MOST_WORK = 6e5  # answers times classes, in the rows on which freedoms are compared


class Freedom(NamedTuple):
    """Prior deviations."""

    words: str
    readings: float = 0.0
    offsets: float = 0.0
    weights: float = 0.0  # of each member's vote
    tables: float = 0.0  # of each entry in a member's table


LADDER = (
    Freedom("{}, calibrated"),
    Freedom("members' accuracies and confusions", 0.3, 0.3),
    Freedom("weights and class tables", 0.3, 0.3, 0.5, 0.12),
    Freedom("weights and class tables", 0.3, 0.5, 0.5, 0.4),
    Freedom("free class tables", 0.3, 1.0, 0.5, 1.2),
)
COMMON_READINGS = 2  # the first ones, which treat all members alike


class Rows(NamedTuple):
    ballots: Ballots
    readings: np.ndarray  # (readings, rows, classes): scores from models that did not see the row
    target: np.ndarray
    weight: np.ndarray
    folds: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        parts = self.target[rows], self.weight[rows], self.folds[rows]
        return Rows(self.ballots.take(rows), self.readings.compress(rows, 1), *parts)


class Stack(NamedTuple):
    coef: np.ndarray  # of the readings
    correction: Evidence

    def probabilities(self, rows: Rows) -> np.ndarray:
        scores = np.tensordot(self.coef, rows.readings, 1)
        return softmax_rows(scores + rows.ballots.scores(self.correction))


def earn(
    rows: Rows, centre: np.ndarray, words: str, votes: np.ndarray
) -> tuple[Stack, float, Choice]:
    """The freest stack that held-out rows bear out, its hedge, and what was chosen. `centre` is
    how the readings are weighed without labels, and `words` describes that. The hedge counts
    the members' `votes`."""
    members, width = rows.ballots.members, rows.ballots.width
    rows = rows._replace(readings=rows.readings - rows.readings.max(2, keepdims=True))
    most = max(int(MOST_WORK * len(rows.target) / (len(rows.ballots.who) * width)), 500)
    chosen, counted = repeats.draw(rows.weight, most, seed=0)
    sample = rows._replace(weight=counted).take(chosen)
    folds = sample.folds
    splits = [(sample.take(folds != f), sample.take(folds == f)) for f in np.unique(folds)]
    order = np.argsort(folds, kind="stable")
    weight = sample.weight[order]

    def held_out(freedom: Freedom) -> np.ndarray:
        found = [
            fit(train, centre, freedom, FOLD_ROUNDS).probabilities(test) for train, test in splits
        ]
        return losses.true_probability(sample.target[order], np.concatenate(found))

    best, chances = LADDER[0], held_out(LADDER[0])
    margin = holdout.MARGIN - holdout.allowance(rows.weight.sum() / sample.weight.sum())
    answers = rows.weight @ np.diff(rows.ballots.starts)
    previous = np.inf
    for freedom in LADDER[1:]:
        if members * width**2 > min(latent_class.MOST_ENTRIES, ENTRIES_AN_ANSWER * answers):
            freedom = freedom._replace(words="weights", tables=0.0)
        trial = held_out(freedom)
        if holdout.earned(losses.surprisal(trial), losses.surprisal(chances), weight, margin):
            best, chances = freedom, trial
        loss = losses.surprisal(trial) @ weight
        if loss >= previous:  # freer tables would only do worse
            break
        previous = loss if freedom.weights else np.inf
    plain = losses.true_probability(sample.target, sample.ballots.shares(votes))[order]
    hedge, gain = hedging.choose(chances, plain, weight)
    return (
        fit(rows, centre, best, ROUNDS),
        hedge,
        hedging.choice(best.words.format(words), "vote", hedge, gain),
    )


def fit(rows: Rows, centre: np.ndarray, freedom: Freedom, rounds: int) -> Stack:
    ballots, readings, target, weight, _ = rows
    members, width, size = ballots.members, ballots.width, len(centre)
    truth = target[:, None] == np.arange(width)
    places = np.flatnonzero(truth)
    free = np.ones(size)
    if freedom.weights:
        # A member's own reading differs from fold to fold by the labels that were left out. Beside
        # terms of the member's own, that difference would give those labels away.
        free[COMMON_READINGS:] = 0
        centre = np.eye(size)[0] * centre.sum()
    # Each unknown has a standard normal prior. The first scales the centre as a whole.
    moves = np.vstack([SCALE * centre, np.diag(freedom.readings * free)])
    offsets = freedom.offsets * (width <= MOST_OFFSETS)

    def gather(values: np.ndarray, power: int = 1) -> np.ndarray:
        """From a value for each row and class, one for each offset, weight and table entry."""
        sums = [offsets**power * (np.ones(len(values)) @ values)]
        if freedom.tables:
            counts = ballots.count(values, tables=True)
            sums.append(freedom.weights**power * np.einsum("kcc->k", counts))
            sums.append(freedom.tables**power * counts.ravel())
        elif freedom.weights:
            sums.append(freedom.weights**power * ballots.count(values, tables=False)[:, 0, 0])
        return np.concatenate(sums)

    def correction(unknowns: np.ndarray) -> Evidence:
        base, votes, entries = np.split(unknowns, [width, width + members])
        table = (freedom.weights * votes if freedom.weights else np.zeros(members))[:, None, None]
        if freedom.tables:
            table = table * np.eye(width) + freedom.tables * entries.reshape(-1, width, width)
        return Evidence(table, offsets * base)

    # The search runs in units of about one posterior deviation, so that it needs few passes.
    p = softmax_rows(np.tensordot(centre, readings, 1))
    features = np.tensordot(moves, readings, 1).swapaxes(1, 2)
    hessian = logistic.curvature(features, logistic.widen(p.T), weight, bias=False)
    whitened = logistic.whiten(hessian + np.eye(size + 1))
    units = 1 / np.sqrt(1 + gather((p * (1 - p) + 0.01 / width) * weight[:, None], power=2))

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, Stack]:
        first, rest = x[: size + 1] @ whitened, x[size + 1 :] * units
        return first, rest, Stack(centre + first @ moves, correction(rest))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        first, rest, stack = unpack(x)
        p = stack.probabilities(rows)
        loss = -np.log(p.ravel()[places] + 1e-300) @ weight + (first @ first + rest @ rest) / 2
        errors = (p - truth) * weight[:, None]
        first_slope = first + moves @ (readings.reshape(size, -1) @ errors.ravel())
        return loss, np.r_[whitened @ first_slope, units * (rest + gather(errors))]

    options = {"maxiter": rounds, "ftol": 1e-4, "gtol": 0.02}
    return unpack(logistic.descend(objective, np.zeros(size + 1 + len(units)), options))[2]
