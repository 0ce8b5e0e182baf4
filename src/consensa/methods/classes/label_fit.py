"""Fit hard labels: the vote, and as much of a latent class model as the data bear out.

Without labels, two latent class models are fitted from the majority vote, one with an accuracy and
one with a confusion table for each member. Accuracies miss real confusions, and tables take the
confusions that members share for classes, so their log-odds are averaged::

    (1 - HEDGE) * softmax(INVERSE_TEMPERATURE * (accuracies + tables) / 2) + HEDGE * vote

Labels then reweigh these terms and may add more; see `label_stack`.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from consensa.methods.choice import Choice
from consensa.methods.classes import (
    hedging,
    holdout,
    label_stack,
    latent_class,
    repeats,
    selection,
    skill,
    voters,
)
from consensa.methods.classes.ballots import Ballots, Evidence, weighted_sum
from consensa.methods.classes.dependence import Pairs
from consensa.methods.classes.label_stack import ScoredRows, Start
from consensa.methods.classes.latent_class import Form, LatentClass
from consensa.methods.examples import Examples
from consensa.methods.solvers.scores import softmax_rows
from consensa.stats.folds import leave_out

# A fit reads a sample with at most so many answers, and so many rows times classes. More would
# hardly move it. A crowd gets more, since it has more members to learn of.
MOST_ANSWERS = {"dense": 1e6, "crowd": 3e6}
MOST_SCORES = {"dense": 2e6, "crowd": 1e7}
# Errors that all members share cannot be seen without labels. So the model's log-odds are shrunk,
# and the vote has a share in the result. On public crowds, judges and services, factors from 0.5 to
# 1 and shares from 0.2 to 0.4 give about the same error; these give the lowest log-loss.
INVERSE_TEMPERATURE, HEDGE = 0.7, 0.3
# Labelling rules neither confirm nor contradict each other, so agreement cannot measure them. They
# are taken to be this accurate, and since that is a guess, the plain vote gets most of the result.
RULE_ACCURACY, RULE_HEDGE = 0.75, 0.7
# The vote keeps these log-odds for a label even where members seem no better than chance.
LEAST_STRENGTH = 0.1
# The better members are much alike, so together they start as worth only this many independent
# ones. Labels then rescale that.
INDEPENDENT_VOTES = 1.5


class LabelFit(NamedTuple):
    evidence: Evidence
    hedge: float
    choice: Choice
    model: LatentClass  # with each member's table, and its weight in the plain vote
    scale: float  # how far that model's evidence can be taken at its word
    labelled: float  # the rows that the choice rests on


def fit(examples: Examples, folds: np.ndarray, safeguards: bool) -> LabelFit:
    """Without `safeguards`, members that copy each other or err together vote in full."""
    chosen, weight = repeats.draw(examples.weight, _most_rows(examples), examples.seed)
    terms = _Terms(repeats.take(examples, chosen, weight), safeguards)
    return terms.with_labels(folds[chosen]) or terms.without_labels()


class _Terms:
    """The evidence of the vote, of the accuracies and of the tables, in that order."""

    def __init__(self, examples: Examples, safeguards: bool) -> None:
        self.examples = examples
        self.ballots = ballots = Ballots.read(examples)
        specialists, self.rules = voters.specialists(ballots, examples.weight, examples.crowd)
        pairs = Pairs.of(ballots, examples.weight, ~specialists & safeguards)
        estimate = partial(latent_class.fit, ballots, examples.target, examples.weight, specialists)
        models, self.beliefs = zip(
            *(estimate(form, pairs.votes, pairs.discounted) for form in Form), strict=True
        )
        tables = models[-1]
        useful = np.ones(ballots.members)
        if not examples.crowd and not self.rules:
            useful = hedging.votes(voters.useful(tables))
        self.models = [model.with_votes(model.votes * useful) for model in models]
        self.plain = tables.with_votes(pairs.votes * useful)
        discount = self.models[-1].votes @ tables.seen / (self.plain.votes @ tables.seen)
        self.scale = INVERSE_TEMPERATURE * float(discount)

        accuracy = RULE_ACCURACY if self.rules else tables.mean_accuracy
        strength = max(latent_class.log_odds(accuracy, ballots.width), LEAST_STRENGTH)
        vote = Evidence.of_votes(strength * self.plain.votes, ballots.width)
        self.evidence = [vote, *(model.evidence() for model in self.models)]
        words = "the vote" if self.rules else "members' accuracies and confusions"
        shares = np.array([1, 0, 0] if self.rules else [0, 0.5, 0.5])
        self.start = Start(words, INVERSE_TEMPERATURE * shares)

    def without_labels(self) -> LabelFit:
        hedge = RULE_HEDGE if self.rules else HEDGE
        evidence = weighted_sum(self.start.coef, self.evidence)
        choice = hedging.choice(self.start.words, "vote", hedge)
        return LabelFit(evidence, hedge, choice, self.plain, self.scale, 0.0)

    def with_labels(self, folds: np.ndarray) -> LabelFit | None:
        """None where the labels are too few, or of one class."""
        held_out = self._held_out(folds)
        if held_out is None:
            return None
        rows, terms, starts = held_out
        stack, hedge, choice = label_stack.select(rows, starts, self.plain.votes)
        evidence = weighted_sum(stack.coef, terms).plus(stack.correction)
        return LabelFit(evidence, hedge, choice, self.plain, self.scale, float(rows.weight.sum()))

    def _held_out(self, folds: np.ndarray) -> tuple[ScoredRows, list[Evidence], list[Start]] | None:
        """The labelled rows as each term scores them without their fold, the terms, and the models
        to shrink towards."""
        target, ballots, start = self.examples.target, self.ballots, self.start
        known = ~np.isnan(target)
        if len(np.unique(target[known])) < 2:
            return None
        parts = [ballots.take(folds == fold) for fold in range(holdout.CONTEST_FOLDS)]
        ranked = skill.suits_ranks(self.examples) and not self.rules
        scores = np.empty((len(self.evidence) + ranked, len(folds), ballots.width))
        for term, by_fold in enumerate(self._without_each(parts, folds)):
            _score(parts, folds, by_fold, scores[term])
        weight = self.examples.weight
        if not known.all():
            expected = softmax_rows(np.tensordot(start.coef, scores[: len(self.evidence)], 1))
            weight = selection.undo(expected, target, weight)
        if weight.sum() < holdout.LEAST_ROWS:
            return None
        terms, starts = self.evidence, [start]
        if ranked:
            truth = np.zeros(scores.shape[1:])
            truth[known, target[known].astype(np.intp)] = weight
            counts = np.array([own.count(truth[folds == f], False) for f, own in enumerate(parts)])
            *by_fold, whole = (_better_members(own, ballots.width) for own in leave_out(counts))
            terms = [*terms, whole]
            _score(parts, folds, by_fold, scores[-1])
            better = Start("the vote of the better members", np.array([0, 0, 0, 1.0]), term=3)
            starts = [better, start._replace(coef=np.r_[start.coef, 0])]
        scores -= scores.max(2, keepdims=True)
        if not known.all():
            scores = scores.compress(known, 1)
        rows = ScoredRows(ballots.take(known), scores, target[known], weight, folds[known])
        return rows, terms, starts

    def _without_each(self, parts: list[Ballots], folds: np.ndarray) -> Iterator[list[Evidence]]:
        """For each term, its evidence with each fold's rows taken out of its counts."""
        yield [self.evidence[0]] * len(parts)
        for model, belief in zip(self.models, self.beliefs, strict=True):
            yield [
                model.with_rows(own, -belief[folds == f]).evidence() for f, own in enumerate(parts)
            ]


def _better_members(counts: np.ndarray, width: int) -> Evidence:
    """The vote by `skill.rank_weights`, from each member's right and wrong answers."""
    right, wrong = counts[:, 0].T
    accuracy = (right + 1) / (right + wrong + 2)
    weights = skill.rank_weights(1 - accuracy)
    strength = max(latent_class.log_odds(accuracy @ weights, width), LEAST_STRENGTH)
    return Evidence.of_votes(INDEPENDENT_VOTES * strength * weights, width)


def _score(
    parts: list[Ballots], folds: np.ndarray, evidence: list[Evidence], out: np.ndarray
) -> None:
    """Write each fold's scores under its own evidence, in the rows' order."""
    for fold, (part, own) in enumerate(zip(parts, evidence, strict=True)):
        out[folds == fold] = part.scores(own)


def _most_rows(examples: Examples) -> int:
    layout = "crowd" if examples.crowd else "dense"
    members, width = len(examples.panel.members), examples.panel.width
    rows = min(MOST_ANSWERS[layout] / (examples.coverage * members), MOST_SCORES[layout] / width)
    return max(int(rows), 500)
