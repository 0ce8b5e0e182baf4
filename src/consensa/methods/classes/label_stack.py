"""Softmax regression on hard labels, with as much freedom as held-out rows bear out.

A row's scores, where member `k` gave the label `l_k`, are::

    score_c = sum_j coef_j * term_jc + offset_c + sum_k (weight_k * [l_k = c] + table_k[l_k, c])

The terms are the scores of simpler models, each fitted without the row's fold, as in Wolpert,
"Stacked generalization". Their prior is centred on a `Start`, and all else on zero. The sums run
over lists of answers, so time follows the answers, however many members a crowd has.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from consensa import losses
from consensa.methods.choice import Choice
from consensa.methods.classes import hedging, holdout, latent_class, repeats
from consensa.methods.classes.ballots import Ballots, Evidence
from consensa.methods.solvers.scores import softmax_rows
from consensa.stats import logistic

# Rounds of L-BFGS at most. A fold's fit need only be good enough to rank the models.
ROUNDS, FOLD_ROUNDS = 60, 25
# A search ends once a round gains less than this share of the loss, which no held-out row can see.
TOLERANCE = 1e-4
# With more entries than this in all tables for each answer, nearly all would stay at their prior.
ENTRIES_AN_ANSWER = 10
# The prior standard deviation of a factor on all scores. It lets them double or all but vanish.
SCALE_STD = 0.6
# Models are compared on a sample with so many answers times classes, which bounds the time.
MOST_WORK = 6e5
# The curvature only guides the search, so this many rows measure it well enough.
CURVATURE_ROWS = 5_000


class Start(NamedTuple):
    """A model to shrink towards."""

    words: str  # for `Choice`
    coef: np.ndarray  # of the terms, of which the first is the plain vote
    term: int = 0  # the vote that stands for it where members get weights of their own


class Freedom(NamedTuple):
    """Prior standard deviations, in log-odds."""

    words: str
    terms: float = 0.0
    offsets: float = 0.0
    weights: float = 0.0
    tables: float = 0.0


# From the simplest to the freest. The tables' freedom triples from step to step, which spans what
# public crowds, rules and services needed with three fits.
FREEDOMS = (
    Freedom("{}, calibrated"),
    Freedom("members' accuracies and confusions", 0.3, 0.3),
    Freedom("weights and class tables", 0.3, 0.3, 0.5, 0.12),
    Freedom("weights and class tables", 0.3, 0.5, 0.5, 0.4),
    Freedom("free class tables", 0.3, 1.0, 0.5, 1.2),
)


class ScoredRows(NamedTuple):
    ballots: Ballots
    terms: np.ndarray  # (terms, rows, classes), at most 0, so that float32 can take their sum
    target: np.ndarray
    weight: np.ndarray
    folds: np.ndarray

    def take(self, rows: np.ndarray) -> "ScoredRows":
        parts = self.target[rows], self.weight[rows], self.folds[rows]
        return ScoredRows(self.ballots.take(rows), self.terms.compress(rows, 1), *parts)


class Stack(NamedTuple):
    coef: np.ndarray  # of the terms
    correction: Evidence  # the offsets, weights and tables

    def probabilities(self, rows: ScoredRows) -> np.ndarray:
        size, *shape = rows.terms.shape
        scores = (self.coef @ rows.terms.reshape(size, -1)).reshape(shape)
        scores += rows.ballots.scores(self.correction)
        return softmax_rows(scores, out=scores)


def select(
    rows: ScoredRows, starts: Sequence[Start], votes: np.ndarray
) -> tuple[Stack, float, Choice]:
    """The freest stack that held-out rows bear out, the share of the plain vote by `votes` that
    hedges it, and what was chosen. The first of `starts` is preferred; there are several only
    where the members are many."""
    start, freedom, hedge, choice = _choose(rows, starts, votes)
    return fit(rows, start, freedom, ROUNDS), hedge, choice


def _choose(
    rows: ScoredRows, starts: Sequence[Start], votes: np.ndarray
) -> tuple[Start, Freedom, float, Choice]:
    members, width = rows.ballots.members, rows.ballots.width
    most = max(int(MOST_WORK * len(rows.target) / (len(rows.ballots.who) * width)), 500)
    chosen, counted = repeats.draw(rows.weight, most, seed=0)
    sample = rows._replace(weight=counted).take(chosen)
    folds, weight = sample.folds, sample.weight
    splits = [(f, sample.take(folds != f), sample.take(folds == f)) for f in np.unique(folds)]

    def held_out(start: Start, freedom: Freedom) -> np.ndarray:
        chances = np.empty(len(folds))
        for fold, train, test in splits:
            found = fit(train, start, freedom, FOLD_ROUNDS).probabilities(test)
            chances[folds == fold] = losses.true_probability(test.target, found)
        return chances

    scarce = len(starts) > 1 and rows.weight.sum() < holdout.SCARCE_LABELS * members
    margin = holdout.CLEAR_MARGIN if scarce else holdout.MARGIN
    start, best = starts[0], FREEDOMS[0]
    chances = held_out(start, best)
    for rival in starts[1:]:
        trial = held_out(rival, best)
        if holdout.gain(trial, chances, weight).exceeds(margin):
            start, chances = rival, trial
    answers = rows.weight @ np.diff(rows.ballots.starts)
    previous = np.inf
    for freedom in FREEDOMS[1:]:
        if members * width**2 > min(latent_class.MOST_ENTRIES, ENTRIES_AN_ANSWER * answers):
            freedom = freedom._replace(words="weights", tables=0.0)
        trial = held_out(start, freedom)
        if holdout.gain(trial, chances, weight).exceeds(margin):
            best, chances = freedom, trial
        loss = losses.surprisal(trial) @ weight
        if loss >= previous:  # Freer tables would only do worse.
            break
        previous = loss if freedom.weights else np.inf
    plain = losses.true_probability(sample.target, sample.ballots.shares(votes))
    hedge = hedging.choose(chances, plain, weight, scarce)
    gain = hedging.saving(chances + hedge * (plain - chances), plain, weight)
    choice = hedging.choice(best.words.format(start.words), "vote", hedge, gain)
    return start, best, hedge, choice


def fit(rows: ScoredRows, start: Start, freedom: Freedom, rounds: int) -> Stack:
    """The posterior mode. Each unknown is scaled so that its prior is standard normal."""
    ballots, terms, target, weight, _ = rows
    members, width, size = ballots.members, ballots.width, len(terms)
    places = np.flatnonzero(target[:, None] == np.arange(width))
    centre, free = start.coef, np.ones(size)
    if freedom.weights:
        # A fitted term differs from fold to fold by the labels that were left out. Beside each
        # member's own weight, that difference would give those labels away, so only a vote stays.
        centre = np.eye(size)[start.term] * centre.sum()
        free = np.eye(size)[0]
    # How each unknown moves the terms' coefficients. The first scales the centre as a whole.
    moves = np.vstack([SCALE_STD * centre, np.diag(freedom.terms * free)])
    offsets = freedom.offsets * (width <= logistic.MOST_OFFSETS)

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

    def stack(of_terms: np.ndarray, rest: np.ndarray) -> Stack:
        base, votes, entries = rest[:width], rest[width : width + members], rest[width + members :]
        table = (freedom.weights * votes if freedom.weights else np.zeros(members))[:, None, None]
        if freedom.tables:
            table = table * np.eye(width) + freedom.tables * entries.reshape(-1, width, width)
        return Stack(centre + of_terms @ moves, Evidence(table, offsets * base))

    def log_loss(of_terms: np.ndarray, rest: np.ndarray) -> tuple[float, list[np.ndarray]]:
        errors = stack(of_terms, rest).probabilities(rows)
        chances = errors.ravel()[places]
        errors.ravel()[places] -= 1
        errors *= weight[:, None]
        slopes = [moves @ (terms.reshape(size, -1) @ errors.ravel()), gather(errors)]
        return -np.log(chances + 1e-300) @ weight, slopes

    def hessians() -> Iterator[np.ndarray]:
        """The start is often too sure, so its curvature is measured at softer probabilities."""
        p = softmax_rows(np.tensordot(centre, terms, 1))
        step = 1 + len(target) // CURVATURE_ROWS
        design = logistic.Design(np.tensordot(moves, terms[:, ::step], 1).swapaxes(1, 2))
        softer = logistic.soften(p[::step].T)
        yield design.information(softer, step * weight[::step]) + np.eye(size + 1)
        yield gather((p * (1 - p) + 0.01 / width) * weight[:, None], power=2) + 1

    blocks = [
        logistic.Block(np.zeros(len(own)), 0.0, np.ones(len(own)), logistic.whiten(own))
        for own in hessians()
    ]
    return stack(*logistic.fit_large(log_loss, blocks, rounds, TOLERANCE))
